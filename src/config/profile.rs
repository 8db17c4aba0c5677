//! What an endpoint accepts, as data.
//!
//! A provider's row gives the profile that a model starts with. When the endpoint refuses a request,
//! `llm` tries it again with an amended copy. The default is what most endpoints accept.

use std::collections::BTreeSet;
use std::fmt;

use super::{Api, Tuning};

/// The most tools in one request. It is OpenAI's limit, and the lowest that is widely known.
const MAX_TOOLS: usize = 128;
/// A longer description is cut for every endpoint, since each request pays for it.
pub const MAX_DESCRIPTION: usize = 8_000;

/// The quirks of one model at one endpoint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Profile {
    pub api: Api,
    pub tool_calls: CallStyle,
    /// Whether the endpoint has said that it would ignore tools in the API's own fields.
    pub drops_tools: bool,
    /// Whether it can hold a reply to a JSON Schema.
    pub takes_answer_schema: bool,
    pub schemas: Dialect,
    pub max_tools: usize,
    pub max_description: usize,
    /// The tools whose definition was refused even in the plain dialect.
    pub withheld_tools: BTreeSet<String>,
    /// What becomes of earlier calls in a request that offers no tools.
    pub calls_without_tools: CallStyle,
    pub call_ids: CallIds,
    /// Whether a result has to repeat the name of its tool.
    pub names_results: bool,
    pub roles: RoleOrder,
    pub system: SystemPrompt,
    /// The content of an assistant message that holds only calls.
    pub empty_content: EmptyContent,
    pub reasoning: ReasoningReplay,
    /// Whether a call in the history is refused unless it has Gemini's thought signature.
    pub needs_thought_signatures: bool,
    pub thinking: Thinking,
    pub no_thinking: NoThinking,
    /// Whether the chat template opens the thinking, so that a reply holds only the closing tag.
    pub starts_in_thought: bool,
    /// Whether the chat format takes tools only with `reasoning_effort` set to `none`.
    pub tools_need_no_reasoning: bool,
    pub caching: Caching,
    pub later_tools: LaterTools,
    /// The field that names the conversation, so that its requests reach the same cache.
    pub affinity: Option<Field>,
    /// The optional fields that are never sent.
    pub refused_fields: BTreeSet<Field>,
    /// The user's settings that are left out. Another value of the same setting is still sent.
    pub refused_settings: BTreeSet<Setting>,
    /// The most tokens that one reply may be asked to have.
    pub max_reply: Option<usize>,
    pub window: Option<usize>,
    pub images: ImageLimits,
}

/// How tools are offered, and how their calls and results stand in the history.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallStyle {
    /// In the API's own fields.
    Native,
    /// In the system prompt and in the text of messages.
    Text,
}

/// How much of JSON Schema a tool's parameters may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Full,
    /// The few keywords that Gemini, Ollama and llama.cpp's grammars all take.
    Plain,
}

/// The form that the ids of calls must have, from the loosest to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CallIds {
    /// Some models, such as Kimi, rely on reading back the ids that they wrote.
    AsGiven,
    /// At most 40 letters, digits, `_` and `-`.
    Portable,
    /// Exactly nine letters and digits.
    NineCharacters,
}

/// Which role may follow which, from the loosest rule to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RoleOrder {
    Any,
    NoUserAfterTool,
    /// The user speaks first, and no side speaks twice in a row.
    Alternating,
}

/// Where the system prompt goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SystemPrompt {
    OwnRole,
    InFirstMessage,
}

/// What stands for no text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EmptyContent {
    Null,
    EmptyText,
    Placeholder,
}

/// What happens to a model's earlier reasoning in the chat format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReasoningReplay {
    AsReceived,
    /// Every assistant message needs `reasoning_content`, also one that another model wrote.
    Required,
    Refused,
}

/// How thinking is asked for in the Messages format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Thinking {
    Adaptive,
    /// As `Adaptive`, and the model thinks unasked. What it says between calls is then empty unless it is asked for.
    Unasked,
    /// Older models take only a budget of tokens.
    Budget,
}

/// How thinking is turned off in the Messages format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoThinking {
    Disabled,
    BetweenTools,
}

/// How the start of a request gets into the provider's cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caching {
    Automatic,
    /// Automatically, at a price, unless the request declines it.
    Billed,
    /// Only where the request has a mark.
    Marked,
}

/// How a tool is offered that joins in mid-conversation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaterTools {
    /// At the end of the list of tools, which changes the start of the request.
    InList,
    /// With `defer_loading`, and a `tool_reference` in a result.
    Deferred,
    /// In an `additional_tools` item.
    AsItem,
}

/// The images that are sent. Any other is only named to the model.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ImageLimits {
    /// Only this many of the latest images are sent.
    pub max_count: Option<usize>,
    /// The most pixels on either side.
    pub max_side: Option<usize>,
    pub many: Option<ManyImages>,
    /// The digests of single images that the endpoint has refused.
    pub refused: BTreeSet<String>,
}

/// A request with more than `count` images may have none that is larger than `max_side`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ManyImages {
    pub count: usize,
    pub max_side: usize,
}

/// A value that the user has chosen, and that an endpoint may refuse.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Setting {
    /// As text, since a float has no total order.
    Temperature(String),
    Effort(String),
}

impl Setting {
    pub fn temperature(value: f64) -> Self {
        Self::Temperature(value.to_string())
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Temperature(value) => write!(formatter, "temperature {value}"),
            Self::Effort(value) => write!(formatter, "reasoning effort {value}"),
        }
    }
}

