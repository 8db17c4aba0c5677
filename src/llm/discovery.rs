//! Asking an endpoint for what no refusal would reveal in time: a model's window, and whether the tools
//! in a request would be dropped without a word.
//!
//! Each question costs a request, so [`Discovery`] puts it off until the answer matters, and asks it once.

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};

use super::Client;
use crate::config::FactSource;
use crate::json::Lenient;
use crate::platform::clock;

/// Ollama's default window, and the smallest that any server is usually run with.
const SMALLEST_WINDOW: usize = 4_096;
const PROPERTIES_TIMEOUT: Duration = Duration::from_secs(3);
/// Where providers' listings have the window. A server's own setting comes before the model's limit.
const WINDOW_POINTERS: [&str; 7] = [
    "/max_model_len",
    "/meta/n_ctx",
    "/top_provider/context_length",
    "/context_length",
    "/context_window",
    "/max_context_length",
    "/max_input_tokens",
];

/// What the next request will hold.
#[derive(Clone, Copy)]
pub struct Need {
    pub has_tools: bool,
    pub tokens: usize,
}

/// A question to an endpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Inquiry {
    LlamaCpp,
    Ollama,
    LmStudio,
    Listing,
}

/// What an inquiry found.
#[derive(Debug, Default)]
pub struct Facts {
    pub window: Option<usize>,
    pub takes_no_tools: bool,
    pub notice: Option<String>,
}

/// The questions that are still to be asked of one endpoint.
pub struct Discovery {
    source: FactSource,
    /// An address without TLS is somebody's own server, which may well be llama.cpp.
    is_self_hosted: bool,
    asked: Vec<Inquiry>,
}

impl Discovery {
    pub fn new(client: &Client) -> Self {
        let endpoint = &client.endpoint;
        Self {
            source: endpoint.quirks.facts,
            is_self_hosted: endpoint.url.scheme() == "http",
            asked: Vec::new(),
        }
    }

    /// The next inquiry that a request with this need calls for.
    pub fn due(&self, need: Need, window: Option<usize>) -> Option<Inquiry> {
        let nears =
            |smallest_window: usize| window.is_none() && need.tokens > smallest_window * 3 / 4;
        let wanted = match self.source {
            FactSource::LlamaCpp => Inquiry::LlamaCpp,
            FactSource::Ollama => Inquiry::Ollama,
            FactSource::LmStudio if nears(SMALLEST_WINDOW) => Inquiry::LmStudio,
            FactSource::Listing { smallest_window } if nears(smallest_window) => Inquiry::Listing,
            FactSource::Unknown if need.has_tools && self.may_be_llama_cpp() => Inquiry::LlamaCpp,
            FactSource::Unknown if nears(SMALLEST_WINDOW) => Inquiry::Listing,
            _ => return None,
        };
        (!self.asked.contains(&wanted)).then_some(wanted)
    }

    fn may_be_llama_cpp(&self) -> bool {
        self.is_self_hosted && !self.asked.contains(&Inquiry::LlamaCpp)
    }

    /// Ollama accepts `tool_choice`, and does nothing with it.
    pub fn ignores_tool_choice(&self) -> bool {
        self.source == FactSource::Ollama
    }

    pub fn mark_asked(&mut self, inquiry: Inquiry) {
        self.asked.push(inquiry);
    }

    /// A reply's fingerprint gives away the server behind a plain base URL.
    pub fn recognise(&mut self, reply: &Value) {
        // llama.cpp may only have been assumed, from its usual port.
        if !matches!(self.source, FactSource::Unknown | FactSource::LlamaCpp) {
            return;
        }
        let fingerprint = reply["system_fingerprint"].text();
        let build = fingerprint
            .strip_prefix('b')
            .and_then(|rest| rest.split_once('-'));
        if fingerprint == "fp_ollama" {
            self.source = FactSource::Ollama;
        } else if build.is_some_and(|(number, _)| number.parse::<u32>().is_ok()) {
            self.source = FactSource::LlamaCpp;
        }
    }
}

