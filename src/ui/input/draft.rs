//! The line that the user types while a turn runs.
//!
//! The line editor cannot share the screen with a reply that is streaming in. So this takes the raw keys, and
//! knows the few that are needed to put a line right. What is left unsent goes to the editor afterwards.

use std::sync::LazyLock;

use regex::Regex;

use crate::text::pattern;

/// One key: an escape sequence, a line ending, or a character.
static KEY: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)\x1b(?:\[[0-?]*[@-~]|O.|.)?|\r\n|."));

/// The text so far, in two parts with the cursor between them.
#[derive(Default)]
pub struct Draft {
    pub before: String,
    pub after: String,
}

/// What a key asks for, besides a change of the text.
#[derive(Debug, PartialEq)]
pub enum Action {
    Submit(String),
    Cancel,
}

impl Draft {
    /// Takes keys that came together. An Enter with more after it is part of a paste.
    pub fn feed(&mut self, keys: &str) -> Option<Action> {
        for key in KEY.find_iter(keys) {
            let is_last = key.end() == keys.len();
            match key.as_str() {
                "\r" | "\n" | "\r\n" if is_last => return Some(Action::Submit(self.take())),
                "\x1b" | "\x1b\x1b" => return Some(Action::Cancel),
                key => self.edit(key),
            }
        }
        None
    }

    fn edit(&mut self, key: &str) {
        match key {
            "\r" | "\n" | "\r\n" | "\x1b\r" => self.before.push('\n'),
            "\x7f" | "\x08" => drop(self.before.pop()),
            "\x1b[3~" | "\x04" => drop(self.pop_after()),
            "\x1b[D" | "\x1bOD" | "\x02" if let Some(c) = self.before.pop() => {
                self.after.insert(0, c)
            }
            "\x1b[C" | "\x1bOC" | "\x06" if let Some(c) = self.pop_after() => self.before.push(c),
            "\x1b[H" | "\x1bOH" | "\x1b[1~" | "\x01" => self.after = self.take(),
            "\x1b[F" | "\x1bOF" | "\x1b[4~" | "\x05" => self.before = self.take(),
            "\x15" => self.before.clear(),
            "\x0b" => self.after.clear(),
            "\x17" | "\x1b\x7f" => {
                let words = self.before.trim_end();
                let kept = words.trim_end_matches(|c: char| !c.is_whitespace());
                self.before.truncate(kept.len());
            }
            _ if key == "\t" || !key.starts_with(char::is_control) => self.before.push_str(key),
            _ => {}
        }
    }

    fn pop_after(&mut self) -> Option<char> {
        (!self.after.is_empty()).then(|| self.after.remove(0))
    }

    pub fn is_empty(&self) -> bool {
        self.before.is_empty() && self.after.is_empty()
    }

    /// Returns the whole text, and leaves none.
    pub fn take(&mut self) -> String {
        let Self { before, after } = std::mem::take(self);
        before + &after
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_line_can_be_put_right() {
        let keys = "use miles\x17metrs\x1b[De\x01só\x7fo \x1b[A\r";
        assert_eq!(
            Draft::default().feed(keys),
            Some(Action::Submit("so use metres".into()))
        );
    }

    #[test]
    fn a_paste_is_one_message() {
        let mut draft = Draft::default();
        assert_eq!(draft.feed("one\r\ntwo\rthree"), None);
        assert_eq!(
            draft.feed("\r"),
            Some(Action::Submit("one\ntwo\nthree".into()))
        );
    }

    #[test]
    fn escape_cancels_and_keeps_the_text() {
        let mut draft = Draft::default();
        assert_eq!(draft.feed("keep\x1b"), Some(Action::Cancel));
        assert_eq!(draft.take(), "keep");
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn no_key_puts_a_control_in_the_text(keys in "[\x00-\x1f\x7f\\[O0-9~A-Hé]{0,30}") {
            let mut draft = Draft::default();
            draft.feed(&keys);
            prop_assert!(!draft.take().contains(|c: char| c.is_control() && c != '\n' && c != '\t'));
        }
    }
}
