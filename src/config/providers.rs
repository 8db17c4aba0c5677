//! Model providers, as rows of data. Adding a provider means adding a row to [`PROVIDERS`].

use super::profile::ManyImages;
use super::{Api, CallIds, Dialect, Field, ImageLimits, Profile, ReasoningReplay, RoleOrder};

/// Where a provider is, how it is paid, and how it behaves.
#[derive(Debug)]
pub struct Provider {
    pub name: &'static str,
    /// None where every account has its own. A second one is where older versions listen.
    pub urls: &'static [&'static str],
    pub url_variable: &'static str,
    pub base_path: BasePath,
    /// The variables that may hold its key. The first that is set is used.
    pub keys: &'static [KeyVariable],
    /// It runs on this computer and needs no key, so it is looked for when nothing is set.
    pub is_local: bool,
    pub default_model: Option<&'static str>,
    pub listing: Listing,
    pub facts: FactSource,
    /// The profile that its models start with.
    pub profile: fn() -> Profile,
}

/// What the provider's own tools add to the value of its address variable.
#[derive(Clone, Copy, Debug)]
pub enum BasePath {
    None,
    AfterBareHost(&'static str),
    /// The path is added after any other, unless the address already ends in it.
    Always(&'static str),
    /// Whatever address the portal shows becomes that of `/openai/v1`.
    Azure,
}

/// A variable that holds a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyVariable {
    pub name: &'static str,
    pub header: KeyHeader,
    pub rank: KeyRank,
}

/// How a key is sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyHeader {
    /// `x-api-key` in the Messages format, and a bearer token in the others.
    Usual,
    Bearer,
}

/// When a key that is set chooses the provider, where no model is named.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyRank {
    First,
    /// Only where nothing else gives a model. Such a key is often set for another program, and must not
    /// move a chat from this computer to a hosted provider.
    LastResort,
}

/// What `/models` lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listing {
    Names,
    /// Names with a prefix that requests leave out.
    Prefixed(&'static str),
    /// The provider's whole catalogue, whose names are not the user's deployments.
    Catalogue,
}

/// Where an endpoint tells a model's window, and whether it takes tools.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FactSource {
    None,
    /// `/models`, which is read once a request nears the smallest window that the provider has.
    Listing {
        smallest_window: usize,
    },
    /// The listing too, but the server may turn out to be llama.cpp or Ollama.
    Unknown,
    LlamaCpp,
    Ollama,
    LmStudio,
}

impl PartialEq for Provider {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Provider {}

impl Provider {
    /// The variable in which a user is told to put the key.
    pub fn key_variable(&self) -> Option<&'static str> {
        self.keys.first().map(|key| key.name)
    }
}

const fn key(name: &'static str) -> KeyVariable {
    KeyVariable {
        name,
        header: KeyHeader::Usual,
        rank: KeyRank::First,
    }
}

const fn last_resort(name: &'static str) -> KeyVariable {
    KeyVariable {
        rank: KeyRank::LastResort,
        ..key(name)
    }
}

const HOSTED: Provider = Provider {
    name: "",
    urls: &[],
    url_variable: "",
    base_path: BasePath::None,
    keys: &[],
    is_local: false,
    default_model: None,
    listing: Listing::Names,
    facts: FactSource::Listing {
        smallest_window: 4_096,
    },
    profile: || Profile::default(),
};

const LOCAL: Provider = Provider {
    is_local: true,
    base_path: BasePath::AfterBareHost("/v1"),
    profile: || Profile {
        schemas: Dialect::Plain,
        ..Profile::default()
    },
    ..HOSTED
};

fn openai_profile() -> Profile {
    Profile {
        api: Api::Responses,
        call_ids: CallIds::Portable,
        refused_fields: [Field::MaxTokens].into(),
        ..Profile::default()
    }
}

pub static OPENAI: Provider = Provider {
    name: "openai",
    urls: &["https://api.openai.com/v1"],
    url_variable: "OPENAI_BASE_URL",
    keys: &[key("OPENAI_API_KEY")],
    default_model: Some("gpt-6-luna"),
    facts: FactSource::None,
    profile: openai_profile,
    ..HOSTED
};

pub static ANTHROPIC: Provider = Provider {
    name: "anthropic",
    urls: &["https://api.anthropic.com/v1"],
    url_variable: "ANTHROPIC_BASE_URL",
    base_path: BasePath::Always("/v1"),
    keys: &[
        key("ANTHROPIC_API_KEY"),
        KeyVariable {
            header: KeyHeader::Bearer,
            ..last_resort("ANTHROPIC_AUTH_TOKEN")
        },
    ],
    default_model: Some("claude-sonnet-5-6"),
    facts: FactSource::Listing {
        smallest_window: 100_000,
    },
    profile: || Profile {
        api: Api::Messages,
        images: ImageLimits {
            max_side: Some(8_000),
            many: Some(ManyImages {
                count: 20,
                max_side: 2_000,
            }),
            ..ImageLimits::default()
        },
        ..Profile::default()
    },
    ..HOSTED
};

static AZURE: Provider = Provider {
    name: "azure",
    url_variable: "AZURE_OPENAI_ENDPOINT",
    base_path: BasePath::Azure,
    keys: &[key("AZURE_OPENAI_API_KEY")],
    listing: Listing::Catalogue,
    facts: FactSource::None,
    profile: || Profile {
        affinity: Some(Field::PromptCacheKey),
        ..openai_profile()
    },
    ..HOSTED
};

