//! From an endpoint's objection to the change of profile that meets it.
//!
//! Each rule looks for its own words in the error, and checks that the request had the fault that the
//! words describe. A rule that applies makes the profile stricter, so it cannot apply for ever.

use crate::config::profile::next_effort;
use crate::config::{
    Api, Caching, CallIds, CallStyle, Dialect, EmptyContent, Field, LaterTools, NoThinking,
    Profile, ReasoningReplay, RoleOrder, Setting, SystemPrompt, Thinking, ToolCalls,
};
use crate::llm::encoder::Encoded;
use crate::llm::images::Suspects;
use crate::llm::text::NOW_IN_TEXT;
use crate::llm::wire::{Target, reply_reserve};
use crate::llm::{ModelError, Remedy, Request};
use crate::protocol::{Role, ToolSpec};

const UNSUPPORTED: &[&str] = &[
    "unsupported",
    "not supported",
    "not support",
    "not permitted",
    "unknown name",
    "unrecognized",
    "deprecated",
    "must be verified",
    "only be set",
];
const NO_TOOLS: &[&str] = &[
    "not support tools",
    "support tool use",
    "tools param requires",
    "enable auto tool choice",
    "unsupported param tools",
    "tools extra inputs",
    "tools is not supported",
    "function calling is not",
];
const NO_SYSTEM_ROLE: &[&str] = &[
    "developer instruction is not",
    "system role not supported",
    "not support system",
    "supported got system",
];
const NO_IMAGES: &[&str] = &[
    "image input is not",
    "support image input",
    "for image input",
    "not support images",
    "not a multimodal model",
    "only supported by certain models",
    "unknown variant image url",
    "unsupported content part type",
    "content must be a string",
];
const NO_CONTENT: &[&str] = &[
    "content type nil",
    "content expected a string got null",
    "content field must be a string",
    "add a content block",
];
const BEFORE_REPLY_LIMIT: &[&str] = &[
    "afford",
    "at most",
    ">",
    "or equal to",
    "is 1",
    "should be 1",
];

/// A change of profile.
pub struct Amendment {
    /// The start of a sentence for the user.
    pub words: String,
    pub apply: Box<dyn Fn(&mut Profile) + Send + Sync>,
}

/// A request that was refused, with all that the rules need to know about it.
pub struct RefusedRequest<'a> {
    pub error: &'a ModelError,
    pub request: Request<'a>,
    pub sent: &'a Encoded,
    pub target: &'a Target<'a>,
}

type Rule = fn(&RefusedRequest) -> Option<Amendment>;

/// The more specific the words of a rule are, the earlier it stands.
const RULES: &[Rule] = &[
    other_format,
    later_tools,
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
    no_thinking,
    empty_content,
    no_images,
    image_size,
    image_count,
    answer_schema,
    tool_definition,
    refused_setting,
    optional_field,
];

impl RefusedRequest<'_> {
    /// The change to try next, if there is one.
    pub fn amendment(&self, suspects: &mut Suspects) -> Option<Amendment> {
        match self.error.kind {
            Remedy::Overflow { window, .. } => room_for_reply(self, window?),
            Remedy::Refused => RULES
                .iter()
                .find_map(|rule| rule(self))
                .or_else(|| unreadable_image(self, suspects)),
            _ => None,
        }
    }

    /// `None` if the request was already made with this change.
    fn change(
        &self,
        words: impl Into<String>,
        apply: impl Fn(&mut Profile) + Send + Sync + 'static,
    ) -> Option<Amendment> {
        let mut amended = self.target.profile.clone();
        apply(&mut amended);
        (amended != *self.target.profile).then(|| Amendment {
            words: words.into(),
            apply: Box::new(apply),
        })
    }

    fn says(&self, phrases: &[&str]) -> bool {
        self.error.wording.has(phrases)
    }

    fn must_say(&self, phrases: &[&str]) -> Option<()> {
        require(self.says(phrases))
    }

    fn number_after(&self, phrases: &[&str]) -> Option<usize> {
        self.error.wording.numbers_after(phrases).first().copied()
    }

    fn is_in(&self, api: Api) -> bool {
        self.target.profile.api == api
    }

    fn has_tools(&self) -> bool {
        self.sent.body.has("tools")
    }

    fn has_results(&self) -> bool {
        self.request
            .messages
            .iter()
            .any(|message| message.role == Role::Tool)
    }

    /// The tool that the error points at, by its name or by its position.
    fn blamed_tool(&self) -> Option<&ToolSpec> {
        let sent = || ToolSpec::usable(self.request.tools, self.target.profile);
        let is_quoted = |tool: &&ToolSpec| self.error.message.contains(&format!("'{}'", tool.name));
        let by_position = || {
            let position = self.number_after(&["function declarations", "tools"])?;
            let name = self.sent.tool_at(position)?;
            sent().find(|tool| tool.name == name)
        };
        sent().find(is_quoted).or_else(by_position)
    }
}

