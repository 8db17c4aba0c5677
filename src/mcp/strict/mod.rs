//! Judging a server's frames as the official clients do. Only the commands for an author ask for that.
//!
//! The [`shapes`] say what those clients require. The second tier holds the two to the same verdicts.

mod shapes;

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::value::RawValue;

use crate::text::shorten;
pub use shapes::Era;
use shapes::{FieldShape, Presence, Shape};

/// One frame with more faults than this has shown enough.
const MOST_IN_FRAME: usize = 200;

/// Something in a frame for which a client refuses all of it.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("in {frame}, {place} {fault} The official {refuser:?} client refuses that.")]
pub struct Slip {
    frame: String,
    pub place: String,
    /// With its mend.
    fault: String,
    refuser: OfficialClient,
    /// The listed tool that it is in.
    pub tool: Option<String>,
}

impl Slip {
    pub fn is_in_list(&self) -> bool {
        self.frame.ends_with("/list")
    }
}

/// The one that is sure to refuse a slip. Often the other does too.
#[derive(Clone, Copy, Debug, PartialEq)]
enum OfficialClient {
    TypeScript,
    Python,
}

/// The slips in the reply to a request.
pub fn judge_reply(frame: &str, method: &str, era: Era) -> Vec<Slip> {
    let mut judge = Judge::of(format!("its reply to {method}"));
    let fields = fields_of(frame);
    // A result that asks for input, or starts a task, has a shape of its own.
    let result = fields.get("result").map(|result| fields_of(result.get()));
    let kind = result
        .as_ref()
        .and_then(|result| string_in(result.get("resultType")?));
    let body = match (result, kind.as_deref()) {
        (None, _) if fields.contains_key("error") => shapes::error(),
        (_, Some("input_required" | "task")) => shapes::any_result(),
        _ => shapes::result_of(method, era),
    };
    for name in fields
        .keys()
        .filter(|name| !["jsonrpc", "id", body.name].contains(&name.as_str()))
    {
        judge.note(
            name,
            "does not belong beside the rest. Leave it out.".into(),
            OfficialClient::TypeScript,
        );
    }
    judge.fields(&fields, &[shapes::version(), body], "");
    judge.slips
}

/// The slips in a request or a notification of the server's.
pub fn judge_message(frame: &str, method: &str) -> Vec<Slip> {
    let mut judge = Judge::of(format!("its {}", shorten(method, 100)));
    judge.fields(&fields_of(frame), &shapes::message(method), "");
    judge.slips
}

/// The slip of a message on stdio that takes several lines.
pub fn judge_layout(message: &str) -> Vec<Slip> {
    let mut judge = Judge::of("a message".into());
    if message.trim_end().contains('\n') {
        judge.note(
            "the JSON",
            "takes several lines. Write it on one.".into(),
            OfficialClient::TypeScript,
        );
    }
    judge.slips
}

/// The slip of a result that has no id.
pub fn answer_to_notification() -> Vec<Slip> {
    let mut judge = Judge::of("a reply".into());
    judge.note(
        "id",
        "is missing or null. Answer only what has an id, and never a notification.".into(),
        OfficialClient::TypeScript,
    );
    judge.slips
}

type RawFields<'a> = BTreeMap<String, &'a RawValue>;

/// Nothing is parsed further than its shape goes, since a result may be very large.
fn fields_of(json: &str) -> RawFields<'_> {
    serde_json::from_str(json).unwrap_or_default()
}

fn string_in(value: &RawValue) -> Option<String> {
    serde_json::from_str(value.get()).ok()
}

/// A long value is not cut, since a part of a secret could no longer be masked.
fn quoted(json: &str) -> &str {
    match json.as_bytes() {
        short if short.len() <= 60 => json,
        [b'"', b'd', b'a', b't', b'a', b':', ..] => "a data URL",
        [b'"', ..] => "a long string",
        [b'[', ..] => "an array",
        [b'{', ..] => "an object",
        _ => "a long number",
    }
}

struct Judge {
    frame: String,
    tool: Option<String>,
    slips: Vec<Slip>,
}

impl Judge {
    fn of(frame: String) -> Self {
        Self {
            frame,
            tool: None,
            slips: Vec::new(),
        }
    }

