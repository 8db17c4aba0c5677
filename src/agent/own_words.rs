//! The user's own messages, which stay word for word beside a summary.
//!
//! Nothing can tell whether a summary is a faithful one, or one at all. A rule that the user gave must not depend
//! on that.

use std::collections::HashSet;

use super::estimate::text_tokens;
use crate::message::{Message, Part, Role};
use crate::text::{count, quoted};

/// What the user typed in `messages`, in at most about `tokens`. It is empty if there is nothing to say.
///
/// Where not all fit, the longest are left out, since a rule is short and a pasted text is long.
pub fn word_for_word<'m>(messages: impl Iterator<Item = &'m Message>, tokens: usize) -> String {
    let typed: Vec<&str> = messages.filter_map(typed_text).collect();
    // Of a message that was sent twice, the later place is the one that counts.
    let mut seen = HashSet::new();
    let mut by_size: Vec<usize> = (0..typed.len())
        .rev()
        .filter(|position| seen.insert(typed[*position]))
        .collect();
    by_size.sort_by_key(|position| typed[*position].len());

    let mut used = 0;
    let fitting = by_size.iter().take_while(|position| {
        used += text_tokens(typed[**position]) + 1;
        used <= tokens
    });
    let mut kept: Vec<usize> = fitting.copied().collect();
    if kept.is_empty() {
        return String::new();
    }
    kept.sort_unstable();
    let mut about = "The user's own earlier messages, word for word".to_owned();
    if kept.len() < by_size.len() {
        let left_out = count(by_size.len() - kept.len(), "longer one");
        about += &format!(", without {left_out}");
    }
    let kept: Vec<&str> = kept.into_iter().map(|position| typed[position]).collect();
    quoted(&about, "messages", &kept.join("\n\n"))
}

/// Attachments are the parts after the first.
fn typed_text(message: &Message) -> Option<&str> {
    match (message.role, message.parts.first()?) {
        (Role::User, Part::Text(text)) => Some(text),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_messages_give_way_and_the_rest_keep_their_order() {
        let long = "word ".repeat(100);
        let messages = ["Go on.", "Never touch payroll.", &long, "Go on."]
            .map(|text| Message::from_text(Role::User, text));
        let kept = word_for_word(messages.iter(), 20);
        assert!(kept.contains("without 1 longer one"), "{kept}");
        assert!(kept.ends_with("\nNever touch payroll.\n\nGo on.\n</messages>"));
    }
}
