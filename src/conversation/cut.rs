//! The shorter form in which a model sees a long result. The whole stays in the history, for `read_result`.

use crate::protocol::{Message, Part, Role};
use crate::text::{byte_size, prefix};

/// The most of one result that the model sees at once.
pub const MAX_RESULT: usize = 48_000;
/// About the length of the note that ends a cut result.
const NOTE_BYTES: usize = 250;

/// A new result as the model sees it, if it has to be cut. Its images stay.
pub fn first_view(result: &Message) -> Option<Message> {
    (result.text_length() > MAX_RESULT).then(|| {
        let mut cut = shortened(result, MAX_RESULT);
        cut.parts.extend(result.images().cloned().map(Part::Image));
        cut
    })
}

/// Whether [`shortened`] would gain more than its note costs.
pub fn is_worth_shortening(message: &Message, max_bytes: usize) -> bool {
    let is_long = message.text_length() > max_bytes.saturating_add(NOTE_BYTES);
    message.role == Role::Tool && (is_long || message.images().next().is_some())
}

/// A result without its images, and with at most `max_bytes` of its text.
pub fn shortened(result: &Message, max_bytes: usize) -> Message {
    let id = result.call_id.as_deref().unwrap_or_default();
    let whole = result.text();
    if whole.len() <= max_bytes {
        let text = whole + "\n[Its images are no longer shown. Only a new call can show them.]";
        return Message::result(id, vec![Part::Text(text)], result.is_error);
    }
    let mut start = prefix(&whole, max_bytes);
    if let Some(line_end) = start.rfind('\n').filter(|end| *end > max_bytes / 2) {
        start = &start[..=line_end];
    }
    let text = format!(
        "{start}\n[Cut: the whole is {}. Call read_result with id \"{id}\" and offset {} to read on, or with find to search it.]",
        byte_size(whole.len()),
        start.len()
    );
    Message::result(id, vec![Part::Text(text)], result.is_error)
}