/// A field that a request can do without.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Field {
    StreamOptions,
    MaxTokens,
    MaxCompletionTokens,
    MaxOutputTokens,
    CacheControl,
    PromptCacheKey,
    PromptCacheOptions,
    SessionId,
    Thinking,
    /// Inside `reasoning`.
    Summary,
    Stream,
}

impl Field {
    /// Those whose names are ordinary words come last, since an error may use them in passing.
    pub const BLAMABLE: [Self; 10] = [
        Self::StreamOptions,
        Self::MaxTokens,
        Self::MaxOutputTokens,
        Self::CacheControl,
        Self::PromptCacheKey,
        Self::PromptCacheOptions,
        Self::SessionId,
        Self::Thinking,
        Self::Summary,
        Self::Stream,
    ];

    /// The field's key in a request.
    pub fn name(self) -> &'static str {
        match self {
            Self::StreamOptions => "stream_options",
            Self::MaxTokens => "max_tokens",
            Self::MaxCompletionTokens => "max_completion_tokens",
            Self::MaxOutputTokens => "max_output_tokens",
            Self::CacheControl => "cache_control",
            Self::PromptCacheKey => "prompt_cache_key",
            Self::PromptCacheOptions => "prompt_cache_options",
            Self::SessionId => "session_id",
            Self::Thinking => "thinking",
            Self::Summary => "summary",
            Self::Stream => "stream",
        }
    }
}

impl Profile {
    pub fn takes(&self, field: Field) -> bool {
        !self.refused_fields.contains(&field)
    }

    /// Few endpoints of the chat format take a PDF.
    pub fn takes_scans(&self) -> bool {
        self.api != Api::Chat && self.images.max_count != Some(0)
    }

    /// `tuning` without the values that the endpoint has refused.
    pub fn accepted(&self, mut tuning: Tuning) -> Tuning {
        let is_refused = |setting| self.refused_settings.contains(&setting);
        tuning
            .temperature
            .take_if(|value| is_refused(Setting::temperature(*value)));
        while let Some(effort) = &tuning.reasoning
            && is_refused(Setting::Effort(effort.clone()))
        {
            tuning.reasoning = next_effort(effort).map(String::from);
        }
        tuning
    }

    /// The same profile, with what goes by the model's family and version wherever it is served.
    pub fn for_model(mut self, name: &str) -> Self {
        let name = name.to_lowercase();
        let claude = version_of("claude", &name);
        if self.api == Api::Messages || name.contains("claude") {
            self.caching = Caching::Marked;
        }
        if self.api == Api::Messages && claude >= Some((4, 5)) {
            self.later_tools = LaterTools::Deferred;
        }
        if claude >= Some((5, 5)) && !name.contains("haiku") {
            self.thinking = Thinking::Unasked;
        }
        // Azure, which is known by its key for the cache, has neither of these.
        let is_azure = self.affinity == Some(Field::PromptCacheKey);
        if self.api == Api::Responses && version_of("gpt", &name) >= Some((5, 6)) && !is_azure {
            self.caching = Caching::Billed;
            self.later_tools = LaterTools::AsItem;
        }
        self
    }
}

/// What stands in for an effort that is refused. To send none at all would mean the default, which is often high.
pub fn next_effort(refused: &str) -> Option<&'static str> {
    match refused {
        "none" | "minimal" => Some("low"),
        "max" => Some("xhigh"),
        "xhigh" => Some("high"),
        _ => None,
    }
}

/// The version in a name such as `claude-sonnet-4-5-20250929`, `anthropic/claude-4.5-opus` or `gpt-6-luna`.
fn version_of(family: &str, name: &str) -> Option<(u32, u32)> {
    let (_, rest) = name.split_once(family)?;
    let digit = |word: &str| word.parse().ok().filter(|number| *number < 10);
    let words = rest.split(|c: char| !c.is_alphanumeric());
    // The date in `gpt-4o-2024-08-06` is no version.
    let mut numbers = words.skip_while(|word| !word.starts_with(char::is_numeric));
    let major = digit(numbers.next()?)?;
    Some((major, numbers.next().and_then(digit).unwrap_or(0)))
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            api: Api::Chat,
            tool_calls: CallStyle::Native,
            drops_tools: false,
            takes_answer_schema: true,
            schemas: Dialect::Full,
            max_tools: MAX_TOOLS,
            max_description: MAX_DESCRIPTION,
            withheld_tools: BTreeSet::new(),
            calls_without_tools: CallStyle::Native,
            call_ids: CallIds::AsGiven,
            names_results: false,
            roles: RoleOrder::Any,
            system: SystemPrompt::OwnRole,
            empty_content: EmptyContent::Null,
            reasoning: ReasoningReplay::AsReceived,
            needs_thought_signatures: false,
            thinking: Thinking::Adaptive,
            no_thinking: NoThinking::Disabled,
            starts_in_thought: false,
            tools_need_no_reasoning: false,
            caching: Caching::Automatic,
            later_tools: LaterTools::InList,
            affinity: None,
            refused_fields: BTreeSet::new(),
            refused_settings: BTreeSet::new(),
            max_reply: None,
            window: None,
            images: ImageLimits::default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::version_of;

    #[test]
    fn a_date_in_a_models_name_is_no_version() {
        assert_eq!(version_of("gpt", "gpt-4o-2024-08-06"), None);
        assert_eq!(version_of("gpt", "gpt-5-2025-08-07"), Some((5, 0)));
        assert_eq!(
            version_of("claude", "claude-opus-4-5-20251101"),
            Some((4, 5))
        );
    }
}
