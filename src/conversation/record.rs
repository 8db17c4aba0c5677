//! The lines of a conversation's file, and reading and writing them.
//!
//! docs/conversations.md describes them. A change here is a change of format, and every file that an
//! earlier release wrote must still open.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::pieces::Packed;
use super::{Addendum, Briefing};
use crate::config::{MASK, Secrets, ServerSpec, Unfilled};
use crate::json::{self, RawJson};
use crate::protocol::{Hint, Message, Usage};
use crate::text::shorten;

/// Version 2 stores secrets as references, and says where local data came in. Version 3 ties each reference to
/// one value.
pub const FORMAT: u64 = 3;
/// Our own names that could pass for a secret. A line could not be read with a reference in place of one.
const OWN_WORDS: [&str; 13] = [
    "cache_write_tokens",
    "is_searching",
    "cached_tokens",
    "drop_reasoning",
    "input_tokens",
    "is_error",
    "is_summary",
    "local_data",
    "max_bytes",
    "output_tokens",
    "piped_input",
    "read_only",
    "script_fault",
];
/// How a line ends that holds references to secrets.
const REFERENCES_MARK: &str = r#","secrets":true}"#;

/// A record with its time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    #[serde(flatten)]
    pub record: Record,
    /// The id of the `delegate` call, where the record is that helper's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub helper: Option<String>,
    /// Milliseconds since 1970.
    pub at: i64,
}

/// One thing that happened in a conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Record {
    /// The first line.
    Conversation {
        format: u64,
        id: String,
        folder: String,
        /// Whether `ask` began it.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        scripted: bool,
        /// Whether it began as version 1, and holds that version's mask in place of a secret.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        masked: bool,
    },
    /// A server's `context` resources. In version 1 one record holds those of all servers, and names none.
    Context {
        text: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        server: Option<String>,
    },
    /// The next `opening` messages are what the user's input became.
    Turn {
        question: String,
        opening: usize,
    },
    Message {
        message: Arc<Message>,
    },
    /// The front of the requests from here on, until a compaction or an undo.
    Briefing(Arc<Briefing>),
    Addendum(Addendum),
    /// From here on the conversation holds data from this source.
    LocalData {
        source: Source,
    },
    Request {
        model: String,
        url: String,
        is_summary: bool,
        body: Packed,
    },
    /// The user has chosen this model, at this base URL, for what follows.
    Model {
        model: String,
        url: String,
    },
    /// All that is approved for this conversation from here on, by `SERVER:TOOL` or `SERVER:*`.
    Approvals {
        digests: BTreeMap<String, String>,
    },
    /// From here on the conversation runs as this agent.
    Agent {
        name: String,
    },
    Response {
        body: Value,
        usage: Usage,
    },
    Failure {
        error: String,
    },
    /// A server's tool definitions, before the first call to it and whenever they have changed.
    Tools {
        server: String,
        definitions: Vec<Value>,
    },
    Call(Call),
    /// The server goes on with the call `id` as a task.
    Task {
        id: String,
        task: String,
    },
    Sample(Box<Sample>),
    /// JSON-RPC messages, each after `→` or `←`. They are those of the call `id`, or else those of a tap that belong to no call.
    Frames {
        id: Option<String>,
        frames: Vec<String>,
    },
    /// What the server answered, whole. `error` is a JSON-RPC error.
    Result {
        id: String,
        result: RawJson,
        error: Option<String>,
        /// What the user answered to the server's forms on the way. An answer that may be another call's is marked `shared`.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        forms: Vec<Value>,
    },
    End {
        error: Option<String>,
    },
    /// A call of the script `script` gave no output.
    ScriptFault {
        script: String,
        name: String,
        reason: String,
    },
    /// The next message holds a skill's instructions. `id` is the call that loaded it, if one did.
    Skill {
        name: String,
        text: String,
        id: Option<String>,
    },
    /// What `find_tools` has found.
    Found {
        tools: Vec<String>,
    },
    /// The model sees the results among the first `messages` cut to `max_bytes`.
    Shorten {
        messages: usize,
        max_bytes: usize,
    },
    /// The model sees `text` in place of the first `messages`.
    Summary {
        messages: usize,
        text: String,
    },
    /// All the model's notes on the results among the first `messages`, which take the place of any earlier ones.
    Notes {
        messages: usize,
        text: String,
    },
    /// The provider's own JSON in the messages so far is no longer sent back.
    DropReasoning,
    Undo,
    /// A helper's records so far are a copy from one that was stopped, and that had made `changes`. `done` has the
    /// ids of those that are known to have succeeded.
    Inherited {
        changes: Vec<Call>,
        done: Vec<String>,
    },
    /// The turn that was undone last comes back.
    Redo,
    /// The lines before this one are a copy of the start of the conversation `from`, which went on to make `changes`.
    Fork {
        from: String,
        changes: Vec<Call>,
    },
}

