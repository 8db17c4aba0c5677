//! Making sense of what a model wrote, whichever format carried it.
//!
//! A [`Reader`] takes the thinking and any written calls out of the text as it streams, and at the end
//! repairs the calls' names and syntax. Mending arguments by a tool's schema is left to `tools`.

use serde_json::{Map, Value};

use super::loose_json;
use super::refusal::Error;
use super::text::calls::{CallFilter, Written};
use super::text::names;
use super::text::thinking::{Opening, ThinkingFilter};
use super::wire::{Delta, RawCall, RawReply, Stop, Target, ToolSpec};
use crate::config::options::Api;
use crate::lenient::Lenient;
use crate::message::{Native, Usage};
use crate::text::shorten;

/// A reply that the agent can act on.
#[derive(Debug)]
pub struct Reply {
    /// Without thinking, and without calls that were written as text.
    pub text: String,
    pub calls: Vec<Call>,
    pub native: Option<Native>,
    pub stop: Stop,
    pub usage: Usage,
}

/// A call that the model wants made.
#[derive(Debug, PartialEq)]
pub struct Call {
    /// It may be empty, or one that was used before.
    pub id: String,
    pub name: String,
    /// The error goes on from "its arguments", and says why they cannot be read.
    pub arguments: Result<Map<String, Value>, String>,
}

pub enum Reading {
    Usable(Reply),
    Unusable(Correction),
}

/// Why a model has to be asked again, for the user, and what to tell the model.
pub struct Correction {
    pub cause: String,
    pub advice: String,
}

impl Correction {
    pub fn refused_call(error: &Error) -> Self {
        Self {
            cause: format!(
                "the model wrote a call that the provider refused: {}",
                error.message
            ),
            advice: format!(
                "Your last tool call was not run, because {}\nCall a tool again with valid arguments, or answer in \
                 plain words.",
                error.message
            ),
        }
    }

    fn unreadable_call(written: &str) -> Self {
        Self {
            cause: "the model wrote a tool call that cannot be read.".into(),
            advice: format!(
                "You wrote this, which is not a valid tool call:\n{}\nWrite the call again, whole, or answer in plain words.",
                shorten(written, 500)
            ),
        }
    }

    fn empty_reply() -> Self {
        Self {
            cause: "the model's reply was empty.".into(),
            advice: "Your last reply was empty. Answer now, in plain words.".into(),
        }
    }
}

/// Reads one reply.
pub struct Reader<'a> {
    tools: &'a [ToolSpec],
    target: &'a Target<'a>,
    thinking: ThinkingFilter,
    calls: CallFilter<'a>,
    /// The reply's reasoning, in which some models leave their call.
    reasoning: String,
    has_spoken: bool,
}

impl<'a> Reader<'a> {
    pub fn new(tools: &'a [ToolSpec], target: &'a Target<'a>) -> Self {
        let opening = if target.profile.starts_in_thought {
            Opening::InThought
        } else {
            Opening::Plain
        };
        Self {
            tools,
            target,
            thinking: ThinkingFilter::new(opening),
            calls: CallFilter::new(tools, target.profile.tool_calls),
            reasoning: String::new(),
            has_spoken: false,
        }
    }

    /// Whether any of the answer has been shown.
    pub fn has_spoken(&self) -> bool {
        self.has_spoken
    }

    /// How the reply turned out to begin.
    pub fn opening(&self) -> Opening {
        self.thinking.opening()
    }

    pub fn take(&mut self, delta: Delta, show: &mut impl FnMut(Delta)) {
        let sorted = match delta {
            Delta::Text(text) => self.thinking.push(&text),
            reasoning => vec![reasoning],
        };
        self.pass_on(sorted, show);
    }

