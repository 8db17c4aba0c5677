//! Noticing that the model is going round in a circle.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::protocol::{Message, ToolCall};

/// After this many identical calls with identical results, the model is told.
pub const TELL_AFTER: usize = 3;
/// After this many, the turn ends.
pub const STOP_AFTER: usize = 8;

/// Counts, within one turn, how often each of the latest reply's calls has given the same result in a row.
#[derive(Default)]
pub struct Repeats(HashMap<String, Streak>);

#[derive(Default)]
struct Streak {
    tool: String,
    /// A hash of the result.
    result: Option<u64>,
    length: usize,
}

impl Repeats {
    /// Takes the calls of the next reply. One that is new breaks every streak, since it may change something.
    pub fn expect<'a>(&mut self, calls: impl Iterator<Item = &'a ToolCall>) {
        let keys: Vec<String> = calls.map(key).collect();
        if keys.iter().any(|key| !self.0.contains_key(key)) {
            self.0.clear();
        }
        self.0.retain(|key, _| keys.contains(key));
    }

    /// Takes a call's result, and returns how often in a row the call has now given it.
    pub fn count(&mut self, call: &ToolCall, result: &Message) -> usize {
        let mut hasher = DefaultHasher::new();
        result.parts.hash(&mut hasher);
        let result = Some(hasher.finish());
        let streak = self.0.entry(key(call)).or_default();
        if streak.result != result {
            *streak = Streak {
                tool: call.name.clone(),
                result,
                length: 0,
            };
        }
        streak.length += 1;
        streak.length
    }

    /// Whether a call has been repeated so often that it is not to run again.
    pub fn is_exhausted(&self, call: &ToolCall) -> bool {
        self.0
            .get(&key(call))
            .is_some_and(|streak| streak.length >= STOP_AFTER)
    }

    /// The tool that the model is stuck on, once every call that it still makes is such a repeat.
    pub fn stuck_on(&self) -> Option<&str> {
        let shortest = self.0.values().min_by_key(|streak| streak.length)?;
        (shortest.length >= STOP_AFTER).then_some(&shortest.tool)
    }
}

fn key(call: &ToolCall) -> String {
    let mut arguments = call.arguments.clone();
    arguments.sort_all_objects();
    format!("{} {arguments}", call.name)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn round(repeats: &mut Repeats, name: &str, result: &str) -> usize {
        let call = ToolCall {
            id: String::new(),
            name: name.into(),
            arguments: json!({}),
        };
        repeats.expect([&call].into_iter());
        repeats.count(&call, &Message::failure("", result))
    }

    #[test]
    fn another_result_or_another_call_starts_the_count_again() {
        let mut repeats = Repeats::default();
        let rounds = [
            ("poll", "busy"),
            ("poll", "busy"),
            ("poll", "50%"),
            ("wait", ""),
            ("poll", "50%"),
        ];
        assert_eq!(
            rounds.map(|(name, result)| round(&mut repeats, name, result)),
            [1, 2, 1, 1, 1]
        );
    }

    #[test]
    fn the_eighth_repeat_is_being_stuck() {
        let mut repeats = Repeats::default();
        for _ in 0..STOP_AFTER {
            assert_eq!(repeats.stuck_on(), None);
            round(&mut repeats, "poll", "busy");
        }
        assert_eq!(repeats.stuck_on(), Some("poll"));
    }
}