/// Ends a rule that does not apply.
fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

fn other_format(refusal: &RefusedRequest) -> Option<Amendment> {
    refusal.must_say(&["v1 responses"])?;
    require(refusal.is_in(Api::Chat) && !refusal.target.is_api_named)?;
    refusal.change("Requests now use the Responses format", |profile| {
        profile.api = Api::Responses;
        // Marks belong to the other formats.
        profile.caching = Caching::Automatic;
    })
}

/// Endpoints take different subsets of JSON Schema. The answer is checked here in any case.
fn answer_schema(refusal: &RefusedRequest) -> Option<Amendment> {
    refusal.must_say(&["response format", "schema"])?;
    require(refusal.target.answer_schema.is_some())?;
    refusal.change("The schema now goes only in the question", |profile| {
        profile.takes_answer_schema = false
    })
}

fn no_tools(refusal: &RefusedRequest) -> Option<Amendment> {
    let is_allowed = refusal.target.tuning.tool_calls != ToolCalls::Native;
    let blames_streaming = refusal.says(&["in streaming mode"]);
    refusal.must_say(NO_TOOLS)?;
    require(!blames_streaming && refusal.has_tools() && is_allowed)?;
    refusal.change(NOW_IN_TEXT, |profile| profile.tool_calls = CallStyle::Text)
}

/// Bedrock refuses earlier calls in a request that defines no tools.
fn calls_without_tools(refusal: &RefusedRequest) -> Option<Amendment> {
    refusal.must_say(&["tool config"])?;
    require(!refusal.has_tools() && refusal.has_results())?;
    let words = "Earlier calls are now sent as text while there are no tools";
    refusal.change(words, |profile| {
        profile.calls_without_tools = CallStyle::Text
    })
}

fn system_prompt(refusal: &RefusedRequest) -> Option<Amendment> {
    refusal.must_say(NO_SYSTEM_ROLE)?;
    move_system_prompt(refusal)
}

fn move_system_prompt(refusal: &RefusedRequest) -> Option<Amendment> {
    let words = "The system prompt now goes in the first message";
    refusal.change(words, |profile| {
        profile.system = SystemPrompt::InFirstMessage
    })
}

fn role_order(refusal: &RefusedRequest) -> Option<Amendment> {
    let demand = |order: RoleOrder, words: &str| {
        refusal.change(words, move |profile| {
            profile.roles = profile.roles.max(order)
        })
    };
    if refusal.says(&["user after role tool"]) {
        let words = "A short reply now stands between a tool's result and your next message";
        return demand(RoleOrder::NoUserAfterTool, words);
    }
    refusal.must_say(&["alternate"])?;
    let words = "Messages of one role in a row are now joined";
    // Some templates count the system prompt as a turn that is out of place.
    demand(RoleOrder::Alternating, words).or_else(|| move_system_prompt(refusal))
}

fn call_ids(refusal: &RefusedRequest) -> Option<Amendment> {
    let (form, words) = if refusal.says(&["length of 9"]) {
        let words = "The ids of calls are now nine letters and digits";
        (CallIds::NineCharacters, words)
    } else if refusal.says(&["id string should match", "id string too long"]) {
        let words = "The ids of calls are now sent in a stricter form";
        (CallIds::Portable, words)
    } else {
        return None;
    };
    refusal.change(words, move |profile| {
        profile.call_ids = profile.call_ids.max(form)
    })
}

fn thought_signatures(refusal: &RefusedRequest) -> Option<Amendment> {
    refusal.must_say(&["missing a thought signature"])?;
    let words = "Another model's calls now carry a placeholder for their signature";
    refusal.change(words, |profile| profile.needs_thought_signatures = true)
}

fn reasoning(refusal: &RefusedRequest) -> Option<Amendment> {
    refusal.must_say(&["reasoning content"])?;
    require(refusal.is_in(Api::Chat))?;
    let (replay, words) = if refusal.says(&["must be passed", "is missing"]) {
        let words = "Every earlier reply now goes back with reasoning";
        (ReasoningReplay::Required, words)
    } else {
        let words = "The model's reasoning is no longer sent back";
        (ReasoningReplay::Refused, words)
    };
    refusal.change(words, move |profile| profile.reasoning = replay)
}

