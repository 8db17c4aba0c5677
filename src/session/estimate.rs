//! How many tokens a request has, without a tokeniser.
//!
//! A *guess* comes from the characters alone, and errs high. Once the endpoint has counted a request, later
//! guesses are *corrected* by the ratio of that count to its guess.

use std::sync::Arc;

use crate::protocol::{Message, Part, ToolSpec};

const IMAGE_TOKENS: usize = 1_500;
/// What a chat template adds around each of these.
const MESSAGE_OVERHEAD: usize = 5;
const CALL_OVERHEAD: usize = 15;
const TOOL_OVERHEAD: usize = 20;

/// Guesses the tokens of a text. Digits and punctuation make far more tokens than words do.
pub fn text_tokens(text: &str) -> usize {
    let eighths_of_a_token = |byte: u8| match byte {
        b'a'..=b'z' | b'A'..=b'Z' | b' ' => 2,
        0x80.. => 3,
        b'0'..=b'9' => 8,
        _ => 5,
    };
    text.bytes().map(eighths_of_a_token).sum::<usize>() / 8
}

pub fn part_tokens(part: &Part) -> usize {
    match part {
        Part::Text(text) => text_tokens(text),
        Part::Image(_) => IMAGE_TOKENS,
        // They are counted with the other tools.
        Part::Tools(_) => 0,
        Part::Call(call) => CALL_OVERHEAD + text_tokens(&call.arguments.to_string()),
    }
}

pub fn message_tokens(message: &Message) -> usize {
    MESSAGE_OVERHEAD + message.parts.iter().map(part_tokens).sum::<usize>()
}

pub fn tool_tokens(tool: &ToolSpec) -> usize {
    TOOL_OVERHEAD + text_tokens(&tool.description) + text_tokens(&tool.schema.to_string())
}

/// The estimates for one conversation. It keeps each guess, so that a round costs only what is new in it.
#[derive(Default)]
pub struct TokenEstimate {
    messages: Vec<(Arc<Message>, usize)>,
    tools: (Arc<[ToolSpec]>, usize),
    calibration: Option<Calibration>,
}

/// A request whose guess and whose real count are both known.
struct Calibration {
    /// The label of the model that counted it. Another model has another tokeniser.
    model: String,
    guessed: usize,
    counted: usize,
}

impl TokenEstimate {
    pub fn guess(
        &mut self,
        system: &str,
        tools: &Arc<[ToolSpec]>,
        messages: &[Arc<Message>],
    ) -> usize {
        if !Arc::ptr_eq(&self.tools.0, tools) {
            self.tools = (tools.clone(), tools.iter().map(tool_tokens).sum());
        }
        let pairs = self.messages.iter().zip(messages);
        let known = pairs
            .take_while(|((known, _), now)| Arc::ptr_eq(known, now))
            .count();
        self.messages.truncate(known);
        for message in &messages[known..] {
            let tokens = message_tokens(message);
            self.messages.push((message.clone(), tokens));
        }
        let of_messages: usize = self.messages.iter().map(|(_, tokens)| tokens).sum();
        text_tokens(system) + self.tools.1 + of_messages
    }

    /// Only as much of a guess is corrected as the calibration covers. The rest may be of another kind.
    pub fn correct(&self, guess: usize, model: &str) -> usize {
        let calibration = self.calibration.as_ref();
        let Some(known) = calibration.filter(|known| known.model == model) else {
            return guess;
        };
        let covered = guess.min(known.guessed);
        let corrected = covered as u128 * known.counted as u128 / known.guessed.max(1) as u128;
        corrected as usize + (guess - covered)
    }

    /// A count far below the guess is not believed: Ollama counts what is left after it has dropped messages.
    pub fn calibrate(&mut self, guessed: usize, counted: usize, model: &str) {
        let least_believable = guessed * 2 / 3;
        let counted = counted.min(u32::MAX as usize).max(least_believable);
        self.calibration = Some(Calibration {
            model: model.into(),
            guessed,
            counted,
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Role;

    #[test]
    fn a_message_that_has_changed_is_guessed_again() {
        let message = |words| Arc::new(Message::from_text(Role::User, "word ".repeat(words)));
        let mut estimate = TokenEstimate::default();
        let first = message(4);
        assert_eq!(
            estimate.guess("", &Arc::default(), &[first.clone(), message(400)]),
            10 + 505
        );
        assert_eq!(
            estimate.guess("", &Arc::default(), &[first, message(4)]),
            10 + 10
        );
    }

    #[test]
    fn a_count_corrects_only_what_it_covered_and_only_for_its_model() {
        let mut estimate = TokenEstimate::default();
        estimate.calibrate(100, 200, "a");
        assert_eq!(
            [
                estimate.correct(50, "a"),
                estimate.correct(150, "a"),
                estimate.correct(150, "b")
            ],
            [100, 250, 150]
        );
    }

    #[test]
    fn a_count_far_below_the_guess_is_not_believed() {
        let mut estimate = TokenEstimate::default();
        estimate.calibrate(900, 10, "a");
        assert_eq!(estimate.correct(900, "a"), 600);
    }
}
