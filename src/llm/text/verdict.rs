//! Whether a call that a model wrote as text runs, is only being quoted, or has to be asked about.

use std::sync::LazyLock;

use regex::Regex;

use super::attempt::{Attempt, Standing};
use super::forms::{self, WrittenCall};
use super::names;
use super::sources::{Echo, Sources, echo_in};
use crate::llm::TurnFacts;
use crate::text::pattern;

/// Words by which a user asks to see a call, and not to have it made. Where they miss, the model is asked again,
/// and an example that it insists on is shown as an incomplete answer.
static ASKS_TO_SEE: LazyLock<Regex> = LazyLock::new(|| {
    let call = "(?:calls?|invoke|invocations?|payload)";
    let showing = "(?:examples?|explain|quote|syntax|looks? like|how (?:do|does|to|can|should|would|is|are)|(?:which|what) [a-z ]*would)";
    let gap = "[^a-z](?:[^.?!]{0,80}[^a-z])?";
    let alternatives = [
        format!("{showing}{gap}{call}"),
        format!("{call}{gap}(?:{showing}|would you)"),
        "(?:show|write|print)(?: me| out| down)? (?:the|an?)(?: [a-z_]+)? (?:json|xml|call|payload) (?:for|to|that)".into(),
        "(?:without|not|don.t) (?:actually )?(?:run|call|mak|execut)[a-z]* (?:it|this|that|them|anything)".into(),
        "dry.run|preview the call|readme|what would you|(?:which|what) (?:arguments|parameters)|the syntax".into(),
    ];
    pattern(&format!(
        "(?:^|[^a-z])(?:{})(?:[^a-z]|$)",
        alternatives.join("|")
    ))
});

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallVerdict {
    Run,
    /// It is part of the answer.
    Quoted,
    /// The model has made it already, and its answer says so.
    Reported,
    /// The model may mean it, and is asked to make it properly.
    Doubtful,
    /// As `Doubtful`, but it may be an example or a quotation, so nothing is enforced.
    PerhapsExample,
    /// The model has been asked, and the doubt remains. The reply is shown, but not as a success.
    Insisted,
}

/// What a verdict depends on, besides the reply.
pub struct Circumstances<'a> {
    pub sources: Sources<'a>,
    pub turn: &'a TurnFacts<'a>,
    pub asked: Asked,
    /// Whether the model has made a call in the API's own way, so that it would do that again.
    pub has_other_way: bool,
    /// Whether the text may be thinking that was never closed.
    pub may_be_thought: bool,
}

/// Whether the model has just been asked to make its call properly.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Asked {
    No,
    InWords,
    /// The endpoint was to hold the reply's text to the form of a call.
    BySchema,
}

impl Circumstances<'_> {
    pub fn verdict(&self, attempt: &Attempt) -> CallVerdict {
        use Standing::{Alone, AloneInCode, BeforeRamble, Broken, Embedded};
        let Attempt {
            calls, standing, ..
        } = attempt;
        let words = self.turn.words;
        let this_turn = self.sources.of_this_turn();
        let is_made = !calls.is_empty() && calls.iter().all(|call| this_turn.have_call(call));
        if *standing == Embedded && (is_made || attempt.is_result && this_turn.have_result()) {
            return CallVerdict::Reported;
        }
        let is_typed = calls
            .iter()
            .any(|call| echo_in(words, call) >= Echo::SameCall);
        let echo_in = |sources: Sources| {
            let new = calls.iter().filter(|call| !self.sources.have_call(call));
            new.map(|call| sources.echo_of(call))
                .max()
                .unwrap_or(Echo::None)
        };
        let echo = echo_in(self.sources);
        let is_wished = ASKS_TO_SEE.is_match(&words.to_lowercase());
        if (echo >= Echo::SameCall && !(is_typed && *standing == Alone))
            || (is_wished && attempt.is_in_code)
        {
            return CallVerdict::Quoted;
        }

        let only_reads = |call: &WrittenCall| (self.turn.only_reads)(&call.name);
        let may_change = !calls.iter().all(only_reads);
        let is_alone = matches!(standing, Alone | AloneInCode);
        // Whoever names a tool may be asking about it, in any language.
        let is_named = calls
            .iter()
            .any(|call| words.contains(names::bare_name(&call.name)));
        let may_be_example = is_wished
            || (echo >= Echo::SameTool && (may_change || !is_alone))
            || (may_change && is_named)
            // What follows the call may take it back.
            || (may_change && *standing == BeforeRamble);
        let is_unknown = attempt.tool.is_none() && !forms::is_tagged(&attempt.written);
        let can_run = !matches!(standing, Embedded | Broken) && !is_unknown && !self.has_other_way;
        if self.asked == Asked::No {
            return match can_run && (is_alone || !self.may_be_thought) {
                _ if is_wished || is_typed => CallVerdict::PerhapsExample,
                true if !may_be_example => CallVerdict::Run,
                _ => CallVerdict::Doubtful,
            };
        }
        // The advice says to put an example in a block of code.
        let is_shown =
            *standing == AloneInCode || (!is_typed && echo_in(this_turn) >= Echo::SameTool);
        match standing {
            Alone if self.asked == Asked::BySchema && !is_unknown => CallVerdict::Run,
            Broken => CallVerdict::Doubtful,
            Alone if self.has_other_way && !is_unknown => CallVerdict::Doubtful,
            _ if !can_run || (may_change && is_shown) || (may_be_example && !is_alone) => {
                CallVerdict::Insisted
            }
            _ => CallVerdict::Run,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wish_to_see_a_call_is_told_from_a_wish_to_have_it_made() {
        for words in [
            "how does a call look?",
            "explain tool calls",
            "show me the json for erase",
            "which call would you make?",
            "plan it, but don't run anything",
        ] {
            assert!(ASKS_TO_SEE.is_match(words), "{words}");
        }
        for words in [
            "call echo and show me the result",
            "how many calls came in today?",
            "what does echo give?",
            "look up frodo",
            "which jobs are not running?",
            "give me the totals in json format",
            "would you call echo for me?",
            "look up rope. don't run any writes.",
        ] {
            assert!(!ASKS_TO_SEE.is_match(words), "{words}");
        }
    }
}
