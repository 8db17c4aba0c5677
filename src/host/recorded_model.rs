//! The model for a conversation that is resumed. The conversation moves to another only on the user's word.

use anyhow::{Result, bail};
use url::Url;

use super::Host;
use crate::config::{Api, Endpoint, ModelName, OPENAI, Provider};
use crate::conversation::Destination;
use crate::llm::Model;
use crate::llm::wire::format_of;
use crate::net;
use crate::protocol::Hint;

/// Where a conversation was last sent. It comes from a file, so it never decides where a key goes.
pub struct RecordedModel {
    label: String,
    /// The base URL.
    address: String,
    api: Option<Api>,
}

impl RecordedModel {
    pub fn of(Destination { model, url }: &Destination) -> Self {
        let base = |api| {
            let address = url.strip_suffix(format_of(api).path())?.strip_suffix('/')?;
            Some((address, Some(api)))
        };
        let apis = [Api::Chat, Api::Responses, Api::Messages];
        let (address, api) = apis.into_iter().find_map(base).unwrap_or((url, None));
        Self {
            label: model.clone(),
            address: address.into(),
            api,
        }
    }

    /// Its base URL, if that is on this computer.
    fn local_url(&self) -> Option<Url> {
        net::parse_url(&self.address)
            .ok()
            .filter(is_on_this_computer)
    }

    fn is_at(&self, endpoint: &Endpoint) -> bool {
        net::display(&endpoint.url) == self.address
    }

    fn would_leave_computer_for(&self, endpoint: &Endpoint) -> bool {
        self.local_url().is_some() && !is_on_this_computer(&endpoint.url)
    }

    /// A model that we run has another port each time.
    fn is(&self, model: &Model) -> bool {
        model.label() == self.label
            && (model.is_run_by_us() || self.is_at(&model.client().endpoint))
    }

    /// The model to go on with. `present` is the one in use, if any is.
    pub async fn model(&self, host: &Host, present: Option<&Model>) -> Result<Model> {
        // A model that was named before this conversation was picked does not take it off this computer.
        if let Some(option) = &host.config().options.model.name {
            let name = ModelName::parse(option);
            let named = match present {
                Some(model) if ModelName::parse(model.label()) == name => model.clone(),
                _ => host.named_model(name).await?,
            };
            if !self.would_leave_computer_for(&named.client().endpoint) {
                return Ok(named);
            }
        }
        if let Some(model) = present.filter(|model| self.is(model)) {
            return Ok(model.clone());
        }
        if let Some(model) = self.served(host).await? {
            return Ok(model);
        }
        let cause = match ModelName::parse(&self.label) {
            name @ ModelName::Local(_) => match host.named_model(name).await {
                Ok(model) => return Ok(model),
                Err(error) => format!("{error:#}"),
            },
            ModelName::Served(provider, _) => match host.config().endpoint(provider) {
                Ok(_) => "your settings lead to another address.".into(),
                Err(error) => format!("{error:#}"),
            },
        };
        let Self { label, address, .. } = self;
        let problem = format!("conversation had {label} at {address}, but {cause}");
        let reporter = &host.reporter;
        if reporter.is_attended() {
            reporter.warn(format!("This {problem}"));
            let usual = match present {
                Some(model) => model.clone(),
                None => host.choose_model().await?,
            };
            let place = net::display(&usual.client().endpoint.url);
            let question = format!("Send all of it to {} at {place}?", usual.label());
            if reporter.confirm(question).await {
                return Ok(usual);
            }
            bail!(Hint::SwitchModel(None).after("nothing was sent."));
        }
        bail!(Hint::ChooseModel.after(format!("this {problem}\nNothing was sent.")))
    }

    /// The same model at an endpoint, where that takes no question.
    pub async fn served(&self, host: &Host) -> Result<Option<Model>> {
        let ModelName::Served(provider, name) = ModelName::parse(&self.label) else {
            return Ok(None);
        };
        let config = host.config();
        // A bare name may start like a provider, as `mistral:7b` does.
        for (provider, name) in [(provider, &name), (&OPENAI, &self.label)] {
            let configured = config.endpoint(provider).into_iter();
            let mut endpoints = configured.flat_map(Endpoint::usual_addresses);
            if let Some(endpoint) = endpoints.find(|endpoint| self.is_at(endpoint)) {
                host.require_consent(&endpoint.consents).await?;
                return host.model_at(endpoint, name).map(Some);
            }
        }
        let Self { label, address, .. } = self;
        if let Ok(endpoint) = config.endpoint(provider)
            && !self.would_leave_computer_for(&endpoint)
            && !is_hosted_default(&endpoint)
            && settings_name(host, provider, &name)?
        {
            host.require_consent(&config.consents_to_named_model()?)
                .await?;
            host.require_consent(&endpoint.consents).await?;
            let now = net::display(&endpoint.url);
            let notice = format!("{label} was at {address}, and is now at {now}.");
            host.reporter.notice(notice);
            return host.model_at(endpoint, &name).map(Some);
        }
        let Some(url) = self.local_url() else {
            return Ok(None);
        };
        let mut keyless = Endpoint::new(provider, url, None);
        keyless.api = self.api;
        let notice = format!("Going on with {label} at {address}, as before.");
        host.reporter.notice(Hint::ChooseModel.after(notice));
        host.model_at(keyless, &name).map(Some)
    }
}

/// A local server often prints its address as `0.0.0.0`, and people paste that.
fn is_on_this_computer(url: &Url) -> bool {
    net::is_loopback(url) || matches!(url.host_str(), Some("0.0.0.0" | "[::]"))
}

/// Leaving out a base URL is no word to send a conversation to the provider itself.
fn is_hosted_default(Endpoint { provider, url, .. }: &Endpoint) -> bool {
    let is_url = |usual: &&str| Url::parse(usual).is_ok_and(|usual| usual == *url);
    !provider.is_local && provider.urls.iter().any(is_url)
}

/// Whether a new conversation would get this very model.
fn settings_name(host: &Host, provider: &'static Provider, name: &str) -> Result<bool> {
    let config = host.config();
    let (usual_provider, usual_name) = match config.named_model()? {
        Some(ModelName::Served(provider, name)) => (Some(provider), name),
        Some(ModelName::Local(_)) => return Ok(false),
        None => (config.default_provider()?, String::new()),
    };
    if usual_provider != Some(provider) {
        return Ok(false);
    }
    if !usual_name.is_empty() {
        return Ok(usual_name == name);
    }
    let is_default = config.endpoint(provider)?.default_model() == Some(name);
    Ok(is_default || config.options.model.base_url.is_some())
}
