//! The user's own messages, which stay word for word beside a summary.
//!
//! Nothing can tell whether a summary is a faithful one, or one at all. A rule that the user gave must not depend
//! on that.

use std::collections::HashSet;

use super::estimate::text_tokens;
use crate::protocol::{Message, Part, Role};
use crate::text::{count, quoted};

/// What stays of the user's messages.
pub struct OwnWords {
    /// For the model. It is empty if there is nothing to say.
    pub text: String,
    pub left_out: usize,
}

/// What the user typed in `messages`, in at most about `tokens`.
///
/// Where not all fit, the first message stays, since it sets the task. Then the shorter ones do, since a rule is
/// short and a pasted text is long.
pub fn word_for_word<'m>(messages: impl Iterator<Item = &'m Message>, tokens: usize) -> OwnWords {
    let typed: Vec<&str> = messages.filter_map(typed_text).collect();
    // Of a message that was sent twice, the later place is the one that counts.
    let mut seen = HashSet::new();
    let mut by_size: Vec<usize> = (0..typed.len())
        .rev()
        .filter(|position| seen.insert(typed[*position]))
        .collect();
    by_size.sort_by_key(|position| (typed[*position] != typed[0], typed[*position].len()));

    let mut room = tokens;
    let fits = |position: &&usize| {
        let left = room.checked_sub(text_tokens(typed[**position]) + 1);
        room = left.unwrap_or(room);
        left.is_some()
    };
    let mut kept: Vec<usize> = by_size.iter().filter(fits).copied().collect();
    kept.sort_unstable();
    let left_out = by_size.len() - kept.len();
    let mut about = "The user's own earlier messages, word for word".to_owned();
    if left_out > 0 {
        about += &format!(", without {}", count(left_out, "longer one"));
    }
    let kept: Vec<&str> = kept.into_iter().map(|position| typed[position]).collect();
    let text = match kept[..] {
        [] => String::new(),
        _ => quoted(&about, "messages", &kept.join("\n\n")),
    };
    OwnWords { text, left_out }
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
        let kept = word_for_word(messages.iter(), 20).text;
        assert!(kept.contains("without 1 longer one"), "{kept}");
        assert!(kept.ends_with("\nNever touch payroll.\n\nGo on.\n</messages>"));
    }
}
