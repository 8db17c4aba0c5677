//! From the bytes that pass a tap to the records of a conversation.

use std::collections::HashMap;
use std::io::Write;
use std::sync::mpsc::Receiver;

use serde_json::Value;

use super::TapOptions;
use super::relay::{Chunk, Direction};
use crate::config::{CommandLine, Config, Mode, Options, consider_arguments};
use crate::conversation::{Call, Conversation, Record, Source};
use crate::json::{Lenient, RawJson};
use crate::mcp::{NonFinite, RpcError, SHARED, repair, with_plain_escapes, without_bulk};
use crate::net::MAX_EVENT;
use crate::protocol::{Attendance, Event, News, Reporter};

/// Records until the chunks end.
pub fn record(tap: TapOptions, mut options: Options, chunks: Receiver<Chunk>) {
    // `--continue` then prefers a chat to it.
    options.mode = Mode::OneAnswer;
    let config = match Config::load(options) {
        Ok(config) => config,
        Err(error) => return complain(&format!("Nothing is recorded: {error:#}")),
    };
    let command = CommandLine(tap.command);
    let server = tap.name.unwrap_or_else(|| command.server_name());
    config.note_secrets_of_servers();
    consider_arguments(&config.secrets, &server, &command.0);
    let (reporter, mut updates) = Reporter::channel(Attendance::Unattended);
    let mut scribe = Scribe::new(
        server,
        Conversation::new(&config.folders.working, &config, &reporter),
    );
    let mut unfinished: HashMap<Direction, LineBuffer> = HashMap::new();
    for (direction, bytes) in chunks {
        let buffer = unfinished.entry(direction).or_default();
        for part in bytes.split_inclusive(|byte| *byte == b'\n') {
            if let Some(line) = buffer.add(part) {
                scribe.note(direction, &line);
            }
        }
        while let Ok(update) = updates.try_recv() {
            if let News::Event(Event::Warning { text, .. }) = update.news {
                complain(&text);
            }
        }
    }
    for (direction, mut buffer) in unfinished {
        if let Some(line) = buffer.add(b"\n") {
            scribe.note(direction, &line);
        }
    }
    scribe.finish();
}

/// The host may have closed stderr, and that must not end the tap.
pub fn complain(text: &str) {
    let _ = writeln!(std::io::stderr(), "hobnob tap: {text}");
}

/// A line that is still coming.
#[derive(Default)]
struct LineBuffer(Vec<u8>);

impl LineBuffer {
    /// Returns the line, if `part` ends one that is not blank.
    fn add(&mut self, part: &[u8]) -> Option<String> {
        if self.0.len() <= MAX_EVENT {
            self.0.extend(part);
        }
        let line = part.ends_with(b"\n").then(|| std::mem::take(&mut self.0))?;
        match line.len() {
            ..=MAX_EVENT => Some(String::from_utf8_lossy(line.trim_ascii()).into_owned())
                .filter(|line| !line.is_empty()),
            _ => Some("(a line of over 16 MiB, which is not recorded)".into()),
        }
    }
}

/// A request that has no reply yet.
struct OpenRequest {
    method: String,
    /// Whether it asks for a later page of a list.
    has_cursor: bool,
    kind: Recorded,
}

/// How a request is recorded.
enum Recorded {
    /// With the answers to the forms that were shown meanwhile.
    AsCall { id: String, forms: Vec<Value> },
    /// Its frame waits, to stand beside that of its reply.
    WithReply(String),
}

struct Scribe {
    server: String,
    conversation: Conversation,
    /// By the direction in which each went, and its id.
    open: HashMap<(Direction, String), OpenRequest>,
    tools: Vec<Value>,
    /// How many pages of tools have come.
    tools_version: u64,
    calls: usize,
}

impl Scribe {
    fn new(server: String, conversation: Conversation) -> Self {
        let question = format!("A tap on {server}");
        conversation.stage(Record::Turn {
            question,
            opening: 0,
        });
        conversation.add_local_data(Source::Server(server.clone()));
        Self {
            server,
            conversation,
            open: HashMap::new(),
            tools: Vec::new(),
            tools_version: 0,
            calls: 0,
        }
    }

    fn note(&mut self, direction: Direction, line: &str) {
        let frame: Value = serde_json::from_str(&repair(line, NonFinite::Word)).unwrap_or_default();
        let asker = match direction {
            Direction::ToServer => Direction::ToHost,
            Direction::ToHost => Direction::ToServer,
        };
        match (frame["method"].as_str(), frame.get("id")) {
            (Some(method), Some(id)) => {
                let request = self.begin(direction, method, &frame["params"], line);
                let replaced = self.open.insert((direction, id.to_plain()), request);
                self.give_up(replaced);
            }
            (None, Some(id)) if let Some(request) = self.open.remove(&(asker, id.to_plain())) => {
                self.conclude(request, direction, &frame, line)
            }
            (Some("notifications/cancelled"), None) => {
                let cancelled = self
                    .open
                    .remove(&(direction, frame["params"]["requestId"].to_plain()));
                // A call that the host gave up is no fault of the server's.
                self.give_up(
                    cancelled.filter(|request| matches!(request.kind, Recorded::WithReply(_))),
                );
                self.add_frames(None, vec![marked(direction, line)]);
            }
            _ => self.add_frames(None, vec![marked(direction, line)]),
        }
    }

