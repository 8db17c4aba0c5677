//! What the official clients require of each frame.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::OfficialClient::{self, Python, TypeScript};
use crate::text::pattern;
use Shape::{Base64, Flag, Number, OneOf, Share, Text, Time, Whole};

/// The revisions whose frames have one shape.
#[derive(Clone, Copy, PartialEq)]
pub enum Era {
    /// Those that start with `initialize`.
    Legacy,
    Modern,
}

/// What a JSON value has to be.
pub(super) enum Shape {
    Text,
    Flag,
    Number,
    Whole,
    /// From 0 to 1.
    Share,
    Base64,
    Time,
    OneOf(&'static [&'static str]),
    List(Box<Shape>),
    Map(Box<Shape>),
    Fields(Vec<FieldShape>),
    /// An object whose fields follow from its `type`, and from the names that it has.
    Chosen(fn(Option<&str>, &[&str]) -> Vec<FieldShape>),
}

pub(super) struct FieldShape {
    pub name: &'static str,
    pub shape: Shape,
    pub presence: Presence,
    /// Who refuses a wrong value.
    pub judge: OfficialClient,
}

#[derive(Clone, Copy)]
pub(super) enum Presence {
    Optional,
    RequiredBy(OfficialClient),
}

impl Shape {
    /// Whether `json` is of this kind, whatever is inside it.
    pub fn admits(&self, json: &str) -> bool {
        static TIME: LazyLock<Regex> = LazyLock::new(|| {
            pattern(r"^\d{4}-\d\d-\d\dT\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)$")
        });
        let text = || serde_json::from_str::<String>(json).ok();
        match self {
            Text => json.starts_with('"'),
            Flag => json == "true" || json == "false",
            Number | Whole => json.parse::<f64>().is_ok(),
            Share => json
                .parse()
                .is_ok_and(|number: f64| (0.0..=1.0).contains(&number)),
            Base64 => text().is_some_and(is_base64),
            Time => text().is_some_and(|text| TIME.is_match(&text)),
            OneOf(words) => text().is_some_and(|text| words.contains(&&*text)),
            Self::List(_) => json.starts_with('['),
            Self::Map(_) | Self::Fields(_) | Self::Chosen(_) => json.starts_with('{'),
        }
    }

    pub fn describe(&self) -> String {
        match self {
            Text => "a string".into(),
            Flag => "true or false, with no quotes".into(),
            Number => "a number".into(),
            Whole => "a whole number".into(),
            Share => "a number from 0 to 1".into(),
            Base64 => "standard base64, with no \"data:\" before it".into(),
            Time => "a time with its zone, such as \"2026-01-02T03:04:05Z\"".into(),
            OneOf(words) => words.iter().map(|word| format!("{word:?}")).join(" or "),
            Self::List(_) => "an array".into(),
            Self::Map(_) | Self::Fields(_) | Self::Chosen(_) => "an object".into(),
        }
    }
}

/// As JavaScript's `atob` has it, which takes white space and needs no padding.
fn is_base64(mut text: String) -> bool {
    text.retain(|c| !c.is_ascii_whitespace());
    let digits = text.trim_end_matches('=');
    let padding = text.len() - digits.len();
    let is_padded_well = padding == 0 || (padding <= 2 && text.len().is_multiple_of(4));
    let is_digit = |byte: u8| byte.is_ascii_alphanumeric() || b"+/".contains(&byte);
    is_padded_well && digits.len() % 4 != 1 && digits.bytes().all(is_digit)
}

impl FieldShape {
    fn judged_by(self, judge: OfficialClient) -> Self {
        Self { judge, ..self }
    }
}

fn may(name: &'static str, shape: Shape) -> FieldShape {
    FieldShape {
        name,
        shape,
        presence: Presence::Optional,
        judge: TypeScript,
    }
}

fn must(name: &'static str, shape: Shape) -> FieldShape {
    FieldShape {
        presence: Presence::RequiredBy(TypeScript),
        ..may(name, shape)
    }
}

fn list(item: Shape) -> Shape {
    Shape::List(item.into())
}

fn object(fields: impl IntoIterator<Item = FieldShape>) -> Shape {
    Shape::Fields(fields.into_iter().collect())
}

fn meta() -> FieldShape {
    may("_meta", object([]))
}

pub(super) fn version() -> FieldShape {
    must("jsonrpc", OneOf(&["2.0"]))
}

pub(super) fn error() -> FieldShape {
    must(
        "error",
        object([must("code", Whole), must("message", Text)]),
    )
}

pub(super) fn any_result() -> FieldShape {
    must("result", object([]))
}

/// Of a request or a notification.
pub(super) fn message(method: &str) -> [FieldShape; 2] {
    const LEVELS: &[&str] = &[
        "debug",
        "info",
        "notice",
        "warning",
        "error",
        "critical",
        "alert",
        "emergency",
    ];
    let params = match method {
        "notifications/progress" => must(
            "params",
            object([
                must("progress", Number),
                may("total", Number),
                may("message", Text),
            ]),
        ),
        "notifications/message" => must(
            "params",
            object([must("level", OneOf(LEVELS)), may("logger", Text)]),
        ),
        _ => may("params", object([])),
    };
    [version(), params]
}

