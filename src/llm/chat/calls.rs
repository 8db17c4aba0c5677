//! Putting streamed tool calls together.
//!
//! By the specification, a call's first fragment has its `index`, `id` and `name`, and the rest have the
//! `index` and more of the arguments. Real servers leave out or repeat any of these, so each fragment is
//! first matched with the draft that it most likely belongs to, and [`CallDraft::relation_to`] then decides
//! whether it goes on with that call or starts another.

use serde_json::Value;

use crate::json::Lenient;
use crate::llm::wire::{RawCall, arguments_text};

/// The calls of one reply, as far as they have arrived.
#[derive(Default)]
pub struct CallDrafts(Vec<CallDraft>);

/// One call that may not be complete.
#[derive(Default)]
pub struct CallDraft {
    index: Option<u64>,
    pub call: RawCall,
    pub extra_content: Value,
}

/// What one chunk says about a call. Text that is absent is empty.
struct Fragment<'a> {
    index: Option<u64>,
    id: &'a str,
    name: &'a str,
    arguments: &'a str,
}

/// What a fragment is to a draft.
enum Relation {
    /// More of the same call.
    Continues,
    /// The same call's arguments from their start, after a placeholder or after having been sent once.
    Restates,
    Unrelated,
}

impl CallDrafts {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Takes one item of a delta's `tool_calls`.
    pub fn absorb(&mut self, item: &Value) {
        let fragment = Fragment {
            index: item["index"].as_u64(),
            id: item["id"].text(),
            name: item["function"]["name"].text(),
            arguments: &arguments_text(arguments_of(item)),
        };
        let draft = self.draft_for(&fragment);
        if draft.call.id.is_empty() {
            draft.call.id = fragment.id.into();
        }
        if draft.call.name != fragment.name {
            draft.call.name.push_str(fragment.name);
        }
        draft.call.arguments.push_str(fragment.arguments);
        if !item["extra_content"].is_null() {
            draft.extra_content = item["extra_content"].clone();
        }
    }

    /// The drafts that hold anything.
    pub fn finish(mut self) -> Vec<CallDraft> {
        self.0
            .retain(|draft| !draft.call.name.is_empty() || !draft.call.arguments.is_empty());
        self.0
    }

    /// The draft to add a fragment to, which may be a new one.
    fn draft_for(&mut self, fragment: &Fragment) -> &mut CallDraft {
        let at_index = |draft: &CallDraft| {
            fragment.index.is_none() || draft.index.is_none() || fragment.index == draft.index
        };
        let has_id = |draft: &CallDraft| !fragment.id.is_empty() && draft.call.id == fragment.id;
        let by_id = self.0.iter().rposition(|one| at_index(one) && has_id(one));
        let Some(likeliest) = by_id.or_else(|| self.0.iter().rposition(at_index)) else {
            return self.start(fragment);
        };
        match self.0[likeliest].relation_to(fragment) {
            Relation::Continues => &mut self.0[likeliest],
            Relation::Restates => {
                self.0[likeliest].call.arguments.clear();
                &mut self.0[likeliest]
            }
            Relation::Unrelated => self.start(fragment),
        }
    }

    fn start(&mut self, fragment: &Fragment) -> &mut CallDraft {
        self.0.push_mut(CallDraft {
            index: fragment.index,
            ..CallDraft::default()
        })
    }
}

