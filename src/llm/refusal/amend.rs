//! From an endpoint's objection to the change of profile that meets it.
//!
//! Each rule looks for its own words in the error, and checks that the request had the fault that the
//! words describe. A rule that applies makes the profile stricter, so it cannot apply for ever.

use super::wording::Wording;
use super::{Error, Kind};
use crate::config::options::{Api, ToolCalls};
use crate::config::profile::{
    CallIds, CallStyle, Dialect, EmptyContent, Field, Profile, ReasoningReplay, RoleOrder,
    SystemPrompt, Thinking,
};
use crate::llm::encoder::Encoded;
use crate::llm::images::Suspects;
use crate::llm::wire::{Request, Target, ToolSpec};
use crate::message::Role;

const UNSUPPORTED: &[&str] = &[
    "unsupported",
    "not supported",
    "not support",
    "only supported",
    "roles are supported",
    "not permitted",
    "not allowed",
    "not enabled",
    "not available",
    "unknown",
    "unrecognized",
    "unrecognised",
    "unexpected",
    "extra",
    "extraneous",
    "additional properties",
    "deprecated",
    "must be verified",
    "is only allowed",
    "only be set",
    "only 1 is allowed",
    "does not match any of the expected",
];
const NO_TOOLS: &[&str] = &[
    "not support tools",
    "not support tool",
    "not support function",
    "support tool use",
    "tools param requires",
    "enable auto tool choice",
    "unsupported param tools",
    "tool calling is not",
    "tool use is not",
    "tools is not",
    "tools are not",
    "function calling is not",
];
const ABOUT_DEFINITIONS: &[&str] = &[
    "schema",
    "grammar",
    "function declarations",
    "function declaration",
    "function parameters",
];
const ABOUT_IMAGES: &[&str] = &[
    "image",
    "images",
    "multimodal",
    "multi modal",
    "vision",
    "mmproj",
];
const NO_IMAGES: &[&str] = &[
    "image input",
    "image inputs",
    "not support image",
    "not support images",
    "images are not",
    "multimodal",
    "multi modal",
    "vision",
    "mmproj",
    "only supported by certain models",
    "unknown variant",
];

/// A request that was refused, with all that the rules need to know about it.
pub struct RefusedRequest<'a> {
    pub error: &'a Error,
    pub request: Request<'a>,
    pub sent: &'a Encoded,
    pub target: &'a Target<'a>,
}

/// Changes the profile and says how, or returns `None`.
type Rule = fn(&RefusedRequest, &mut Profile) -> Option<String>;

/// The more specific the words of a rule are, the earlier it stands.
const RULES: &[Rule] = &[
    other_format,
    answer_schema,
    calls_without_tools,
    no_tools,
    system_prompt,
    role_order,
    call_ids,
    thought_signatures,
    reasoning,
    long_description,
    many_tools,
    reply_limit,
    tools_without_reasoning,
    thinking_budget,
    tool_definition,
    optional_field,
    empty_content,
    result_names,
];

impl RefusedRequest<'_> {
    /// Amends `profile`, and returns the change as the start of a sentence for the user.
    pub fn amend(&self, profile: &mut Profile, suspects: &mut Suspects) -> Option<String> {
        if !self.error.blames_request() {
            return None;
        }
        if matches!(self.error.kind, Kind::Overflow { .. }) {
            return room_for_reply(self, profile);
        }
        images(self, profile, suspects)
            .or_else(|| RULES.iter().find_map(|rule| rule(self, profile)))
    }

    fn wording(&self) -> &Wording {
        &self.error.wording
    }

    fn says(&self, phrases: &[&str]) -> bool {
        self.wording().has_any(phrases)
    }

    fn has_results(&self) -> bool {
        self.request
            .messages
            .iter()
            .any(|message| message.role == Role::Tool)
    }

    fn has_sent(&self, field: Field) -> bool {
        let is_inside = |holder| {
            let key = format!("\"{}\":", field.name());
            self.sent
                .body
                .pieces(holder)
                .iter()
                .any(|piece| piece.text().contains(&key))
        };
        match field {
            Field::Summary => is_inside("reasoning"),
            Field::Strict => self.target.profile.api == Api::Responses && is_inside("tools"),
            _ => self.sent.body.has(field.name()),
        }
    }

    /// The tool that the error points at, by its name or by its position.
    fn blamed_tool(&self) -> Option<&ToolSpec> {
        let sent = || ToolSpec::usable(self.request.tools, self.target.profile);
        let is_quoted = |tool: &&ToolSpec| {
            let quoted = |quote| format!("{quote}{}{quote}", tool.name);
            ['\'', '"', '`']
                .into_iter()
                .any(|quote| self.error.message.contains(&quoted(quote)))
        };
        let position = self
            .wording()
            .number_after(&["function declarations", "tools"]);
        sent().find(is_quoted).or_else(|| sent().nth(position?))
    }
}