    fn note(&mut self, place: &str, fault: String, refuser: OfficialClient) {
        if self.slips.len() < MOST_IN_FRAME {
            let (frame, tool, place) = (
                self.frame.clone(),
                self.tool.clone(),
                shorten(place, 200).into(),
            );
            self.slips.push(Slip {
                frame,
                place,
                fault,
                refuser,
                tool,
            });
        }
    }

    fn fields(&mut self, found: &RawFields, wanted: &[FieldShape], parent: &str) {
        for field in wanted {
            let place = match parent {
                "" => field.name.into(),
                _ => format!("{parent}.{}", field.name),
            };
            match (found.get(field.name), field.presence) {
                (None, Presence::Optional) => {}
                (None, Presence::RequiredBy(client)) => self.note(
                    &place,
                    format!("is missing. Add it, as {}.", field.shape.describe()),
                    client,
                ),
                (Some(value), Presence::Optional) if value.get() == "null" => {
                    self.note(&place, "is null. Leave it out.".into(), field.judge)
                }
                (Some(value), _) => self.value(value, &field.shape, &place, field.judge),
            }
        }
    }

    fn value(&mut self, value: &RawValue, shape: &Shape, place: &str, client: OfficialClient) {
        let json = value.get();
        match shape {
            Shape::Whole if json.parse().is_ok_and(|number: f64| number.fract() != 0.0) => self
                .note(
                    place,
                    format!("is {json}. Make it a whole number."),
                    OfficialClient::Python,
                ),
            _ if !shape.admits(json) => {
                let fault = format!("is {}. Make it {}.", quoted(json), shape.describe());
                self.note(place, fault, client);
            }
            Shape::List(item) => {
                let items: Vec<&RawValue> = serde_json::from_str(json).unwrap_or_default();
                for (index, value) in items.into_iter().enumerate() {
                    if place == "result.tools" {
                        self.tool = fields_of(value.get())
                            .get("name")
                            .and_then(|name| string_in(name));
                    }
                    self.value(value, item, &format!("{place}[{index}]"), client);
                }
                self.tool.take_if(|_| place == "result.tools");
            }
            Shape::Map(item) => {
                for (name, value) in fields_of(json) {
                    self.value(value, item, &format!("{place}.{name}"), client);
                }
            }
            Shape::Fields(wanted) => self.fields(&fields_of(json), wanted, place),
            Shape::Chosen(choose) => {
                let found = fields_of(json);
                let kind = found.get("type").and_then(|kind| string_in(kind));
                let names = found.keys().map(String::as_str).collect_vec();
                self.fields(&found, &choose(kind.as_deref(), &names), place);
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn slips_in(result: Value, method: &str, era: Era) -> String {
        let frame = json!({"jsonrpc": "2.0", "id": 1, "result": result}).to_string();
        judge_reply(&frame, method, era).iter().join("\n")
    }

    #[test]
    fn a_slip_has_its_field_its_mend_and_who_refuses_it() {
        let tools =
            json!({"tools": [{"name": "a", "inputSchema": {"type": "object"}, "title": null}]});
        assert_eq!(
            slips_in(tools, "tools/list", Era::Legacy),
            "in its reply to tools/list, result.tools[0].title is null. Leave it out. The official TypeScript client refuses that."
        );
    }

    #[test]
    fn a_frame_is_judged_by_its_own_revision() {
        let result = json!({"content": [], "structuredContent": [1]});
        assert!(
            slips_in(result.clone(), "tools/call", Era::Legacy)
                .contains("structuredContent is [1]")
        );
        let modern = slips_in(result, "tools/call", Era::Modern);
        assert!(modern.contains("resultType is missing") && !modern.contains("structuredContent"));
        assert_eq!(
            slips_in(
                json!({"resultType": "input_required"}),
                "tools/call",
                Era::Modern
            ),
            ""
        );
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn any_text_is_sound_as_text_and_its_base64_as_an_image(text in ".{0,30}") {
            let data = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, &text);
            let blocks = |data| json!({"content": [{"type": "text", "text": text}, {"type": "image", "data": data, "mimeType": "a/b"}]});
            prop_assert_eq!(slips_in(blocks(data.clone()), "tools/call", Era::Legacy), "");
            let as_url = slips_in(blocks(format!("data:a/b;base64,{data}")), "tools/call", Era::Legacy);
            prop_assert!(as_url.contains("content[1].data"));
        }
    }
}
