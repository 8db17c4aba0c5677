//! Whether words that were typed at an approval mean yes.
//!
//! Words that are not one of the answers are the reason for a no. So all that could be a yes is told apart here, and
//! only the plainest of it runs a call.

/// Each means yes by itself.
const YES: &str = "y yes yeah yep yup ok okay sure fine go run proceed approve approved allow lgtm alright confirm";
/// Each may stand beside a yes, and leave it one.
const BESIDE_YES: &str = "please pls thanks thank you do it ahead for on";
/// Each is often part of a yes.
const HINTS: &str = "absolutely accept agree agreed all always apply aye carry certainly continue cool correct course \
    definitely do excellent execute good granted great guess happy indeed just may mind nice objection perfect problem \
    right safe send sense ship suppose true want wanted why wish works worries yea da ja oui si sim sí да はい 好 是";
const NO: &str = "n no nope nah not don't dont never stop";
/// After a no, each makes it a yes again.
const TURNS_NO: &str = "ask asking bad care complaints doubt harm hesitate issue issues mind objection objections prob \
    problem problems worries worry";
/// Each marks a few words as a reason.
const OBJECTIONS: &str =
    "cancel different instead keep later leave not other rather skip too use wait wrong";
/// An answer of no more words is as likely to be a turn of phrase as a reason.
const FEW_WORDS: usize = 4;

#[derive(Debug, PartialEq)]
pub enum Meaning {
    Yes,
    No,
    Unclear,
}

pub fn meaning_of(typed: &str) -> Meaning {
    let typed = typed.to_lowercase().replace('’', "'");
    let words = words_of(&typed);
    let has = |list: &str| words.iter().any(|word| is_in(list, word));
    let is_near_yes = |word: &&str| {
        let is_slip = |yes: &&str| word.len() > 2 && strsim::damerau_levenshtein(word, yes) == 1;
        ["yes", "okay", "sure", "always"].iter().any(is_slip) || word.starts_with("yess")
    };
    let starts_with_no =
        words.first().is_some_and(|first| is_in(NO, first)) || words.starts_with(&["do", "not"]);
    let ends_in_yes = typed
        .rsplit_once(',')
        .is_some_and(|(_, end)| is_plain_yes(end.trim()));
    match words.len() {
        _ if is_plain_yes(&typed) => Meaning::Yes,
        _ if starts_with_no && (has(TURNS_NO) || ends_in_yes) => Meaning::Unclear,
        _ if starts_with_no => Meaning::No,
        _ if has(YES) || has(HINTS) || words.iter().any(is_near_yes) => Meaning::Unclear,
        ..=FEW_WORDS if !has(OBJECTIONS) => Meaning::Unclear,
        _ => Meaning::No,
    }
}

/// Any other sign could make it a command, a question or a no.
fn is_plain_yes(text: &str) -> bool {
    let is_prose = text.starts_with(char::is_alphabetic)
        && text
            .chars()
            .all(|c| c.is_alphabetic() || " ,.!".contains(c));
    let words = words_of(text);
    let says_yes = words.iter().any(|word| is_in(YES, word)) || text.contains("do it");
    is_prose
        && says_yes
        && words
            .iter()
            .all(|word| is_in(YES, word) || is_in(BESIDE_YES, word))
}

fn words_of(text: &str) -> Vec<&str> {
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '\'');
    words.filter(|word| !word.is_empty()).collect()
}

fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_yes_runs_and_nothing_like_one_declines() {
        for (meaning, answers) in [
            (
                Meaning::Yes,
                "yes please|OK!|go ahead|Sure, do it. Thanks|go for it|y.|do it",
            ),
            (
                Meaning::Unclear,
                "yes but only that file|yse|yse please|no problem|why not|👍|sounds good|ok?|tak|run the tests first|I don't mind|\
                 /allow|!go run|./run|ok ❌|ok？|do|no issues, go ahead|not bad, run it|no prob|try it|make it so|you may|\
                 as you wish|that is what I want|don't ask again",
            ),
            (
                Meaning::No,
                "no thanks|No, run the tests first|don't do it|do not|archive it instead|keep them|nope|that file belongs to the backup job",
            ),
        ] {
            for answer in answers.split('|') {
                assert_eq!(meaning_of(answer), meaning, "{answer}");
            }
        }
    }
}