/// Sets `slot` and returns `change`, unless it already has that value.
fn set<T: PartialEq>(slot: &mut T, value: T, change: &str) -> Option<String> {
    (*slot != value).then(|| {
        *slot = value;
        change.into()
    })
}

fn other_format(refusal: &RefusedRequest, profile: &mut Profile) -> Option<String> {
    let points_to_responses =
        refusal.says(&["v1 responses", "responses api", "responses endpoint"]);
    if !points_to_responses || profile.api != Api::Chat || refusal.target.is_api_named {
        return None;
    }
    set(
        &mut profile.api,
        Api::Responses,
        "Requests now use the Responses format",
    )
}

/// Endpoints take different subsets of JSON Schema. The answer is checked here in any case.
fn answer_schema(refusal: &RefusedRequest, profile: &mut Profile) -> Option<String> {
    let names_it = refusal.says(&["format", "schema", "grammar", "output config", "structured"]);
    refusal.target.answer_schema.filter(|_| names_it)?;
    set(
        &mut profile.takes_answer_schema,
        false,
        "The schema now goes only in the question",
    )
}

fn no_tools(refusal: &RefusedRequest, profile: &mut Profile) -> Option<String> {
    let refuses_field = refusal.says(&["tools", "tool choice"])
        && refusal.says(UNSUPPORTED)
        && !refusal.says(ABOUT_DEFINITIONS)
        && !refusal.says(&["reasoning effort", "strict"])
        && refusal.blamed_tool().is_none();
    let refuses_role = refusal.has_results()
        && refusal.says(&[
            "role tool",
            "tool role",
            "unknown variant tool",
            "only user and assistant roles",
        ])
        && !refusal.says(&["after role"])
        && refusal.says(UNSUPPORTED);
    let refuses_tools = refusal.sent.body.has("tools") && (refusal.says(NO_TOOLS) || refuses_field);
    let blames_streaming = refusal.says(&["streaming"]) && refusal.has_sent(Field::Stream);
    if !(refuses_tools || refuses_role)
        || blames_streaming
        || refusal.target.tuning.tool_calls == ToolCalls::Native
    {
        return None;
    }
    set(
        &mut profile.tool_calls,
        CallStyle::Text,
        crate::llm::text::NOW_IN_TEXT,
    )
}

/// Bedrock refuses earlier calls in a request that defines no tools.
fn calls_without_tools(refusal: &RefusedRequest, profile: &mut Profile) -> Option<String> {
    let is_about_tools = refusal.says(&["tool config", "tools", "tool use", "tool calls"]);
    if !is_about_tools || refusal.sent.body.has("tools") || !refusal.has_results() {
        return None;
    }
    let change = "Earlier calls are now sent as text while there are no tools";
    set(&mut profile.calls_without_tools, CallStyle::Text, change)
}

