//! A whole host, with an instant model and three instant servers.

use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::support::*;
use crate::{median, milliseconds};

/// Each round is the calls of one reply. A plain answer follows the last.
#[derive(Clone, Copy)]
struct Script {
    servers: usize,
    rounds: usize,
    calls: usize,
    tool: &'static str,
    /// How many of the first rounds are there only to make the history long.
    padding_rounds: usize,
}

/// Sent and echoed, ten of these make 470 KB of history.
const PADDING_BYTES: usize = 23_500;

#[derive(Default)]
struct Observed {
    pid: u32,
    requests: Vec<Instant>,
    first_bytes: usize,
    peak_kilobytes: f64,
}

struct Timings {
    started: Instant,
    ended: Instant,
    observed: Observed,
}

type Measure = (&'static str, Script, usize, fn(&Timings) -> f64);

pub fn compare(crush: Option<&str>) {
    let one_call = Script {
        servers: 3,
        rounds: 1,
        calls: 1,
        tool: "echo",
        padding_rounds: 0,
    };

    let measures: [Measure; 7] = [
        ("Start to first model request, ms", one_call, 31, |run| {
            milliseconds(run.started, run.observed.requests[0])
        }),
        (
            "A whole `ask` with one tool call, ms",
            one_call,
            31,
            |run| milliseconds(run.started, run.ended),
        ),
        (
            "Time per round over 50 rounds, ms",
            Script {
                rounds: 50,
                ..one_call
            },
            9,
            |run| run.observed.span() / 50.0,
        ),
        (
            "Time per round at 470 KB of history, ms",
            Script {
                rounds: 50,
                padding_rounds: 10,
                ..one_call
            },
            9,
            |run| milliseconds(run.observed.requests[10], run.observed.requests[50]) / 40.0,
        ),
        ("Peak memory of the host, MB", one_call, 9, |run| {
            run.observed.peak_kilobytes / 1024.0
        }),
        (
            "Four read-only calls of 1 s, ms",
            Script {
                calls: 4,
                tool: "sleep",
                ..one_call
            },
            3,
            |run| run.observed.span(),
        ),
        (
            "First request with no servers, bytes",
            Script {
                servers: 0,
                rounds: 0,
                ..one_call
            },
            1,
            |run| run.observed.first_bytes as f64,
        ),
    ];
    println!("| Measure | hobnob | Crush | Crush / hobnob |\n| --- | ---: | ---: | ---: |");
    for (name, script, runs, figure) in measures {
        let ours = measure(None, script, runs, figure);
        let theirs = crush.map(|crush| measure(Some(crush), script, runs, figure));
        println!(
            "| {name} | {ours:.2} | {} |",
            theirs.map_or("|".into(), |theirs| format!(
                "{theirs:.2} | {:.1}",
                theirs / ours
            ))
        );
    }
}

impl Observed {
    fn span(&self) -> f64 {
        milliseconds(self.requests[0], *self.requests.last().unwrap())
    }
}

/// The first run makes the host's folders and databases, and is not counted.
fn measure(crush: Option<&str>, script: Script, runs: usize, figure: fn(&Timings) -> f64) -> f64 {
    let observed = Arc::new(Mutex::new(Observed::default()));
    let model = model(script, observed.clone());
    let mut desk = Desk::new();
    let mut host = host(
        &mut desk,
        crush,
        script.servers,
        &format!("{}/v1", model.url),
    );
    let mut run = || {
        // What the last run left to wind down must not compete for the processors.
        std::thread::sleep(Duration::from_millis(150));
        let started = Instant::now();
        let mut child = host.spawn().unwrap();
        observed.lock().unwrap().pid = child.id();
        assert!(child.wait().unwrap().success());
        let timings = Timings {
            started,
            ended: Instant::now(),
            observed: std::mem::take(&mut observed.lock().unwrap()),
        };
        assert_eq!(timings.observed.requests.len(), script.rounds + 1);
        figure(&timings)
    };
    run();
    median(runs, run)
}

fn host(desk: &mut Desk, crush: Option<&str>, servers: usize, url: &str) -> Command {
    let schema = json!({"type": "object", "properties": {"text": {"type": "string"}, "n": {"type": "number"}}});
    let options =
        json!({"only": true, "tools": [tool("echo", schema.clone()), tool("sleep", schema)]});
    let server = json!({"type": "stdio", "command": std::env::current_exe().unwrap(), "args": ["serve", options.to_string()]});
    let servers: Value = ["a", "b", "c"][..servers]
        .iter()
        .map(|name| (*name, server.clone()))
        .collect();
    let mut command = desk
        .servers(servers.clone())
        .set("OPENAI_BASE_URL", url)
        .command(&["ask", "--max-steps", "60", "go"]);
    if let Some(crush) = crush {
        let (model, chosen) = (
            json!({"id": "m", "name": "m", "context_window": 1_000_000, "default_max_tokens": 4096}),
            json!({"model": "m", "provider": "p"}),
        );
        let config = json!({
            "options": {"disable_metrics": true, "disable_provider_auto_update": true, "disable_default_providers": true},
            "providers": {"p": {"type": "openai-compat", "base_url": url, "api_key": "x", "models": [model]}},
            "models": {"large": chosen, "small": chosen},
            "mcp": servers,
        });
        desk.write("../home/.config/crush/crush.json", config.to_string());
        command = Command::new(crush);
        command
            .args(["run", "-q", "-D"])
            .arg(desk.home.join("data"))
            .arg("go")
            .current_dir(&desk.folder);
        command
            .env_clear()
            .env("HOME", &desk.home)
            .env("PATH", &desk.env["PATH"]);
    }
    command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    command
}

/// It searches the request's text rather than parse it, so that a large request costs no time on our side.
fn model(script: Script, observed: Arc<Mutex<Observed>>) -> Http {
    crate::model(move |request| {
        let (now, body) = (Instant::now(), &request.body);
        // Crush asks for a title too, with no tools.
        if !body.contains("\"tools\":") && !request.header("user-agent").starts_with("hobnob") {
            return say("A title");
        }
        let mut observed = observed.lock().unwrap();
        observed.requests.push(now);
        let round = observed.requests.len();
        if round == 1 {
            observed.first_bytes = body.len();
        }
        if round > script.rounds {
            assert!(
                body.matches(&format!("{} {{", script.tool)).count()
                    >= script.rounds * script.calls,
                "the tools did not run"
            );
            let status = std::fs::read_to_string(format!("/proc/{}/status", observed.pid))
                .unwrap_or_default();
            let peak = status
                .split_once("VmHWM:")
                .and_then(|(_, rest)| rest.split_whitespace().next()?.parse().ok());
            observed.peak_kilobytes = peak.unwrap_or(f64::NAN);
            return say("Done.");
        }
        let name = [
            format!("a__{}", script.tool),
            format!("mcp_a_{}", script.tool),
        ]
        .into_iter()
        .find(|name| body.contains(name))
        .unwrap();
        let padding = "x".repeat(if round <= script.padding_rounds {
            PADDING_BYTES
        } else {
            0
        });
        call(
            &(0..script.calls)
                .map(|index| {
                    (
                        &*name,
                        json!({"n": 1, "text": format!("{round}.{index}{padding}")}),
                    )
                })
                .collect::<Vec<_>>(),
        )
    })
}
