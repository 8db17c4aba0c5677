//! Whether words that were typed at an approval mean yes.
//!
//! Words that are not one of the answers are the reason for a no. So all that could be a yes is told apart here, and
//! only the plainest of it runs a call.

/// Each means yes by itself.
const YES: [&str; 19] = [
    "y", "yes", "yeah", "yep", "yup", "ok", "okay", "sure", "fine", "go", "do", "run", "proceed",
    "approve", "approved", "allow", "lgtm", "alright", "confirm",
];
/// Each may stand beside a yes, and leave it one.
const BESIDE_YES: [&str; 9] = [
    "please", "pls", "thanks", "thank", "you", "it", "ahead", "for", "on",
];
/// Each is often part of a yes.
const HINTS: [&str; 46] = [
    "absolutely",
    "accept",
    "agree",
    "agreed",
    "all",
    "always",
    "aye",
    "carry",
    "certainly",
    "continue",
    "cool",
    "correct",
    "course",
    "da",
    "definitely",
    "excellent",
    "good",
    "granted",
    "great",
    "happy",
    "indeed",
    "ja",
    "just",
    "kk",
    "mind",
    "nice",
    "objection",
    "oui",
    "perfect",
    "problem",
    "right",
    "safe",
    "send",
    "ship",
    "si",
    "sim",
    "sí",
    "true",
    "why",
    "works",
    "worries",
    "yea",
    "да",
    "はい",
    "好",
    "是",
];
const NO: [&str; 9] = [
    "n", "no", "nope", "nah", "not", "don't", "dont", "never", "stop",
];
/// After a no, each makes it a yes again.
const TURNS_NO: [&str; 4] = ["problem", "worries", "objection", "mind"];

#[derive(Debug, PartialEq)]
pub enum Meaning {
    Yes,
    No,
    Unclear,
}

pub fn meaning_of(typed: &str) -> Meaning {
    let typed = typed.to_lowercase().replace('’', "'");
    let words = typed.split(|c: char| !c.is_alphanumeric() && c != '\'');
    let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
    let has = |list: &[&str]| words.iter().any(|word| list.contains(word));
    let is_plain = |word: &&str| YES.contains(word) || BESIDE_YES.contains(word);
    let is_near_yes = |word: &&str| {
        let is_slip = |yes: &&str| word.len() > 2 && strsim::damerau_levenshtein(word, yes) == 1;
        ["yes", "okay", "sure", "always"].iter().any(is_slip) || word.starts_with("yess")
    };
    let starts_with_no =
        words.first().is_some_and(|first| NO.contains(first)) || words.starts_with(&["do", "not"]);
    match words.len() {
        _ if has(&YES) && words.iter().all(is_plain) && !typed.contains('?') => Meaning::Yes,
        _ if starts_with_no && !has(&TURNS_NO) => Meaning::No,
        // One word is more often a slip, or a yes in another language, than a reason.
        0 | 1 => Meaning::Unclear,
        _ if has(&YES)
            || has(&HINTS)
            || words.iter().any(is_near_yes)
            || words.iter().all(is_plain) =>
        {
            Meaning::Unclear
        }
        _ => Meaning::No,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_yes_runs_and_nothing_like_one_declines() {
        for (meaning, answers) in [
            (
                Meaning::Yes,
                "yes please|OK!|go ahead|Sure, do it. Thanks|go for it|y.",
            ),
            (
                Meaning::Unclear,
                "yes but only that file|yse|yse please|no problem|why not|👍|sounds good|ok?|tak|run the tests first|I don't mind",
            ),
            (
                Meaning::No,
                "no thanks|No, run the tests first|don't do it|do not|archive it instead|keep them|nope",
            ),
        ] {
            for answer in answers.split('|') {
                assert_eq!(meaning_of(answer), meaning, "{answer}");
            }
        }
    }
}