pub static LLAMACPP: Provider = Provider {
    name: "llamacpp",
    urls: &["http://127.0.0.1:9931/v1", "http://127.0.0.1:8080/v1"],
    url_variable: "LLAMACPP_BASE_URL",
    keys: &[key("LLAMA_API_KEY")],
    facts: FactSource::LlamaCpp,
    ..LOCAL
};

/// The row of an endpoint that we know nothing about.
static COMPATIBLE: Provider = Provider {
    name: "compatible",
    facts: FactSource::Unknown,
    ..HOSTED
};

/// In the order in which they are tried when no model is named.
pub static PROVIDERS: &[&Provider] = &[
    &OPENAI,
    &ANTHROPIC,
    &Provider {
        name: "gemini",
        urls: &["https://generativelanguage.googleapis.com/v1beta/openai"],
        url_variable: "GEMINI_BASE_URL",
        keys: &[key("GEMINI_API_KEY"), last_resort("GOOGLE_API_KEY")],
        listing: Listing::Prefixed("models/"),
        facts: FactSource::None,
        profile: || Profile {
            schemas: Dialect::Plain,
            needs_thought_signatures: true,
            names_results: true,
            ..Profile::default()
        },
        ..HOSTED
    },
    &Provider {
        name: "openrouter",
        urls: &["https://openrouter.ai/api/v1"],
        url_variable: "OPENROUTER_BASE_URL",
        keys: &[key("OPENROUTER_API_KEY")],
        profile: || Profile {
            affinity: Some(Field::SessionId),
            ..Profile::default()
        },
        ..HOSTED
    },
    &Provider {
        name: "deepseek",
        urls: &["https://api.deepseek.com/v1"],
        url_variable: "DEEPSEEK_BASE_URL",
        keys: &[key("DEEPSEEK_API_KEY")],
        facts: FactSource::Listing {
            smallest_window: 64_000,
        },
        profile: || Profile {
            reasoning: ReasoningReplay::Required,
            ..Profile::default()
        },
        ..HOSTED
    },
    &AZURE,
    &Provider {
        name: "groq",
        urls: &["https://api.groq.com/openai/v1"],
        url_variable: "GROQ_BASE_URL",
        base_path: BasePath::AfterBareHost("/openai/v1"),
        keys: &[last_resort("GROQ_API_KEY")],
        profile: || Profile {
            reasoning: ReasoningReplay::Refused,
            ..Profile::default()
        },
        ..HOSTED
    },
    &Provider {
        name: "mistral",
        urls: &["https://api.mistral.ai/v1"],
        url_variable: "MISTRAL_BASE_URL",
        base_path: BasePath::AfterBareHost("/v1"),
        keys: &[last_resort("MISTRAL_API_KEY")],
        profile: || Profile {
            call_ids: CallIds::NineCharacters,
            roles: RoleOrder::NoUserAfterTool,
            reasoning: ReasoningReplay::Refused,
            refused_fields: [Field::StreamOptions].into(),
            ..Profile::default()
        },
        ..HOSTED
    },
    &Provider {
        name: "xai",
        urls: &["https://api.x.ai/v1"],
        url_variable: "XAI_BASE_URL",
        base_path: BasePath::AfterBareHost("/v1"),
        keys: &[last_resort("XAI_API_KEY")],
        facts: FactSource::Listing {
            smallest_window: 32_000,
        },
        ..HOSTED
    },
    &Provider {
        name: "ollama",
        urls: &["http://127.0.0.1:11434/v1"],
        url_variable: "OLLAMA_HOST",
        facts: FactSource::Ollama,
        ..LOCAL
    },
    &LLAMACPP,
    &Provider {
        name: "lmstudio",
        urls: &["http://127.0.0.1:1234/v1"],
        url_variable: "LMSTUDIO_BASE_URL",
        facts: FactSource::LmStudio,
        ..LOCAL
    },
    &Provider {
        name: "docker",
        urls: &["http://127.0.0.1:12434/engines/v1"],
        url_variable: "DOCKER_MODEL_BASE_URL",
        base_path: BasePath::AfterBareHost("/engines/v1"),
        ..LOCAL
    },
    &Provider {
        name: "vllm",
        urls: &["http://127.0.0.1:8000/v1"],
        url_variable: "VLLM_BASE_URL",
        keys: &[key("VLLM_API_KEY")],
        // Many other servers listen on port 8000 too, so nothing is assumed about this one.
        facts: FactSource::Unknown,
        profile: || Profile::default(),
        ..LOCAL
    },
];

/// The provider that usually lives at `url`, so that a base URL gets the right quirks too.
pub fn recognise(url: &url::Url) -> &'static Provider {
    if url
        .host_str()
        .is_some_and(|host| host.ends_with(".azure.com"))
    {
        return &AZURE;
    }
    let lives_there = |provider: &Provider| {
        let Some(Ok(usual)) = provider.urls.first().map(|usual| url::Url::parse(usual)) else {
            return false;
        };
        if provider.is_local {
            usual.port() == url.port()
        } else {
            usual.host() == url.host()
        }
    };
    PROVIDERS
        .iter()
        .copied()
        .find(|provider| lives_there(provider))
        .unwrap_or(&COMPATIBLE)
}