fn long_description(refusal: &RefusedRequest) -> Option<Amendment> {
    refusal.must_say(&["description string too long"])?;
    let cap = refusal.number_after(&["maximum length"])?;
    let words = format!("Tools' descriptions are now cut to {cap} characters");
    refusal.change(words, move |profile| {
        profile.max_description = profile.max_description.min(cap)
    })
}

fn many_tools(refusal: &RefusedRequest) -> Option<Amendment> {
    let limit = refusal.number_after(&[
        "tools array too long expected an array with maximum length",
        "tools maximum number of items is",
    ])?;
    require((1..refusal.sent.body.pieces("tools").len()).contains(&limit))?;
    let words = format!("At most {limit} tools are now offered");
    refusal.change(words, move |profile| profile.max_tools = limit)
}

fn reply_limit(refusal: &RefusedRequest) -> Option<Amendment> {
    refusal.must_say(&["max tokens", "max completion tokens", "max output tokens"])?;
    let limit = match refusal.error.wording.number_before(&["exclusive"]) {
        Some(bound) => bound.saturating_sub(1),
        None => refusal.number_after(BEFORE_REPLY_LIMIT)?,
    };
    lower_reply_limit(refusal, limit)
}

/// Some servers count the reply's limit against the window or the minute's budget, so a short prompt can
/// overflow it.
fn room_for_reply(refusal: &RefusedRequest, window: usize) -> Option<Amendment> {
    let counts_reply = refusal.says(&["max tokens", "completion"]) || refusal.error.is_passing();
    require(counts_reply && refusal.target.reply_limit().is_some())?;
    let limit = reply_reserve(window, refusal.target.tuning.max_tokens);
    lower_reply_limit(refusal, limit)
}

fn lower_reply_limit(refusal: &RefusedRequest, limit: usize) -> Option<Amendment> {
    let sent = refusal.target.reply_limit().unwrap_or(usize::MAX);
    require((1..sent).contains(&limit))?;
    let words = format!("Replies are now limited to {limit} tokens");
    refusal.change(words, move |profile| profile.max_reply = Some(limit))
}

fn tools_without_reasoning(refusal: &RefusedRequest) -> Option<Amendment> {
    refusal.must_say(&["tools with reasoning effort"])?;
    require(refusal.is_in(Api::Chat))?;
    let words = "Reasoning is now turned off while there are tools";
    refusal.change(words, |profile| profile.tools_need_no_reasoning = true)
}

fn thinking_budget(refusal: &RefusedRequest) -> Option<Amendment> {
    refusal.must_say(&["adaptive thinking is not"])?;
    require(refusal.is_in(Api::Messages))?;
    let words = "Thinking is now asked for as a budget of tokens";
    refusal.change(words, |profile| {
        profile.thinking = Thinking::Budget;
        // Such a model wants thinking before each call, which a search that we write in lacks.
        profile.later_tools = LaterTools::InList;
    })
}

/// Models that think by themselves differ in how that is turned off, and some have no way.
fn no_thinking(refusal: &RefusedRequest) -> Option<Amendment> {
    require(
        refusal.is_in(Api::Messages) && refusal.target.tuning.reasoning.as_deref() == Some("none"),
    )?;
    refusal.must_say(&["thinking"])?;
    let words = "Thinking is now kept to what the model says between calls";
    let other_way = refusal.change(words, |profile| {
        profile.no_thinking = NoThinking::BetweenTools
    });
    match other_way {
        Some(amendment) if refusal.says(&["between tools"]) => Some(amendment),
        _ => refuse(refusal, Setting::Effort("none".into())),
    }
}

/// A gateway may not know the API's own way to add a tool.
fn later_tools(refusal: &RefusedRequest) -> Option<Amendment> {
    refusal.must_say(&["defer loading", "tool reference", "additional tools"])?;
    let words = "Tools that join later now go in the list of tools";
    refusal.change(words, |profile| profile.later_tools = LaterTools::InList)
}

fn tool_definition(refusal: &RefusedRequest) -> Option<Amendment> {
    refusal.must_say(&["schema", "grammar", "function declarations"])?;
    require(refusal.has_tools())?;
    let words = "Tool schemas are now sent in a plainer form";
    let plainer = refusal.change(words, |profile| profile.schemas = Dialect::Plain);
    plainer.or_else(|| {
        let name = refusal.blamed_tool()?.name.clone();
        let words = format!("The tool {name} is no longer offered");
        refusal.change(words, move |profile| {
            profile.withheld_tools.insert(name.clone());
        })
    })
}

