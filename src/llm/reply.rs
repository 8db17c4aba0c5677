//! Making sense of what a model wrote, whichever format carried it.
//!
//! A [`Reader`] takes the thinking and any written calls out of the text as it streams, and at the end
//! reads the calls' arguments. Finding a call's tool, and mending the arguments by its schema, is left to `tools`.

use serde_json::{Map, Value};

use super::text::attempt::{Attempt, Standing};
use super::text::calls::{CallFilter, Filtered};
use super::text::forms::WrittenCall;
use super::text::names;
use super::text::sources::{Echo, Sources, echo_in};
use super::text::thinking::{Opening, ThinkingFilter};
use super::text::verdict::{Asked, CallVerdict, Circumstances};
use super::wire::{RawCall, RawReply, Retry, Target, arguments_text};
use super::{Delta, ModelError, Request, Stop, loose_json};
use crate::config::{Api, CallStyle};
use crate::json::{Faults, Lenient, LenientSchema};
use crate::protocol::{Native, ToolSpec, Usage};
use crate::text::shorten;

/// A reply that a turn can act on.
#[derive(Debug)]
pub struct Reply {
    /// Without thinking, and without calls that were written as text.
    pub text: String,
    pub calls: Vec<WantedCall>,
    pub native: Option<Native>,
    pub stop: Stop,
    pub usage: Usage,
    pub text_call: Option<TextCall>,
}

/// What became of a call that the model wrote as text, where it did not run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextCall {
    /// It is part of the answer.
    Quoted,
    /// The model was asked to make it properly, and answered without it.
    NotMade,
}

/// A call that the model wants made.
#[derive(Debug, PartialEq)]
pub struct WantedCall {
    /// It may be empty, or one that was used before.
    pub id: String,
    /// As it was written, perhaps with a template's tokens.
    pub name: String,
    /// The error goes on from "its arguments", and says why they cannot be read.
    pub arguments: Result<Map<String, Value>, Faults>,
}

impl WantedCall {
    pub fn new(id: &str, name: &str, arguments: Result<Map<String, Value>, Faults>) -> Self {
        Self {
            id: id.into(),
            name: name.into(),
            arguments,
        }
    }
}

/// A reply, or why it cannot be used.
pub type Reading = Result<Reply, Correction>;

/// Why a model has to be asked again, for the user, and what to tell the model.
pub struct Correction {
    pub cause: String,
    pub advice: String,
    /// Whether the reply held a call, which is lacking if the model now answers without it.
    pub is_about_call: bool,
    /// The tool that the model may be forced to call, since that changes nothing.
    pub enforced_tool: Option<String>,
}

impl Correction {
    fn new(cause: impl Into<String>, advice: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
            advice: advice.into(),
            is_about_call: false,
            enforced_tool: None,
        }
    }

    pub fn refused_call(error: &ModelError) -> Self {
        let words = &error.message;
        Self::about_call(
            format!("the model wrote a call that the provider refused: {words}"),
            format!(
                "Your last tool call was not run, because {words}\nCall a tool again with valid arguments, or answer in \
                 plain words."
            ),
        )
    }

    fn about_call(cause: impl Into<String>, advice: String) -> Self {
        Self {
            is_about_call: true,
            ..Self::new(cause, advice)
        }
    }

    fn empty_reply() -> Self {
        Self::new(
            "the model's reply was empty.",
            "Your last reply was empty. Make a tool call, or answer in plain words.",
        )
    }

    fn repeated_call() -> Self {
        Self::new(
            "the model only repeated a call that stands in an attachment or a result.",
            "Your last reply repeated a tool call that stands in an attachment or a result, so it was not run. To quote \
             it, leave out its tags.",
        )
    }

    fn unrun_call(attempt: &Attempt, style: CallStyle) -> Self {
        let (cause, fault) = if attempt.calls.is_empty() && !attempt.is_result {
            (
                "the model wrote a tool call that cannot be read.",
                "cannot be read as a whole call with all its values inside one JSON object of arguments",
            )
        } else {
            (
                "the model wrote a tool call into its text, where it does not run.",
                "stood in your text",
            )
        };
        let how = match style {
            CallStyle::Native => "make it as a real tool call, with no other words",
            CallStyle::Text => "reply with only the call, between <tool_call> tags",
        };
        let mut written = shorten(&attempt.written, 500).into_owned();
        if let (None, [call, ..]) = (&attempt.tool, &attempt.calls[..]) {
            let name = shorten(&call.name, 80);
            written += &format!("\nNo tool on offer is named {name}. Use a real one's name.");
        }
        let mut advice = format!(
            "This {fault}, so it was not run and has no result:\n{written}\nTo run it, {how}."
        );
        if attempt.standing != Standing::Broken {
            advice += " If the user asked only to see it, say that, and put it in a block of code.";
        }
        Self::about_call(cause, advice)
    }
}