fn system_prompt(refusal: &RefusedRequest, profile: &mut Profile) -> Option<String> {
    let names_it = refusal.says(&[
        "developer instruction",
        "system role",
        "role system",
        "system message",
        "system messages",
        "system prompt",
        "support system",
        "only user and assistant roles",
    ]);
    if !names_it || !refusal.says(UNSUPPORTED) || refusal.request.system.is_empty() {
        return None;
    }
    move_system_prompt(profile)
}

fn move_system_prompt(profile: &mut Profile) -> Option<String> {
    let change = "The system prompt now goes in the first message";
    set(&mut profile.system, SystemPrompt::InFirstMessage, change)
}

fn role_order(refusal: &RefusedRequest, profile: &mut Profile) -> Option<String> {
    let after_tool = refusal.says(&[
        "user after role tool",
        "user after tool",
        "after a tool message",
    ]);
    if after_tool && profile.roles == RoleOrder::Any {
        let change = "A short reply now stands between a tool's result and your next message";
        return set(&mut profile.roles, RoleOrder::NoUserAfterTool, change);
    }
    let order = [
        "alternate",
        "alternating",
        "successive",
        "consecutive",
        "message order",
        "first message must",
    ];
    if !refusal.says(&order) {
        return None;
    }
    // Some templates count the system prompt and the results as turns that are out of place.
    set(
        &mut profile.roles,
        RoleOrder::Alternating,
        "Messages of one role in a row are now joined",
    )
    .or_else(|| move_system_prompt(profile))
}

fn call_ids(refusal: &RefusedRequest, profile: &mut Profile) -> Option<String> {
    let is_about_ids = refusal.says(&["call id", "call ids", "tool use id"])
        || (refusal.says(&["tool calls"]) && refusal.says(&["id"]));
    let is_about_form = refusal.says(&[
        "length",
        "long",
        "pattern",
        "alphanumeric",
        "characters",
        "format",
    ]);
    if !is_about_ids || !is_about_form || !refusal.has_results() {
        return None;
    }
    let needs_strictest =
        profile.call_ids != CallIds::AsGiven || refusal.says(&["length of 9", "length 9"]);
    let form = if needs_strictest {
        CallIds::NineCharacters
    } else {
        CallIds::Portable
    };
    set(
        &mut profile.call_ids,
        form,
        "The ids of calls are now sent in a stricter form",
    )
}

fn thought_signatures(refusal: &RefusedRequest, profile: &mut Profile) -> Option<String> {
    if !refusal.says(&["thought signature"]) || !refusal.says(&["missing"]) {
        return None;
    }
    let change = "Another model's calls now carry a placeholder for their signature";
    set(&mut profile.needs_thought_signatures, true, change)
}

fn reasoning(refusal: &RefusedRequest, profile: &mut Profile) -> Option<String> {
    let names_it = refusal.says(&["reasoning content", "reasoning details", "extra content"])
        || (refusal.says(&["reasoning"]) && refusal.says(&["messages", "assistant"]));
    if !names_it || profile.api != Api::Chat {
        return None;
    }
    if refusal.says(&["must be passed", "missing", "required"]) {
        let change = "Every earlier reply now goes back with reasoning";
        return set(&mut profile.reasoning, ReasoningReplay::Required, change);
    }
    set(
        &mut profile.reasoning,
        ReasoningReplay::Refused,
        "The model's reasoning is no longer sent back",
    )
}

fn long_description(refusal: &RefusedRequest, profile: &mut Profile) -> Option<String> {
    /// The cap where the error names none. It is the lowest that has been reported.
    const USUAL_CAP: usize = 1024;
    let is_too_long = refusal.says(&[
        "too long",
        "maximum length",
        "max length",
        "at most",
        "exceeds",
        "less than",
    ]);
    if !refusal.says(&["description", "descriptions"]) || !is_too_long {
        return None;
    }
    let longest = refusal
        .request
        .tools
        .iter()
        .map(|tool| tool.description.len())
        .max()?;
    let before_cap = [
        "maximum length",
        "maximum length of",
        "max length",
        "at most",
        "or equal to",
        "exceeds",
    ];
    let cap = refusal
        .wording()
        .number_after(&before_cap)
        .unwrap_or(USUAL_CAP);
    (cap < longest.min(profile.max_description)).then(|| {
        profile.max_description = cap;
        format!("Tools' descriptions are now cut to {cap} characters")
    })
}