/// Written before the call is sent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub id: String,
    /// As the model called it.
    pub name: String,
    /// None for the host's own tools.
    pub server: Option<String>,
    /// The server's name for it. None for a resource and for a prompt.
    pub tool: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prompt: Option<String>,
    /// Whether the user made it, by hand or with an attachment or a prompt. No message of the model answers to it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_user: bool,
    /// The id of the `run_script` call that made it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub script: Option<String>,
    pub arguments: Value,
    pub read_only: bool,
}

impl std::fmt::Display for Call {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let arguments = self.arguments.to_string();
        write!(f, "{} {}", self.name, shorten(&arguments, 300))
    }
}

/// A request that a server made of the model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub server: String,
    pub model: String,
    pub url: String,
    pub request: Value,
    /// Null if there was none.
    pub response: Value,
    pub usage: Usage,
}

/// Where data that may be private came from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Attachment,
    PipedInput,
    /// A history that was written elsewhere, or a recording that is being replayed.
    Imported,
    Skill,
    Server(String),
}

impl Source {
    /// What a server's output counts as. That of a public one is not local data.
    pub fn of_server(server: &ServerSpec) -> Option<Self> {
        (!server.is_public()).then(|| Self::Server(server.name.clone()))
    }
}

impl std::fmt::Display for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Attachment => f.write_str("an attachment"),
            Self::PipedInput => f.write_str("piped input"),
            Self::Imported => f.write_str("an earlier history"),
            Self::Skill => f.write_str("a skill"),
            Self::Server(name) => write!(f, "what the server {name} returned"),
        }
    }
}

/// What a file holds.
#[derive(Debug, Default)]
pub struct Contents {
    pub format: u64,
    pub lines: Vec<Line>,
    /// The numbers of the lines that could not be read, other than a torn last one.
    pub damaged: Vec<usize>,
    /// Where a torn last line starts, or else the end.
    pub intact_bytes: usize,
    pub unfilled: Unfilled,
}

/// What becomes of references to secrets when a file is read.
#[derive(Clone, Copy)]
pub enum References<'a> {
    /// For showing the file.
    Kept,
    /// For going on with it.
    FilledFrom(&'a Secrets),
}

impl Line {
    pub fn now(record: Record) -> Self {
        let at = jiff::Timestamp::now().as_millisecond();
        Self {
            record,
            helper: None,
            at,
        }
    }

    /// The line as it is stored, without its line break.
    pub fn to_stored(&self, secrets: &Secrets) -> String {
        let line = serde_json::to_string(self).expect("records have only string keys");
        if matches!(self.record, Record::Conversation { .. }) || !secrets.may_be_in(&line) {
            return line;
        }
        let conceal = |text: &str| {
            if OWN_WORDS.contains(&text) {
                return None;
            }
            secrets.conceal(text)
        };
        let Some(mut concealed) = json::map_keys_and_strings(&line, conceal) else {
            return line;
        };
        concealed.pop();
        concealed + REFERENCES_MARK
    }

    /// A stored line with its references filled, as [`Secrets::reveal`] fills them.
    pub fn revealed(
        line: &str,
        secrets: &Secrets,
        given: &[String],
        unfilled: &mut Unfilled,
    ) -> Option<Self> {
        let revealed = has_references(line).then(|| {
            json::map_keys_and_strings(line, |text| secrets.reveal(text, given, unfilled))
        });
        Self::from_stored(revealed.flatten().as_deref().unwrap_or(line)).ok()
    }

    fn from_stored(line: &str) -> serde_json::Result<Self> {
        // serde would buffer the whole of a tagged enum, which for a large result takes many times its size.
        #[derive(Deserialize)]
        struct ResultLine<'a> {
            id: String,
            #[serde(borrow)]
            result: &'a RawValue,
            error: Option<String>,
            #[serde(default)]
            forms: Vec<Value>,
            helper: Option<String>,
            at: i64,
        }
        if !line.starts_with(r#"{"type":"result","#) {
            return serde_json::from_str(line);
        }
        let line: ResultLine = serde_json::from_str(line)?;
        let record = Record::Result {
            id: line.id,
            result: RawJson::from_raw(line.result),
            error: line.error,
            forms: line.forms,
        };
        Ok(Self {
            record,
            helper: line.helper,
            at: line.at,
        })
    }
}

