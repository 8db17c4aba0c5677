//! What the model does in one run of a host, and what it sees of that run.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use super::stage;
use crate::support::*;

/// A tool that says nothing of itself, so a host has to take its calls for changes.
pub const CHANGING_TOOL: &str = "write_note";
/// A read-only tool that takes as many seconds as its argument `n` says.
pub const SLOW_TOOL: &str = "sleep";

/// Sent and echoed, ten of these make 470 KB of history.
const PADDING_BYTES: usize = 23_500;

/// Each round is the calls of one reply. A plain answer follows the last.
#[derive(Clone, Copy)]
pub struct Script {
    pub servers: usize,
    /// How many seconds each server takes to start.
    pub start_time: f64,
    pub rounds: usize,
    pub calls: usize,
    pub tool: &'static str,
    /// How many of the first rounds are there only to make the history long.
    pub padding_rounds: usize,
}

/// What the model has seen of one run.
#[derive(Default)]
pub struct Observed {
    pub pid: u32,
    pub requests: Vec<Instant>,
    pub first_bytes: usize,
    pub peak_kilobytes: f64,
}

/// The arguments of a call. Rounds are counted from 1.
pub fn arguments(round: usize, call: usize, padding_rounds: usize) -> Value {
    let padding = if round <= padding_rounds {
        PADDING_BYTES
    } else {
        0
    };
    json!({"n": 1, "text": format!("{round}.{call}{}", "x".repeat(padding))})
}

impl Script {
    /// The entries of its servers. The first has the tools that are called.
    pub fn server_entries(self) -> Value {
        let schema = json!({"type": "object", "properties": {"text": {"type": "string"}, "n": {"type": "number"}}});
        let changing = |name: &str| json!({"name": name, "description": "Changes something.", "inputSchema": schema});
        let tools = [
            (
                "a",
                [changing(CHANGING_TOOL), tool(SLOW_TOOL, schema.clone())],
            ),
            ("b", [changing("add_task"), changing("close_task")]),
            ("c", [changing("send_mail"), changing("file_mail")]),
        ];
        let entry = |(name, tools)| {
            (
                name,
                stage::server(json!({"only": true, "tools": tools, "delay": self.start_time})),
            )
        };
        tools.into_iter().take(self.servers).map(entry).collect()
    }

    /// Only the first request of all is parsed, so that a large one costs no time on this side.
    pub fn model(self, observed: Arc<Mutex<Observed>>) -> Http {
        let offered_name = OnceLock::new();
        stage::model(move |request| {
            let now = Instant::now();
            if is_for_title(request) {
                return say("A title");
            }
            let mut observed = observed.lock().unwrap();
            observed.requests.push(now);
            let round = observed.requests.len();
            if round == 1 {
                observed.first_bytes = request.body.len();
            }
            if round > self.rounds {
                let results = request.body.matches(&format!("{} {{", self.tool)).count();
                assert!(results >= self.rounds * self.calls, "the tools did not run");
                observed.peak_kilobytes = peak_kilobytes(observed.pid);
                return say("Done.");
            }
            let name: &String = offered_name.get_or_init(|| self.name_in(&request.json()));
            let numbered = |index| (name.as_str(), arguments(round, index, self.padding_rounds));
            call(&(0..self.calls).map(numbered).collect::<Vec<_>>())
        })
    }

    /// Some hosts put the server's name before the tool's.
    fn name_in(self, request: &Value) -> String {
        let mut names = offered(request).into_iter();
        names.find(|name| name.ends_with(self.tool)).unwrap().into()
    }
}

/// Crush also asks for a title, with no tools.
fn is_for_title(request: &http::Request) -> bool {
    !request.header("user-agent").starts_with("hobnob")
        && request.body.len() < 20_000
        && !request.body.contains("\"tools\":")
}

fn peak_kilobytes(pid: u32) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let (_, rest) = status.split_once("VmHWM:").unwrap();
    rest.split_whitespace().next().unwrap().parse().unwrap()
}
