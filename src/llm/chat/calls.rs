//! Putting streamed tool calls together, when `index`, `id` and `name` may each be missing or repeated.

use serde::de::IgnoredAny;
use serde_json::Value;

use crate::llm::wire::{RawCall, arguments_text};
use crate::text::Lenient;

#[derive(Default)]
pub struct Draft {
    index: Option<u64>,
    pub call: RawCall,
    pub extra_content: Value,
}

impl Draft {
    fn is_whole(&self) -> bool {
        let arguments = self.call.arguments.trim_end();
        arguments.ends_with('}') && serde_json::from_str::<IgnoredAny>(arguments).is_ok()
    }
}

pub fn absorb(drafts: &mut Vec<Draft>, fragment: &Value) {
    let (index, id) = (fragment["index"].as_u64(), fragment["id"].text());
    let (name, arguments) =
        (fragment["function"]["name"].text(), arguments_text(&fragment["function"]["arguments"]));
    let at_index = |draft: &Draft| index.is_none() || draft.index.is_none() || draft.index == index;
    let same_id = drafts.iter().rposition(|draft| !id.is_empty() && draft.call.id == id && at_index(draft));
    let candidate = same_id.or_else(|| drafts.iter().rposition(at_index));

    let mut inherited_name = String::new();
    let continued = candidate.filter(|&at| {
        let draft = &drafts[at];
        let RawCall { id: its_id, name: its_name, arguments: its_arguments } = &draft.call;
        let is_named_anew = !name.is_empty() && !its_name.is_empty();
        if is_named_anew && ((same_id.is_none() && !id.is_empty() && !its_id.is_empty()) || name != its_name)
        {
            // Only a name that arrives in pieces, before any arguments, continues the call.
            return id.is_empty() && index.is_some() && !its_id.is_empty() && its_arguments.is_empty();
        }
        let starts_again = arguments.trim_start().starts_with('{') && draft.is_whole();
        let is_resent = same_id.is_some() && *its_arguments == arguments;
        if starts_again && !is_resent && its_arguments.trim() != "{}" {
            inherited_name.clone_from(its_name);
            return false;
        }
        true
    });

    let at = continued.unwrap_or_else(|| {
        drafts.push(Draft {
            index,
            call: RawCall { name: inherited_name, ..RawCall::default() },
            ..Draft::default()
        });
        drafts.len() - 1
    });
    let draft = &mut drafts[at];
    if draft.call.id.is_empty() {
        draft.call.id = id.into();
    }
    if draft.call.name != name {
        draft.call.name.push_str(name);
    }
    // Whole arguments that are followed by more were a placeholder, or are being sent again.
    if arguments.trim_start().starts_with('{') && draft.is_whole() {
        draft.call.arguments.clear();
    }
    draft.call.arguments.push_str(&arguments);
    if !fragment["extra_content"].is_null() {
        draft.extra_content = fragment["extra_content"].clone();
    }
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
                &[(Some(0), "a", "f", "{\"x\""), (Some(1), "b", "g", y), (Some(0), "", "", ":1}")],
                &["f", x, "g", y],
            ),
            (
                "no index",
                &[(None, "a", "f", "{\"x\""), (None, "", "", ":1}"), (None, "b", "f", y)],
                &["f", x, "f", y],
            ),
            ("one index", &[(Some(0), "a", "f", ""), (Some(0), "b", "f", y)], &["f", "", "f", y]),
            (
                "no index or id",
                &[(None, "", "f", x), (None, "", "f", y), (None, "", "g", "")],
                &["f", x, "f", y, "g", ""],
            ),
            ("one id", &[(Some(0), "a", "f", x), (Some(1), "a", "f", x)], &["f", x, "f", x]),
            (
                "head repeated",
                &[(Some(0), "a", "f", "{\"x\""), (Some(0), "a", "f", ":1}"), (Some(0), "a", "f", "")],
                &["f", x],
            ),
            ("fresh ids", &[(Some(0), "a", "f", "{\"x\""), (Some(0), "b", "", ":1}")], &["f", x]),
            ("sent again", &[(Some(0), "a", "f", x), (Some(0), "a", "f", x)], &["f", x]),
            ("placeholder", &[(Some(0), "a", "f", "{}"), (Some(0), "", "", x)], &["f", x]),
            ("name in pieces", &[(Some(0), "a", "f", ""), (Some(0), "", "g", x)], &["fg", x]),
        ];
        for (case, fragments, expected) in cases {
            let mut drafts = Vec::new();
            for (index, id, name, arguments) in *fragments {
                absorb(
                    &mut drafts,
                    &json!({"index": index, "id": id, "function": {"name": name, "arguments": arguments}}),
                );
            }
            let found: Vec<&str> =
                drafts.iter().flat_map(|draft| [&*draft.call.name, &*draft.call.arguments]).collect();
            assert_eq!(found, *expected, "{case}");
        }
    }
}