impl CallDraft {
    fn relation_to(&self, fragment: &Fragment) -> Relation {
        let call = &self.call;
        let has_other_id = !fragment.id.is_empty() && !call.id.is_empty() && fragment.id != call.id;
        let names_again = !fragment.name.is_empty() && !call.name.is_empty();
        if names_again && (has_other_id || fragment.name != call.name) {
            let is_rest_of_name = fragment.id.is_empty()
                && fragment.index.is_some()
                && !call.id.is_empty()
                && call.arguments.is_empty();
            return if is_rest_of_name {
                Relation::Continues
            } else {
                Relation::Unrelated
            };
        }
        let may_start_again = fragment.arguments.trim_start().starts_with('{')
            && call.arguments.trim_end().ends_with('}');
        let Some(whole) = may_start_again.then(|| parse(&call.arguments)).flatten() else {
            return Relation::Continues;
        };
        let is_placeholder = call.arguments.trim() == "{}";
        // Taking a repeat for a second call would run the tool twice.
        let is_repeat = !has_other_id && parse(fragment.arguments) == Some(whole);
        if is_placeholder || is_repeat {
            Relation::Restates
        } else if names_again && call.id.is_empty() && fragment.index.is_none() {
            Relation::Unrelated
        } else {
            // It may be the rest of the arguments. Two objects in one call are refused later.
            Relation::Continues
        }
    }
}

/// Some servers pass on the key that the model wrote.
pub fn arguments_of(item: &Value) -> &Value {
    let function = &item["function"];
    function.get("arguments").unwrap_or(&function["parameters"])
}

fn parse(arguments: &str) -> Option<Value> {
    serde_json::from_str(arguments).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    type Fragment<'a> = (Option<u64>, &'a str, &'a str, &'a str);

    #[test]
    fn fragments_find_their_call() {
        let (x, y) = (r#"{"x":1}"#, r#"{"y":2}"#);
        let cases: &[(&str, &[Fragment], &[&str])] = &[
            (
                "interleaved",
                &[
                    (Some(0), "a", "f", "{\"x\""),
                    (Some(1), "b", "g", y),
                    (Some(0), "", "", ":1}"),
                ],
                &["f", x, "g", y],
            ),
            (
                "no index",
                &[
                    (None, "a", "f", "{\"x\""),
                    (None, "", "", ":1}"),
                    (None, "b", "f", y),
                ],
                &["f", x, "f", y],
            ),
            (
                "one index",
                &[(Some(0), "a", "f", ""), (Some(0), "b", "f", y)],
                &["f", "", "f", y],
            ),
            (
                "no index or id",
                &[(None, "", "f", x), (None, "", "f", y), (None, "", "g", "")],
                &["f", x, "f", y, "g", ""],
            ),
            (
                "one id",
                &[(Some(0), "a", "f", x), (Some(1), "a", "f", x)],
                &["f", x, "f", x],
            ),
            (
                "head repeated",
                &[
                    (Some(0), "a", "f", "{\"x\""),
                    (Some(0), "a", "f", ":1}"),
                    (Some(0), "a", "f", ""),
                ],
                &["f", x],
            ),
            (
                "fresh ids",
                &[(Some(0), "a", "f", "{\"x\""), (Some(0), "b", "", ":1}")],
                &["f", x],
            ),
            (
                "sent again",
                &[(Some(0), "a", "f", x), (Some(0), "a", "f", x)],
                &["f", x],
            ),
            (
                "pieces, then all",
                &[
                    (Some(0), "a", "f", "{\"x\": "),
                    (Some(0), "", "", "1}"),
                    (Some(0), "", "", x),
                ],
                &["f", x],
            ),
            (
                "placeholder",
                &[(Some(0), "a", "f", "{}"), (Some(0), "", "", x)],
                &["f", x],
            ),
            (
                "two objects",
                &[(Some(0), "a", "f", x), (Some(0), "", "", y)],
                &["f", r#"{"x":1}{"y":2}"#],
            ),
            (
                "name in pieces",
                &[(Some(0), "a", "f", ""), (Some(0), "", "g", x)],
                &["fg", x],
            ),
        ];
        for (case, fragments, expected) in cases {
            let mut drafts = CallDrafts::default();
            for (index, id, name, arguments) in *fragments {
                drafts.absorb(
                    &json!({"index": index, "id": id, "function": {"name": name, "arguments": arguments}}),
                );
            }
            let drafts = drafts.finish();
            let found: Vec<&str> = drafts
                .iter()
                .flat_map(|draft| [&*draft.call.name, &*draft.call.arguments])
                .collect();
            assert_eq!(found, *expected, "{case}");
        }
    }
}