pub(super) fn result_of(method: &str, era: Era) -> FieldShape {
    let page = |name, item| vec![must(name, list(item)), may("nextCursor", Text)];
    let mut fields = match method {
        "initialize" => greeting([
            must("protocolVersion", Text),
            must("serverInfo", named([must("version", Text)])),
        ]),
        "server/discover" => greeting([must("supportedVersions", list(Text))]),
        "tools/list" => page("tools", tool(era)),
        "resources/list" => page("resources", named(resource())),
        "resources/templates/list" => page(
            "resourceTemplates",
            named([
                must("uriTemplate", Text),
                may("mimeType", Text),
                annotations(),
            ]),
        ),
        "prompts/list" => page("prompts", prompt()),
        "resources/read" => vec![must("contents", list(Shape::Chosen(contents)))],
        "tools/call" => tool_result(era),
        "prompts/get" => {
            let message = object([must("role", role()), must("content", Shape::Chosen(block))]);
            vec![may("description", Text), must("messages", list(message))]
        }
        _ => return any_result(),
    };
    fields.push(meta());
    if era == Era::Modern {
        fields.extend(modern_fields(method));
    }
    must("result", object(fields))
}

/// What kind of result it is, and for how long it holds.
fn modern_fields(method: &str) -> Vec<FieldShape> {
    let all = |field: fn(&'static str, Shape) -> FieldShape| {
        vec![
            field("resultType", Text),
            field("ttlMs", Number),
            field("cacheScope", OneOf(&["public", "private"])),
        ]
    };
    match method {
        "server/discover" => all(|name, shape| may(name, shape).judged_by(Python)),
        "tools/call" | "prompts/get" => vec![must("resultType", Text)],
        _ => all(must),
    }
}

fn greeting(own: impl IntoIterator<Item = FieldShape>) -> Vec<FieldShape> {
    let lists = ["tools", "resources", "prompts"].map(|name| {
        may(
            name,
            object([may("listChanged", Flag), may("subscribe", Flag)]),
        )
    });
    let others = ["experimental", "logging", "completions"].map(|name| may(name, object([])));
    let capabilities = must("capabilities", object(lists.into_iter().chain(others)));
    own.into_iter()
        .chain([capabilities, may("instructions", Text)])
        .collect()
}

/// A thing that has a name, with its `own` fields.
fn named(own: impl IntoIterator<Item = FieldShape>) -> Shape {
    object(naming().into_iter().chain(own))
}

fn naming() -> [FieldShape; 5] {
    let icon = object([
        must("src", Text),
        may("mimeType", Text),
        may("sizes", list(Text)),
        may("theme", OneOf(&["light", "dark"])),
    ]);
    [
        must("name", Text),
        may("title", Text),
        may("description", Text),
        may("icons", list(icon)),
        meta(),
    ]
}

fn tool(era: Era) -> Shape {
    let root = || must("type", OneOf(&["object"]));
    let legacy_schema = || {
        object([
            root(),
            may("properties", Shape::Map(object([]).into())),
            may("required", list(Text)),
        ])
    };
    let (input, output) = match era {
        Era::Legacy => (legacy_schema(), legacy_schema()),
        Era::Modern => (object([root()]), object([])),
    };
    let hints = [
        "readOnlyHint",
        "destructiveHint",
        "idempotentHint",
        "openWorldHint",
    ]
    .map(|name| may(name, Flag));
    let support = may("taskSupport", OneOf(&["forbidden", "optional", "required"]));
    named([
        must("inputSchema", input),
        may("outputSchema", output),
        may(
            "annotations",
            object(hints.into_iter().chain([may("title", Text)])),
        ),
        may("execution", object([support.judged_by(Python)])),
    ])
}

fn prompt() -> Shape {
    let argument = object([
        must("name", Text),
        may("description", Text),
        may("required", Flag),
    ]);
    named([may("arguments", list(argument))])
}

fn resource() -> [FieldShape; 4] {
    [
        must("uri", Text),
        may("mimeType", Text),
        may("size", Whole),
        annotations(),
    ]
}

fn tool_result(era: Era) -> Vec<FieldShape> {
    let content = FieldShape {
        presence: Presence::RequiredBy(Python),
        ..may("content", list(Shape::Chosen(block)))
    };
    let structured = (era == Era::Legacy).then(|| may("structuredContent", object([])));
    [content, may("isError", Flag)]
        .into_iter()
        .chain(structured)
        .collect()
}

fn role() -> Shape {
    OneOf(&["user", "assistant"])
}

fn annotations() -> FieldShape {
    may(
        "annotations",
        object([
            may("audience", list(role())),
            may("priority", Share),
            may("lastModified", Time),
        ]),
    )
}

fn block(kind: Option<&str>, _: &[&str]) -> Vec<FieldShape> {
    let own = match kind {
        Some("text") => vec![must("text", Text)],
        Some("image" | "audio") => vec![must("data", Base64), must("mimeType", Text)],
        Some("resource") => vec![must("resource", Shape::Chosen(contents))],
        Some("resource_link") => return naming().into_iter().chain(resource()).collect(),
        _ => vec![must(
            "type",
            OneOf(&["text", "image", "audio", "resource", "resource_link"]),
        )],
    };
    own.into_iter().chain([annotations(), meta()]).collect()
}

fn contents(_: Option<&str>, names: &[&str]) -> Vec<FieldShape> {
    let body = match names.contains(&"blob") && !names.contains(&"text") {
        true => must("blob", Base64),
        false => must("text", Text),
    };
    vec![must("uri", Text), may("mimeType", Text), meta(), body]
}
