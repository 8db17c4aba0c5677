//! Model providers, as rows of data.

use super::cli::Api;

#[derive(Debug, PartialEq, Eq)]
pub struct Provider {
    pub name: &'static str,
    /// None where every account has its own. A second one is where older versions listen.
    pub urls: &'static [&'static str],
    pub url_variable: &'static str,
    /// The path to add when the variable holds only a host, as is usual for some.
    pub base_path: &'static str,
    pub key_variable: Option<&'static str>,
    /// It runs on this computer and needs no key, so it is looked for when nothing is set.
    pub is_local: bool,
    pub api: Api,
    pub default_model: Option<&'static str>,
    /// Its chat API refuses `max_tokens`, where others do not know `max_completion_tokens`.
    pub wants_max_completion_tokens: bool,
    /// It refuses or loses much of JSON Schema.
    pub wants_plain_schemas: bool,
    /// It refuses a call in the history that has no thought signature.
    pub wants_thought_signatures: bool,
    pub window: WindowSource,
}

/// Where the context window can be learned before it overflows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WindowSource {
    None,
    Ollama,
    LlamaCpp,
}

const HOSTED: Provider = Provider {
    name: "",
    urls: &[],
    url_variable: "",
    base_path: "",
    key_variable: None,
    is_local: false,
    api: Api::Chat,
    default_model: None,
    wants_max_completion_tokens: false,
    wants_plain_schemas: false,
    wants_thought_signatures: false,
    window: WindowSource::None,
};
const LOCAL: Provider = Provider { is_local: true, base_path: "/v1", wants_plain_schemas: true, ..HOSTED };

pub static OPENAI: Provider = Provider {
    name: "openai",
    urls: &["https://api.openai.com/v1"],
    url_variable: "OPENAI_BASE_URL",
    key_variable: Some("OPENAI_API_KEY"),
    api: Api::Responses,
    default_model: Some("gpt-6-luna"),
    wants_max_completion_tokens: true,
    ..HOSTED
};

pub static ANTHROPIC: Provider = Provider {
    name: "anthropic",
    urls: &["https://api.anthropic.com/v1"],
    url_variable: "ANTHROPIC_BASE_URL",
    base_path: "/v1",
    key_variable: Some("ANTHROPIC_API_KEY"),
    api: Api::Messages,
    default_model: Some("claude-sonnet-5-6"),
    ..HOSTED
};

pub static AZURE: Provider = Provider {
    name: "azure",
    url_variable: "AZURE_OPENAI_ENDPOINT",
    base_path: "/openai/v1",
    key_variable: Some("AZURE_OPENAI_API_KEY"),
    api: Api::Responses,
    wants_max_completion_tokens: true,
    ..HOSTED
};

pub static LLAMACPP: Provider = Provider {
    name: "llamacpp",
    urls: &["http://127.0.0.1:9931/v1", "http://127.0.0.1:8080/v1"],
    url_variable: "LLAMACPP_BASE_URL",
    key_variable: Some("LLAMA_API_KEY"),
    window: WindowSource::LlamaCpp,
    ..LOCAL
};

/// The quirks of an endpoint that we know nothing about.
pub static COMPATIBLE: Provider = Provider { name: "compatible", ..HOSTED };

/// In the order in which they are tried when no model is named.
pub static PROVIDERS: &[&Provider] = &[
    &OPENAI,
    &ANTHROPIC,
    &Provider {
        name: "gemini",
        urls: &["https://generativelanguage.googleapis.com/v1beta/openai"],
        url_variable: "GEMINI_BASE_URL",
        key_variable: Some("GEMINI_API_KEY"),
        wants_plain_schemas: true,
        wants_thought_signatures: true,
        ..HOSTED
    },
    &Provider {
        name: "openrouter",
        urls: &["https://openrouter.ai/api/v1"],
        url_variable: "OPENROUTER_BASE_URL",
        key_variable: Some("OPENROUTER_API_KEY"),
        ..HOSTED
    },
    &Provider {
        name: "deepseek",
        urls: &["https://api.deepseek.com/v1"],
        url_variable: "DEEPSEEK_BASE_URL",
        key_variable: Some("DEEPSEEK_API_KEY"),
        ..HOSTED
    },
    &AZURE,
    &Provider {
        name: "ollama",
        urls: &["http://127.0.0.1:11434/v1"],
        url_variable: "OLLAMA_HOST",
        window: WindowSource::Ollama,
        ..LOCAL
    },
    &LLAMACPP,
    &Provider {
        name: "lmstudio",
        urls: &["http://127.0.0.1:1234/v1"],
        url_variable: "LMSTUDIO_BASE_URL",
        ..LOCAL
    },
    &Provider {
        name: "docker",
        urls: &["http://127.0.0.1:12434/engines/v1"],
        url_variable: "DOCKER_MODEL_BASE_URL",
        base_path: "/engines/v1",
        ..LOCAL
    },
];

/// The provider that usually lives at `url`, so that a base URL gets the right quirks too.
pub fn recognise(url: &url::Url) -> &'static Provider {
    if url.host_str().is_some_and(|host| host.ends_with(".azure.com")) {
        return &AZURE;
    }
    let lives_there = |provider: &Provider| {
        let Some(Ok(usual)) = provider.urls.first().map(|usual| url::Url::parse(usual)) else { return false };
        if provider.is_local { usual.port() == url.port() } else { usual.host() == url.host() }
    };
    PROVIDERS.iter().copied().find(|provider| lives_there(provider)).unwrap_or(&COMPATIBLE)
}
