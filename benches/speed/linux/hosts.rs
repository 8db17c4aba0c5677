//! hobnob beside other hosts and the bare client, each with an instant model and three instant servers.

use std::ffi::OsStr;
use std::fs::File;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::contender::Contender;
use super::script::{CHANGING_TOOL, Observed, SLOW_TOOL, Script};
use super::stage::{base_url, median, milliseconds};
use crate::support::*;

const ONE_CALL: Script = Script {
    servers: 3,
    start_time: 0.0,
    rounds: 1,
    calls: 1,
    tool: CHANGING_TOOL,
    padding_rounds: 0,
};

/// What the last run left to wind down must not compete for the processors.
const PAUSE: Duration = Duration::from_millis(150);

/// A script, and the figures that are read off its runs.
struct Trial {
    script: Script,
    runs: usize,
    /// Whether the bare client can play this script.
    has_floor: bool,
    figures: &'static [(&'static str, Figure)],
}

type Figure = fn(&Timings) -> f64;

const TRIALS: [Trial; 6] = [
    Trial {
        script: Script {
            start_time: 1.0,
            ..ONE_CALL
        },
        runs: 7,
        has_floor: false,
        figures: &[("First request, with servers that take 1 s, ms", |run| {
            milliseconds(run.started, run.observed.requests[0])
        })],
    },
    Trial {
        script: ONE_CALL,
        runs: 41,
        has_floor: true,
        figures: &[
            ("Start to first model request, ms", |run| {
                milliseconds(run.started, run.observed.requests[0])
            }),
            ("A whole `ask` with one call, ms", |run| {
                milliseconds(run.started, run.ended)
            }),
            ("Peak memory of the host, MB", |run| {
                run.observed.peak_kilobytes / 1024.0
            }),
        ],
    },
    Trial {
        script: Script {
            rounds: 51,
            ..ONE_CALL
        },
        runs: 21,
        has_floor: true,
        // The first round may hold the start of a server, which the whole `ask` above has counted.
        figures: &[("A round, over 50 rounds, ms", |run| run.per_round_from(1))],
    },
    Trial {
        script: Script {
            rounds: 50,
            padding_rounds: 10,
            ..ONE_CALL
        },
        runs: 15,
        has_floor: true,
        figures: &[("A round at 470 KB of history, ms", |run| {
            run.per_round_from(10)
        })],
    },
    Trial {
        script: Script {
            calls: 4,
            tool: SLOW_TOOL,
            ..ONE_CALL
        },
        runs: 1,
        has_floor: false,
        figures: &[("Four read-only calls of 1 s, ms", |run| {
            run.per_round_from(0)
        })],
    },
    Trial {
        script: Script {
            servers: 0,
            rounds: 0,
            ..ONE_CALL
        },
        runs: 1,
        has_floor: false,
        figures: &[("First request with no servers, bytes", |run| {
            run.observed.first_bytes as f64
        })],
    },
];

pub fn compare() {
    let peers = Contender::peers();
    let names: String = peers
        .iter()
        .map(|peer| format!(" {} |", peer.name()))
        .collect();
    println!("| Measure | hobnob |{names} Bare client | Best peer / hobnob |");
    println!("| --- |{}", " ---: |".repeat(peers.len() + 3));
    for trial in TRIALS {
        let floor = trial.has_floor.then_some(&Contender::BareClient);
        let contenders = [&Contender::Hobnob].into_iter().chain(&peers).chain(floor);
        let mut entrants: Vec<Entrant> = contenders
            .map(|contender| Entrant::new(contender, trial.script))
            .collect();
        // They take turns, so that a slow moment of the machine is shared by all.
        for _ in 0..trial.runs {
            for entrant in &mut entrants {
                entrant.run();
            }
        }
        for (name, figure) in trial.figures {
            let medians: Vec<f64> = entrants
                .iter()
                .map(|entrant| entrant.median(*figure))
                .collect();
            print_row(name, &medians, peers.len());
        }
    }
}

/// `medians` are hobnob's, then those of the peers, and then perhaps the bare client's.
fn print_row(name: &str, medians: &[f64], peers: usize) {
    let cell = |column: usize| {
        medians
            .get(column)
            .map(|value| format!("{value:.2}"))
            .unwrap_or_default()
    };
    let cells: Vec<String> = (0..peers + 2).map(cell).collect();
    let best_peer = medians[1..=peers].iter().copied().reduce(f64::min);
    let ratio = best_peer.map(|best| format!("{:.1}", best / medians[0]));
    println!(
        "| {name} | {} | {} |",
        cells.join(" | "),
        ratio.unwrap_or_default()
    );
}

struct Timings {
    started: Instant,
    ended: Instant,
    observed: Observed,
}

impl Timings {
    /// The mean time from one request to the next, after the first `skipped` rounds.
    fn per_round_from(&self, skipped: usize) -> f64 {
        let requests = &self.observed.requests[skipped..];
        milliseconds(requests[0], *requests.last().unwrap()) / (requests.len() - 1) as f64
    }
}

/// A program that was just linked may be cached in pages of 2 MB, and each counts in full as its memory.
/// This has every contender read from the disk again, as after a restart.
fn drop_from_page_cache(program: &OsStr) {
    let file = File::open(program).unwrap();
    file.sync_all().unwrap();
    rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed).unwrap();
}

/// One contender, set up for one script.
struct Entrant {
    script: Script,
    command: Command,
    observed: Arc<Mutex<Observed>>,
    timings: Vec<Timings>,
    _model: Http,
    _desk: Desk,
}

impl Entrant {
    fn new(contender: &Contender, script: Script) -> Self {
        let observed = Arc::default();
        let model = script.model(Arc::clone(&observed));
        let mut desk = Desk::new();
        let command = contender.command(&mut desk, script, &base_url(&model));
        drop_from_page_cache(command.get_program());
        let mut entrant = Self {
            script,
            command,
            observed,
            timings: Vec::new(),
            _model: model,
            _desk: desk,
        };
        // The first run makes the host's folders and databases, and is not counted.
        entrant.run();
        entrant.timings.clear();
        entrant
    }

    fn run(&mut self) {
        std::thread::sleep(PAUSE);
        let started = Instant::now();
        let mut child = self.command.spawn().unwrap();
        self.observed.lock().unwrap().pid = child.id();
        assert!(child.wait().unwrap().success(), "{:?} failed", self.command);
        let ended = Instant::now();
        let observed = std::mem::take(&mut *self.observed.lock().unwrap());
        assert_eq!(observed.requests.len(), self.script.rounds + 1);
        self.timings.push(Timings {
            started,
            ended,
            observed,
        });
    }

    fn median(&self, figure: Figure) -> f64 {
        median(self.timings.iter().map(figure).collect())
    }
}