/// Errors do not reliably tell a refused value from a refused field, so only the value is held against it.
fn refused_setting(refusal: &RefusedRequest) -> Option<Amendment> {
    refusal.must_say(UNSUPPORTED)?;
    let tuning = refusal.target.tuning;
    let setting = match (tuning.temperature, &tuning.reasoning) {
        (Some(value), _) if refusal.says(&["temperature"]) => Setting::temperature(value),
        // An effort is still of use where the field `thinking` is unknown.
        _ if refusal.says(&["unknown name thinking"]) => return None,
        (_, Some(effort)) if refusal.says(&["effort", "thinking"]) => {
            Setting::Effort(effort.clone())
        }
        _ => return None,
    };
    refuse(refusal, setting)
}

fn refuse(refusal: &RefusedRequest, setting: Setting) -> Option<Amendment> {
    let mut words = format!("The {setting} is no longer sent");
    if let Setting::Effort(refused) = &setting
        && let Some(next) = next_effort(refused)
    {
        words += &format!(", and {next} takes its place");
    }
    refusal.change(words, move |profile| {
        profile.refused_settings.insert(setting.clone());
    })
}

fn optional_field(refusal: &RefusedRequest) -> Option<Amendment> {
    // An outage may speak of a stream, and no server is known to refuse a field with a 5xx.
    refusal.must_say(UNSUPPORTED)?;
    require(!refusal.error.is_server_error())?;
    let body = &refusal.sent.body;
    let is_blamed = |field: &Field| match field {
        Field::Stream => body.has("stream") && refusal.says(&["stream", "streaming"]),
        Field::Summary => body.has("reasoning") && refusal.says(&["summary"]),
        _ => body.has(field.name()) && refusal.says(&[field.name()]),
    };
    let field = Field::BLAMABLE.into_iter().find(is_blamed)?;
    let words = format!("The field {} is no longer sent", field.name());
    refusal.change(words, move |profile| {
        profile.refused_fields.insert(field);
    })
}

fn empty_content(refusal: &RefusedRequest) -> Option<Amendment> {
    refusal.must_say(NO_CONTENT)?;
    require(refusal.has_results())?;
    let next = match refusal.target.profile.empty_content {
        EmptyContent::Null => EmptyContent::EmptyText,
        EmptyContent::EmptyText | EmptyContent::Placeholder => EmptyContent::Placeholder,
    };
    let words = "A message that holds only calls now has some content too";
    refusal.change(words, move |profile| profile.empty_content = next)
}

fn no_images(refusal: &RefusedRequest) -> Option<Amendment> {
    refusal.must_say(NO_IMAGES)?;
    require(!refusal.sent.images.is_empty())?;
    refusal.change("Images are now only named", |profile| {
        profile.images.max_count = Some(0)
    })
}

fn image_size(refusal: &RefusedRequest) -> Option<Amendment> {
    let side = refusal.error.wording.number_before(&["pixels"])?;
    let images = &refusal.sent.images;
    require(images.iter().any(|image| image.longest_side > side))?;
    let words = format!("Images of more than {side} pixels a side are now only named");
    refusal.change(words, move |profile| profile.images.max_side = Some(side))
}

fn image_count(refusal: &RefusedRequest) -> Option<Amendment> {
    let count = if refusal.says(&["only supports one image"]) {
        1
    } else {
        let wording = &refusal.error.wording;
        wording.number_before(&["image s may be provided"])?
    };
    require(refusal.sent.images.len() > count)?;
    let images = crate::text::count(count, "image");
    let words = format!("Only the latest {images} will be sent");
    refusal.change(words, move |profile| profile.images.max_count = Some(count))
}

fn unreadable_image(refusal: &RefusedRequest, suspects: &mut Suspects) -> Option<Amendment> {
    // An outage that ends during the search would convict whichever image was left out then.
    let is_reliable = !refusal.error.is_server_error();
    refusal.must_say(&["image"])?;
    require(!refusal.sent.images.is_empty() && is_reliable)?;
    let mut refused = refusal.target.profile.images.refused.clone();
    let words = suspects.try_another(&refusal.sent.images, &mut refused);
    refusal.change(words, move |profile| {
        profile.images.refused.clone_from(&refused)
    })
}
