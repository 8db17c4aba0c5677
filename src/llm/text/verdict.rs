//! Whether a call that a model wrote as text runs, is only being quoted, or has to be asked about.

use std::sync::LazyLock;

use regex::Regex;

use super::attempt::{Attempt, Standing};
use super::sources::{Echo, Sources, echo_in};
use crate::text::pattern;

/// Words by which a user asks to see a call, and not to have it made. Where they miss, the model is asked again,
/// and an example that it insists on is shown as an incomplete answer.
static ASKS_TO_SEE: LazyLock<Regex> = LazyLock::new(|| {
    let call = "(?:calls?|calling|invo[a-z]+|json|xml|payload|request)";
    let showing = "(?:examples?|explain|quote|syntax|format|looks?|would|how (?:do|does|to|can|should|is|are))";
    let not_running =
        "(?:without|not|n.t|never) (?:actually |really )?(?:run|call|mak|execut|invok)";
    let gap = "[^a-z](?:[^.?!]{0,80}[^a-z])?";
    pattern(&format!(
        "(?:^|[^a-z])(?:{showing}{gap}{call}|{call}{gap}{showing}|(?:show|write|print)(?: me| out| down)? (?:the|an?)(?: [a-z_]+)? {call})(?:[^a-z]|$)|{not_running}"
    ))
});

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Run,
    /// It is part of the answer.
    Quoted,
    /// The model has made it already, and its answer says so.
    Reported,
    /// The model may mean it, and is asked to make it properly.
    Doubtful,
    /// As `Doubtful`, but the user seems to want only an example, so nothing is enforced.
    PerhapsExample,
}

/// What a verdict depends on, besides the reply.
pub struct Circumstances<'a> {
    pub sources: Sources<'a>,
    /// What the user has typed in this turn.
    pub words: &'a str,
    pub trust: TextCalls,
}

/// How far a model's text is taken for its calls.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TextCalls {
    /// It has no other way to call, or has used none so far.
    Usual,
    /// It has just been asked to write its call alone.
    AskedFor,
    /// The text may be thinking that was never closed.
    OnlyAlone,
    /// It has made a call in the API's own way, so it would do that again.
    Never,
}

impl Circumstances<'_> {
    pub fn verdict(&self, attempt: &Attempt) -> Verdict {
        use Standing::{AfterRemark, Alone, AloneInCode, BeforeRamble, Broken, Embedded};
        let Attempt {
            calls, standing, ..
        } = attempt;
        let is_typed = calls
            .iter()
            .any(|call| echo_in(self.words, call) >= Echo::SameCall);
        let echo = calls.iter().map(|call| self.sources.echo_of(call)).max();
        let is_repeated = match standing {
            Alone | AloneInCode => echo >= Some(Echo::SameCall),
            _ => echo >= Some(Echo::SameTool),
        };
        let is_wished = is_typed || ASKS_TO_SEE.is_match(&self.words.to_lowercase());
        let turn = self.sources.of_this_turn();
        let is_made = !calls.is_empty() && calls.iter().all(|call| turn.have_call(call));
        match (standing, self.trust) {
            (Embedded, _) if is_made => Verdict::Reported,
            _ if is_repeated && !(is_typed && *standing == Alone) => Verdict::Quoted,
            (Embedded | AloneInCode, _) if is_wished => Verdict::Quoted,
            (Alone | AloneInCode, TextCalls::AskedFor) => Verdict::Run,
            _ if is_wished => Verdict::PerhapsExample,
            (Embedded | Broken, _) | (_, TextCalls::Never) => Verdict::Doubtful,
            (AfterRemark | BeforeRamble, TextCalls::OnlyAlone) => Verdict::Doubtful,
            (Alone | AloneInCode | AfterRemark | BeforeRamble, _) => Verdict::Run,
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
        ] {
            assert!(!ASKS_TO_SEE.is_match(words), "{words}");
        }
    }
}