/// Reads one reply.
pub struct Reader<'a> {
    request: Request<'a>,
    target: &'a Target<'a>,
    thinking: ThinkingFilter<'a>,
    calls: CallFilter<'a>,
    has_spoken: bool,
}

impl<'a> Reader<'a> {
    pub fn new(request: Request<'a>, target: &'a Target<'a>) -> Self {
        let opening = if target.profile.starts_in_thought {
            Opening::InThought
        } else {
            Opening::Plain
        };
        Self {
            request,
            target,
            thinking: ThinkingFilter::new(opening, Sources::of(request)),
            calls: CallFilter::new(request.tools),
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
                Delta::Call(_) | Delta::Reasoning(_) => {}
                Delta::Retract(_) => {
                    self.calls = CallFilter::new(self.request.tools);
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

    pub fn finish(&mut self, raw: RawReply, show: &mut impl FnMut(Delta)) -> Reading {
        if raw.stop == Stop::Abandoned {
            let cause = "the provider could not hold the reply to the schema.";
            return Err(Correction::new(
                cause,
                "Your last reply was lost. Give it again.",
            ));
        }
        let last = self.thinking.finish(raw.stop);
        self.pass_on(last, show);
        let Filtered {
            text,
            released,
            attempts,
        } = self.calls.finish();
        let mut reply = Reply {
            text,
            calls: raw.calls.iter().flat_map(read_call).collect(),
            native: None,
            stop: raw.stop,
            usage: raw.usage,
            text_call: None,
        };
        if reply.calls.iter().any(|call| self.is_lifted(call)) {
            return Err(Correction::repeated_call());
        }
        // Arguments that came with no name may be those of another call, which would then run without them.
        if reply.calls.iter().any(|call| call.name.is_empty()) {
            let fault = "cannot be told from those of a call that came with no name.";
            for call in &mut reply.calls {
                call.arguments = Err(Faults(fault.into()));
            }
        }
        if reply.calls.is_empty() {
            self.settle(attempts, released, &mut reply)?;
        } else {
            self.refuse_beside_native(attempts, released, &mut reply);
        }
        if reply.calls.is_empty() && reply.stop == Stop::Unstated {
            reply.stop = Stop::Finished;
        }
        if reply.calls.is_empty() && reply.text.trim().is_empty() && reply.stop == Stop::Finished {
            return Err(Correction::empty_reply());
        }
        self.speak(reply.text[released..].into(), show);
        // Outside the chat format the provider's JSON is the whole message, so it must still say the same.
        let is_unchanged = reply.text == raw.text && reply.calls.len() == raw.calls.len();
        let is_replayable =
            !raw.native.is_null() && (self.target.profile.api == Api::Chat || is_unchanged);
        reply.native = is_replayable.then(|| Native {
            model: self.target.identity.into(),
            data: raw.native,
        });
        Ok(reply)
    }

    /// A server that has parsed the calls may also have left them in the text. Any other call there gets an error.
    fn refuse_beside_native(&self, attempts: Vec<Attempt>, released: usize, reply: &mut Reply) {
        let is_meant = |attempt: &Attempt| !attempt.is_in_code && !attempt.calls.is_empty();
        let Some(attempt) = attempts.into_iter().find(is_meant) else {
            return;
        };
        reply.text.truncate(attempt.at.max(released));
        for written in attempt.calls {
            let is_same = |call: &WantedCall| {
                let arguments = call.arguments.clone().unwrap_or_default();
                written.is_like(&call.name, &arguments.into())
            };
            if !reply.calls.iter().any(is_same) {
                let fault = "stood in your text. Make a real tool call if you mean it.";
                reply.calls.push(WantedCall::new(
                    "",
                    &written.name,
                    Err(Faults(fault.into())),
                ));
            }
        }
    }

    /// Makes the calls in a reply's text its calls, or leaves them in the text, or says why the model is asked again.
    fn settle(
        &self,
        attempts: Vec<Attempt>,
        released: usize,
        reply: &mut Reply,
    ) -> Result<(), Correction> {
        let Some(turn) = self.request.turn.filter(|_| !attempts.is_empty()) else {
            return Ok(());
        };
        let style = self.target.profile.tool_calls;
        let circumstances = Circumstances {
            sources: Sources::of(self.request),
            turn,
            asked: match self.request.retry {
                None => Asked::No,
                Some(Retry::MustCall(_)) if !self.target.requires_call => Asked::BySchema,
                Some(_) => Asked::InWords,
            },
            has_other_way: turn.has_called_natively && style == CallStyle::Native,
            may_be_thought: self.thinking.may_all_be_thought(),
        };
        if circumstances.asked != Asked::BySchema && (turn.fits_answer_schema)(&reply.text) {
            return Ok(());
        }
        let is_cut = reply.stop != Stop::Finished;
        for attempt in attempts {
            let verdict = match circumstances.verdict(&attempt) {
                // It is the made-up result that ran into the limit, and not the call.
                CallVerdict::Run if is_cut && attempt.standing == Standing::BeforeRamble => {
                    CallVerdict::Doubtful
                }
                verdict => verdict,
            };
            match verdict {
                CallVerdict::Reported => continue,
                CallVerdict::Quoted => {
                    reply.text_call = Some(TextCall::Quoted);
                    continue;
                }
                CallVerdict::Insisted => reply.text_call = Some(TextCall::NotMade),
                CallVerdict::Run => {
                    reply.text.truncate(attempt.at.max(released));
                    let read = |call| read_written(call, self.request.tools);
                    reply.calls = attempt.calls.into_iter().map(read).collect();
                }
                _ if is_cut && attempt.standing == Standing::Broken => {
                    reply.text.truncate(attempt.at.max(released));
                    // It stands for the call that was cut off, which is reported and never run.
                    reply.calls = read_call(&RawCall::default());
                }
                _ if attempt.is_empty_list() => return Err(Correction::empty_reply()),
                CallVerdict::Doubtful | CallVerdict::PerhapsExample => {
                    let may_enforce =
                        |tool: &String| verdict == CallVerdict::Doubtful && (turn.only_reads)(tool);
                    return Err(Correction {
                        enforced_tool: attempt.tool.clone().filter(may_enforce),
                        ..Correction::unrun_call(&attempt, style)
                    });
                }
            }
            break;
        }
        Ok(())
    }

    /// Whether the endpoint may have taken this call out of a quotation of an attachment or a result.
    fn is_lifted(&self, call: &WantedCall) -> bool {
        let (Some(turn), Ok(arguments)) = (self.request.turn, &call.arguments) else {
            return false;
        };
        let call = WrittenCall::new(&call.name, arguments.clone().into());
        let all = Sources::of(self.request);
        let sources = if (turn.only_reads)(&call.name) {
            all.of_this_turn()
        } else {
            all
        };
        sources.hold_tagged(&call)
            && !all.have_call(&call)
            && echo_in(turn.words, &call) < Echo::SameCall
    }
}

fn read_written(mut call: WrittenCall, tools: &[ToolSpec]) -> WantedCall {
    let name = names::offered(&call.name, tools);
    let tool = tools.iter().find(|tool| Some(tool.name.as_str()) == name);
    for argument in &call.untyped {
        let schema = tool.map_or(&Value::Null, |tool| &tool.schema["properties"][argument]);
        let text = &mut call.arguments[argument];
        match loose_json::parse(text.text()).filter(|other| !other.is_string()) {
            Some(Value::Null) if !schema.allows_type_of(text) => *text = Value::Null,
            Some(other) if schema.allows_type_of(text) && schema.allows_type_of(&other) => {
                let fault = format!(
                    "do not say whether {argument} is text or a JSON value. Write them as one JSON object."
                );
                return WantedCall::new("", &call.name, Err(Faults(fault)));
            }
            _ => {}
        }
    }
    let arguments = loose_json::arguments(&arguments_text(&call.arguments));
    WantedCall::new("", &call.name, arguments)
}

/// OpenAI's models sometimes write out the wrapper that their server uses for parallel calls.
fn read_call(call: &RawCall) -> Vec<WantedCall> {
    let arguments = loose_json::arguments(&call.arguments);
    let inner = |inner: &Value| {
        let name = inner["recipient_name"].nonempty()?;
        let arguments = inner["parameters"].as_object()?.clone();
        (inner.entries().count() == 2).then(|| WantedCall::new(&call.id, name, Ok(arguments)))
    };
    if call.name == "multi_tool_use.parallel"
        && let Ok(wrapper) = &arguments
        && wrapper.len() == 1
        && let Some(uses) = wrapper.get("tool_uses")
        && let Some(calls) = uses.items().iter().map(inner).collect::<Option<Vec<_>>>()
        && !calls.is_empty()
    {
        return calls;
    }
    vec![WantedCall::new(&call.id, &call.name, arguments)]
}