    fn pass_on(&mut self, deltas: Vec<Delta>, show: &mut impl FnMut(Delta)) {
        for delta in deltas {
            match &delta {
                Delta::Text(text) => {
                    let safe = self.calls.push(text).to_owned();
                    if self.calls.is_holding_call() {
                        show(Delta::Call(text.len()));
                    }
                    self.speak(safe, show);
                    continue;
                }
                Delta::Call(_) => {}
                Delta::Reasoning(text) => self.reasoning.push_str(text),
                Delta::Retract(text) => {
                    self.reasoning.push_str(text);
                    self.calls = CallFilter::new(self.tools, self.target.profile.tool_calls);
                    self.has_spoken = false;
                }
            }
            show(delta);
        }
    }

    fn speak(&mut self, text: String, show: &mut impl FnMut(Delta)) {
        self.has_spoken |= !text.trim().is_empty();
        if !text.is_empty() {
            show(Delta::Text(text));
        }
    }

    pub fn finish(&mut self, mut raw: RawReply, show: &mut impl FnMut(Delta)) -> Reading {
        let last = self.thinking.finish(raw.stop);
        self.pass_on(last, show);
        let (text, unshown, mut written) = self.calls.finish();
        self.speak(unshown, show);
        let is_blank = text.trim().is_empty();
        if is_blank && written == Written::Nothing && raw.stop == Stop::Finished {
            written = self.calls_in_reasoning();
        }

        let native_calls = raw.calls.len();
        match written {
            // A server that has parsed the calls may also have left them in the text.
            _ if native_calls > 0 => {}
            Written::Calls(calls) => raw.calls = calls,
            Written::Unreadable(call) if raw.stop == Stop::Finished => {
                return Reading::Unusable(Correction::unreadable_call(&call));
            }
            // It stands for the call that was cut off, which is reported and never run.
            Written::Unreadable(_) => raw.calls.push(RawCall::default()),
            Written::Nothing if is_blank && raw.stop == Stop::Finished => {
                return Reading::Unusable(Correction::empty_reply());
            }
            Written::Nothing => {}
        }
        let calls: Vec<Call> = raw
            .calls
            .into_iter()
            .flat_map(|call| repair(call, self.tools))
            .collect();
        // Outside the chat format the provider's JSON is the whole message, so it must still say the same.
        let is_unchanged = text == raw.text && calls.len() == native_calls;
        let is_replayable =
            !raw.native.is_null() && (self.target.profile.api == Api::Chat || is_unchanged);
        let native = is_replayable.then(|| Native {
            model: self.target.identity.into(),
            data: raw.native,
        });
        Reading::Usable(Reply {
            text,
            calls,
            native,
            stop: raw.stop,
            usage: raw.usage,
        })
    }

    /// A model that forgets to close its thinking ends it with the call.
    fn calls_in_reasoning(&self) -> Written {
        let mut filter = CallFilter::new(self.tools, self.target.profile.tool_calls);
        filter.push(&self.reasoning);
        filter.finish().2
    }
}

/// One call as it was sent may stand for several.
fn repair(call: RawCall, tools: &[ToolSpec]) -> Vec<Call> {
    let name = names::resolve(&call.name, tools);
    let objects = match loose_json::arguments(&call.arguments) {
        Ok(objects) => objects,
        Err(fault) => {
            return vec![Call {
                id: call.id,
                name,
                arguments: Err(fault),
            }];
        }
    };
    let mut calls = Vec::new();
    for mut arguments in objects {
        // OpenAI's models sometimes write out the wrapper that their server uses for parallel calls.
        let is_wrapper = call.name == "multi_tool_use.parallel";
        match arguments
            .get_mut("tool_uses")
            .filter(|_| is_wrapper)
            .map(Value::take)
        {
            Some(uses) => calls.extend(uses.items().iter().map(|inner| Call {
                id: call.id.clone(),
                name: names::resolve(inner["recipient_name"].text(), tools),
                arguments: Ok(inner["parameters"].as_object().cloned().unwrap_or_default()),
            })),
            None => calls.push(Call {
                id: call.id.clone(),
                name: name.clone(),
                arguments: Ok(arguments),
            }),
        }
    }
    calls
}