fn many_tools(refusal: &RefusedRequest, profile: &mut Profile) -> Option<String> {
    let too_many = [
        "too many tools",
        "array too long",
        "number of items",
        "tools limit",
        "number of tools",
    ];
    if !refusal.says(&["tools"]) || !refusal.says(&too_many) {
        return None;
    }
    let sent = refusal.sent.body.pieces("tools").len();
    let named = refusal
        .wording()
        .numbers()
        .filter(|number| *number < sent)
        .max();
    let limit = Some(named.unwrap_or(sent / 2)).filter(|limit| *limit > 0)?;
    set(
        &mut profile.max_tools,
        limit,
        &format!("At most {limit} tools are now offered"),
    )
}

fn reply_limit(refusal: &RefusedRequest, profile: &mut Profile) -> Option<String> {
    let names_it = refusal.says(&[
        "max tokens",
        "maximum tokens",
        "max completion tokens",
        "max output tokens",
    ]);
    let before_limit = [
        "afford",
        "at most",
        ">",
        "or equal to",
        "is 1",
        "should be 1",
        "between 1 and",
        "limit of",
        "maximum of",
    ];
    let wording = refusal.wording();
    let exclusive = wording
        .number_before("exclusive")
        .map(|bound| bound.saturating_sub(1));
    let limit = exclusive
        .or(wording.number_after(&before_limit))
        .filter(|limit| *limit > 0 && names_it)?;
    lower_reply_limit(refusal, profile, limit)
}

/// Some servers count the reply's limit against the window, so a short prompt can overflow it.
fn room_for_reply(refusal: &RefusedRequest, profile: &mut Profile) -> Option<String> {
    let Kind::Overflow {
        window: Some(window),
        ..
    } = refusal.error.kind
    else {
        return None;
    };
    let counts_reply = refusal.says(&[
        "max tokens",
        "completion",
        "output tokens",
        "per min",
        "per minute",
    ]);
    if !counts_reply || refusal.target.reply_limit().is_none() {
        return None;
    }
    lower_reply_limit(
        refusal,
        profile,
        crate::llm::wire::reply_reserve(window, refusal.target.tuning.max_tokens),
    )
}

fn lower_reply_limit(
    refusal: &RefusedRequest,
    profile: &mut Profile,
    limit: usize,
) -> Option<String> {
    if refusal
        .target
        .reply_limit()
        .is_some_and(|sent| sent <= limit)
    {
        return None;
    }
    set(
        &mut profile.max_reply,
        Some(limit),
        &format!("Replies are now limited to {limit} tokens"),
    )
}

fn tools_without_reasoning(refusal: &RefusedRequest, profile: &mut Profile) -> Option<String> {
    let names_both = refusal.says(&["reasoning effort"]) && refusal.says(&["tools"]);
    if !names_both || profile.api != Api::Chat || !refusal.sent.body.has("tools") {
        return None;
    }
    set(
        &mut profile.tools_need_no_reasoning,
        true,
        "Reasoning is now turned off while there are tools",
    )
}

fn thinking_budget(refusal: &RefusedRequest, profile: &mut Profile) -> Option<String> {
    if !refusal.says(&["adaptive"]) || !refusal.has_sent(Field::OutputConfig) {
        return None;
    }
    set(
        &mut profile.thinking,
        Thinking::Budget,
        "Thinking is now asked for as a budget of tokens",
    )
}