/// Reads all of a file that can be read. `name` is for errors.
pub fn parse(bytes: &[u8], name: &str, references: References) -> Result<Contents> {
    let mut contents = Contents {
        format: FORMAT,
        ..Contents::default()
    };
    for (index, line) in bytes.split_inclusive(|byte| *byte == b'\n').enumerate() {
        if index == 0 {
            contents.format = read_format(line, name)?;
        }
        match contents.read_line(line, references) {
            Some(parsed) => contents.lines.push(parsed),
            None if !line.ends_with(b"\n") => break,
            None if line.trim_ascii().is_empty() => {}
            None => contents.damaged.push(index + 1),
        }
        contents.intact_bytes += line.len();
    }
    Ok(contents)
}

impl Contents {
    /// What to tell the user, if the file at `path` has a line that could not be read.
    pub fn damage_warning(&self, path: &Path) -> Option<String> {
        let (path, line) = (path.display(), self.damaged.first()?);
        Some(format!("{path}:{line} is damaged, and is passed over."))
    }

    fn read_line(&mut self, line: &[u8], references: References) -> Option<Line> {
        let line = str::from_utf8(line).ok()?;
        let References::FilledFrom(secrets) = references else {
            return Line::from_stored(line).ok();
        };
        // Since version 2, only the words of a failure are masked.
        let is_masked =
            line.contains(MASK) && (self.format == 1 || line.contains(r#""is_error":true"#));
        let line = Line::revealed(line, secrets, &[], &mut self.unfilled)?;
        if is_masked || matches!(line.record, Record::Conversation { masked: true, .. }) {
            self.unfilled.add(MASK);
        }
        Some(line)
    }
}

fn has_references(line: &str) -> bool {
    #[derive(Deserialize)]
    struct Mark {
        secrets: bool,
    }
    line.contains("[secret:") && serde_json::from_str(line).is_ok_and(|Mark { secrets }| secrets)
}

fn read_format(first_line: &[u8], name: &str) -> Result<u64> {
    let header: Value = serde_json::from_slice(first_line).unwrap_or_default();
    let is_torn = header.is_null() && first_line.starts_with(b"{") && !first_line.ends_with(b"\n");
    match header["format"].as_u64() {
        Some(format @ 1..=FORMAT) => Ok(format),
        Some(newer) if newer > FORMAT => bail!(
            "{name} has format version {newer}, from a newer hobnob; this one reads up to version {FORMAT}. Upgrade to open it."
        ),
        None if is_torn => Ok(FORMAT),
        _ => {
            bail!(Hint::MakeRecording.after(format!("{name} is not a hobnob conversation.")))
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::protocol::Role;

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn a_line_comes_back_exactly_and_holds_no_secret(
            secret in "[a-z]{4}[0-9][\"\\\\\\[\\]:a-z]{4}",
            pieces in prop::collection::vec(0..8_usize, 0..8),
        ) {
            let secrets = Secrets::default();
            secrets.consider("MY_TOKEN", "MY_TOKEN", &secret);
            let renewed = format!("NEW77{secret}");
            secrets.consider("MY_TOKEN", "MY_TOKEN", &renewed);
            secrets.consider("ODD_TOKEN", "ODD_TOKEN", "local_data");
            let in_json = json!([secret]).to_string();
            let choices = [&secret, &renewed, &in_json, "[secret:", "MY_TOKEN]", "]", "[masked]", "\n"];
            let text: String = pieces.iter().map(|piece| choices[*piece]).collect();
            let header = Line::now(Record::Conversation { format: FORMAT, scripted: false, masked: false, id: "i".into(), folder: "f".into() });
            let lines = [
                header,
                Line::now(Record::Message { message: Message::from_text(Role::User, &text).into() }),
                Line::now(Record::Result { id: "i".into(), forms: Vec::new(), result: RawJson::new(&json!([text, {&text: 1}])), error: None }),
                Line::now(Record::LocalData { source: Source::Attachment }),
            ];
            let stored: String = lines.iter().map(|line| line.to_stored(&secrets) + "\n").collect();
            prop_assert!(!stored.contains(&secret[..5]) && !stored.contains("NEW77"));

            let contents = parse(stored.as_bytes(), "f", References::FilledFrom(&secrets)).unwrap();
            prop_assert_eq!(contents.lines, lines);
            prop_assert_eq!(contents.unfilled, Unfilled::default());

            // With another key, nothing is filled and every line still opens.
            let elsewhere = Secrets::default();
            elsewhere.consider("MY_TOKEN", "MY_TOKEN", &renewed);
            let contents = parse(stored.as_bytes(), "f", References::FilledFrom(&elsewhere)).unwrap();
            prop_assert!(contents.damaged.is_empty());
            prop_assert!(!json!(contents.lines).to_string().contains("NEW77"));
        }
    }
}