impl Inquiry {
    /// An endpoint that does not answer has told us nothing, which is no error.
    pub async fn ask(self, client: &Client, model: &str) -> Facts {
        let window = match self {
            Self::LlamaCpp => return ask_llama_cpp(client, model).await,
            Self::Ollama => return ask_ollama(client, model).await,
            Self::LmStudio => ask_lm_studio(client, model).await,
            Self::Listing => ask_listing(client, model).await,
        };
        Facts {
            window,
            ..Facts::default()
        }
    }
}

fn token_count(value: &Value) -> Option<usize> {
    let tokens = value.as_u64()? as usize;
    (tokens > 0).then_some(tokens)
}

async fn ask_listing(client: &Client, model: &str) -> Option<usize> {
    let listing = client.listing().await.ok()?;
    let entry_of = |wanted: &str| listing.iter().find(|(name, _)| name == wanted);
    // OpenRouter lists `NAME`, and also takes `NAME:VARIANT`.
    let (_, entry) = entry_of(model).or_else(|| entry_of(model.rsplit_once(':')?.0))?;
    let mut values = WINDOW_POINTERS.iter().flat_map(|at| entry.pointer(at));
    values.find_map(token_count)
}

/// What a local server's own API says at `path`, or null.
async fn properties(client: &Client, path: &str, query: &[(&str, &str)]) -> Value {
    let request = client.request(Method::GET, client.native_url(path));
    let answer = clock::timeout(PROPERTIES_TIMEOUT, client.json(request.query(query))).await;
    answer.and_then(Result::ok).unwrap_or_default()
}

async fn ask_llama_cpp(client: &Client, model: &str) -> Facts {
    // The name matters to a server that routes between several models.
    let properties = properties(client, "props", &[("model", model)]).await;
    Facts {
        window: token_count(&properties["default_generation_settings"]["n_ctx"]),
        takes_no_tools: properties["chat_template_caps"]["supports_tools"] == false,
        notice: None,
    }
}

/// Only a loaded model has a window, which is often far less than the model's own.
async fn ask_lm_studio(client: &Client, model: &str) -> Option<usize> {
    let listing = properties(client, "api/v1/models", &[]).await;
    listing["models"].items().iter().find_map(|entry| {
        let is_ours = |instance: &&Value| entry["key"] == model || instance["id"] == model;
        let instance = entry["loaded_instances"].items().iter().find(is_ours)?;
        token_count(&instance["config"]["context_length"])
    })
}

async fn ask_ollama(client: &Client, model: &str) -> Facts {
    let post = async |path| {
        let request = client.request(Method::POST, client.native_url(path));
        let request = request.json(&json!({"model": model}));
        client.json(request).await.unwrap_or_default()
    };
    let shown = post("api/show").await;
    let capabilities = shown["capabilities"].as_array();
    let takes_no_tools = capabilities.is_some_and(|all| !all.contains(&"tools".into()));
    if shown["remote_host"].is_string() || model.ends_with("-cloud") || model.ends_with(":cloud") {
        // A cloud model is never loaded here, and runs at its full window.
        let mut details = shown["model_info"].entries();
        let window = details.find(|(key, _)| key.ends_with(".context_length"));
        return Facts {
            window: window.and_then(|(_, tokens)| token_count(tokens)),
            takes_no_tools,
            notice: None,
        };
    }

    // Only a loaded model has a window. A request with no prompt loads it.
    post("api/generate").await;
    let running = properties(client, "api/ps", &[]).await;
    let is_ours = |entry: &&Value| {
        let name = entry["name"].text();
        name.eq_ignore_ascii_case(model) || name.eq_ignore_ascii_case(&format!("{model}:latest"))
    };
    let entry = running["models"].items().iter().find(is_ours);
    let learned = entry.and_then(|entry| token_count(&entry["context_length"]));
    let window = learned.unwrap_or(SMALLEST_WINDOW);
    let verb = if learned.is_some() {
        "runs"
    } else {
        "is taken to run"
    };
    let notice = format!(
        "Ollama {verb} {model} with a window of {window} tokens, and the conversation is compacted to fit. \
         OLLAMA_CONTEXT_LENGTH, set for the Ollama server, raises it."
    );
    Facts {
        window: Some(window),
        takes_no_tools,
        notice: Some(notice),
    }
}