fn tool_definition(refusal: &RefusedRequest, profile: &mut Profile) -> Option<String> {
    let is_about_strict = refusal.says(&["strict"]) && refusal.has_sent(Field::Strict);
    let points_at_one = refusal.wording().number_after(&["tools"]).is_some();
    if !(refusal.says(ABOUT_DEFINITIONS) || points_at_one)
        || is_about_strict
        || !refusal.sent.body.has("tools")
    {
        return None;
    }
    set(
        &mut profile.schemas,
        Dialect::Plain,
        "Tool schemas are now sent in a plainer form",
    )
    .or_else(|| {
        let name = &refusal.blamed_tool()?.name;
        profile.withheld_tools.insert(name.clone());
        Some(format!("The tool {name} is no longer offered"))
    })
}

fn optional_field(refusal: &RefusedRequest, profile: &mut Profile) -> Option<String> {
    if !refusal.says(UNSUPPORTED) {
        return None;
    }
    let is_blamed = |field: &Field| {
        let is_named = match field {
            Field::Stream => refusal.says(&["stream", "streaming"]),
            Field::Include => refusal.says(&["include", "encrypted content"]),
            Field::ReasoningEffort => refusal.says(&["reasoning effort", "thinking"]),
            Field::Summary => refusal.says(&["summary", "summaries"]),
            _ => refusal.says(&[field.name()]),
        };
        is_named && refusal.has_sent(*field)
    };
    let field = Field::ALL.into_iter().find(is_blamed)?;
    profile
        .refused_fields
        .insert(field)
        .then(|| format!("The field {} is no longer sent", field.name()))
}

fn empty_content(refusal: &RefusedRequest, profile: &mut Profile) -> Option<String> {
    let faults = [
        "null",
        "nil",
        "none",
        "empty",
        "blank",
        "required",
        "missing",
        "string",
        "at least 1",
    ];
    if !refusal.says(&["content"]) || !refusal.says(&faults) || !refusal.has_results() {
        return None;
    }
    let next = match profile.empty_content {
        EmptyContent::Null => EmptyContent::EmptyText,
        EmptyContent::EmptyText | EmptyContent::Placeholder => EmptyContent::Placeholder,
    };
    set(
        &mut profile.empty_content,
        next,
        "A message that holds only calls now has some content too",
    )
}

fn result_names(refusal: &RefusedRequest, profile: &mut Profile) -> Option<String> {
    if !refusal.says(&["function response name", "tool name is required"]) || !refusal.has_results()
    {
        return None;
    }
    set(
        &mut profile.names_results,
        true,
        "Results now repeat the name of their tool",
    )
}

fn images(
    refusal: &RefusedRequest,
    profile: &mut Profile,
    suspects: &mut Suspects,
) -> Option<String> {
    let sent = &refusal.sent.images;
    let wants_only_text = refusal.says(&["content must be a string"]);
    if sent.is_empty() || !(refusal.says(ABOUT_IMAGES) || wants_only_text) {
        return None;
    }
    let limits = &mut profile.images;
    let wording = refusal.wording();
    let max_side = wording
        .number_before("pixels")
        .or_else(|| wording.number_before("px"));
    if let Some(side) = max_side.filter(|side| sent.iter().any(|image| image.longest_side > *side))
    {
        let change = format!("Images of more than {side} pixels a side are now only named");
        return set(&mut limits.max_side, Some(side), &change);
    }
    let mut named_counts = [
        wording.numbers_before("images"),
        wording.numbers_before("image"),
    ]
    .concat();
    named_counts.extend(refusal.says(&["one image", "single image"]).then_some(1));
    let max_count = match named_counts.into_iter().find(|count| *count < sent.len()) {
        Some(count) => Some(count),
        None if refusal.says(&["too many images"]) => Some(sent.len() / 2),
        None if wants_only_text || refusal.says(NO_IMAGES) => Some(0),
        None => None,
    };
    match max_count {
        Some(0) => set(&mut limits.max_count, Some(0), "Images are now only named"),
        Some(count) => {
            let change = format!(
                "Only the latest {} will be sent",
                crate::text::count(count, "image")
            );
            set(&mut limits.max_count, Some(count), &change)
        }
        None => suspects.try_another(sent, &mut limits.refused),
    }
}