    fn begin(
        &mut self,
        direction: Direction,
        method: &str,
        params: &Value,
        line: &str,
    ) -> OpenRequest {
        let kind = match self
            .call_for(method, params)
            .filter(|_| direction == Direction::ToServer)
        {
            Some(call) => {
                let id = call.id.clone();
                self.calls += 1;
                if self.tools_version > 0 {
                    self.conversation.add_tools(
                        &self.server,
                        self.tools_version,
                        self.tools.iter(),
                    );
                }
                self.conversation.stage(Record::Call(call));
                self.add_frames(Some(&id), vec![marked(direction, &without_bulk(line))]);
                // Since MCP 2026-07-28, a call is repeated with the answers to its forms.
                let answers = params["inputResponses"].entries().map(|(_, answer)| answer);
                let forms = answers
                    .filter(|answer| answer["action"].is_string())
                    .cloned()
                    .collect();
                Recorded::AsCall { id, forms }
            }
            None => Recorded::WithReply(marked(direction, line)),
        };
        OpenRequest {
            method: method.into(),
            has_cursor: params["cursor"].is_string(),
            kind,
        }
    }

    /// `None` for a request that `replay` does not repeat.
    fn call_for(&self, method: &str, params: &Value) -> Option<Call> {
        let name = params["name"].text();
        let arguments = params["arguments"]
            .as_object()
            .cloned()
            .unwrap_or_default()
            .into();
        let call = Call {
            id: format!("tap_{}", self.calls + 1),
            name: name.into(),
            server: Some(self.server.clone()),
            tool: None,
            prompt: None,
            by_user: true,
            script: None,
            arguments,
            read_only: true,
        };
        let is_read_only =
            |tool: &Value| tool["name"] == name && tool["annotations"]["readOnlyHint"] == true;
        match method {
            "tools/call" => Some(Call {
                tool: Some(name.into()),
                read_only: self.tools.iter().any(is_read_only),
                ..call
            }),
            "prompts/get" => Some(Call {
                prompt: Some(name.into()),
                ..call
            }),
            "resources/read" => Some(Call {
                name: method.into(),
                arguments: serde_json::json!({"uri": params["uri"]}),
                ..call
            }),
            _ => None,
        }
    }

    fn conclude(&mut self, request: OpenRequest, direction: Direction, reply: &Value, line: &str) {
        let result = &reply["result"];
        let (id, forms) = match request.kind {
            Recorded::AsCall { id, forms } => (id, forms),
            Recorded::WithReply(asking) => {
                match &*request.method {
                    "tools/list" if result.is_object() => {
                        self.note_tools(result, request.has_cursor)
                    }
                    "elicitation/create" if result.is_object() => self.note_answer(result.clone()),
                    _ => {}
                }
                return self.add_frames(None, vec![asking, marked(direction, line)]);
            }
        };
        // Such a result is not the call's answer yet, so there is nothing for a replay to compare.
        if matches!(result["resultType"].text(), "input_required" | "task") {
            return self.add_frames(Some(&id), vec![marked(direction, line)]);
        }
        self.add_frames(Some(&id), vec![marked(direction, &without_bulk(line))]);
        let error = reply.get("error").filter(|error| !error.is_null());
        let error = error.map(|error| RpcError::read(error).to_string());
        self.conversation.append(Record::Result {
            id,
            result: RawJson::new(result),
            error,
            forms,
        });
    }

    fn note_tools(&mut self, page: &Value, is_later_page: bool) {
        if !is_later_page {
            self.tools.clear();
        }
        self.tools.extend(page["tools"].items().iter().cloned());
        self.tools_version += 1;
    }

    /// An older form does not say which of the open calls it belongs to.
    fn note_answer(&mut self, mut answer: Value) {
        let open_calls = self
            .open
            .values_mut()
            .filter_map(|request| match &mut request.kind {
                Recorded::AsCall { forms, .. } => Some(forms),
                Recorded::WithReply(_) => None,
            });
        let all_forms: Vec<_> = open_calls.collect();
        if all_forms.len() > 1 {
            answer[SHARED] = true.into();
        }
        for forms in all_forms {
            forms.push(answer.clone());
        }
    }

    fn add_frames(&self, id: Option<&str>, frames: Vec<String>) {
        let id = id.map(String::from);
        self.conversation.append(Record::Frames { id, frames });
    }

    /// Records a request that will get no reply. A call gets an error, so that a replay makes it again.
    fn give_up(&self, request: Option<OpenRequest>) {
        match request.map(|request| request.kind) {
            Some(Recorded::WithReply(frame)) => self.add_frames(None, vec![frame]),
            Some(Recorded::AsCall { id, forms }) => {
                let (result, error) = (
                    RawJson::default(),
                    Some("(The server gave no answer.)".into()),
                );
                self.conversation.append(Record::Result {
                    id,
                    result,
                    error,
                    forms,
                });
            }
            None => {}
        }
    }

    fn finish(mut self) {
        for request in std::mem::take(&mut self.open).into_values() {
            self.give_up(Some(request));
        }
        self.conversation.append(Record::End { error: None });
    }
}

fn marked(direction: Direction, line: &str) -> String {
    let line = with_plain_escapes(line);
    match direction {
        Direction::ToServer => format!("→ {line}"),
        Direction::ToHost => format!("← {line}"),
    }
}
