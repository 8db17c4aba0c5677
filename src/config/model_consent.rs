//! What a folder's `.env` needs consent for, where it has a say in the model.
//!
//! It may supply the key of a provider that the user has chosen and has no key for. Whatever picks the model, the
//! address or the account needs consent, since the conversation could go to somebody else.

use anyhow::Result;

use super::Config;
use super::consent::Consent;
use super::endpoint::{Endpoint, ModelName};
use super::providers::{PROVIDERS, Provider};
use super::variables::{SetBy, Variable};

const MODEL: &str = "HOBNOB_MODEL";
const API: &str = "HOBNOB_API";

impl Config {
    /// The consents that `HOBNOB_MODEL` and `HOBNOB_API` need, where the folder's `.env` sets them.
    pub fn consents_to_named_model(&self) -> Result<Vec<Consent>> {
        let options = &self.options.model;
        let mut consents = Vec::new();
        if options.name.is_none() {
            consents.extend(self.consent_to(MODEL, "your conversations would go to that model")?);
        }
        if options.api.is_none() {
            consents.extend(self.consent_to(API, "the model would be asked in that format")?);
        }
        Ok(consents)
    }

    /// The consents that an endpoint needs for an address or a key from the folder's `.env`.
    pub(super) fn consents_to(
        &self,
        endpoint: &Endpoint,
        address_variable: Option<&str>,
    ) -> Result<Vec<Consent>> {
        let key_name = endpoint.key.as_ref().map(|key| key.variable.name);
        let mut consents = Vec::new();
        if let Some(variable) = address_variable {
            let with_key = key_name
                .map(|name| format!(" and {name}"))
                .unwrap_or_default();
            let effect = format!("your conversations{with_key} would go there");
            consents.extend(self.consent_to(variable, &effect)?);
        }
        if let Some(key) = &endpoint.key
            && let Some(consent) = self.consent_to(
                key.variable.name,
                "your conversations would go to that account",
            )?
        {
            let own = self.without_folder();
            let provider = endpoint.provider;
            let is_users_choice =
                own.named_model()?.is_some() || own.default_provider()? == Some(provider);
            if !is_users_choice || own.key(provider)?.is_some() {
                consents.push(consent);
            }
        }
        Ok(consents)
    }

    /// Everything about models in this folder's `.env` that needs consent.
    pub fn model_consents(&self) -> Result<Vec<Consent>> {
        let mut consents = self.consents_of(PROVIDERS.iter().copied());
        consents.extend(self.consents_to_named_model()?);
        Ok(consents)
    }

    /// Those of [`Self::model_consents`] that the model of a new chat may need. A fault in the settings is left
    /// for when the model is chosen.
    pub fn first_model_consents(&self) -> Vec<Consent> {
        let mut consents = match (self.named_model(), self.default_provider()) {
            (Ok(Some(ModelName::Served(provider, _))), _) | (Ok(None), Ok(Some(provider))) => {
                self.consents_of([provider].into_iter())
            }
            (Ok(None), Ok(None)) => self.consents_of(PROVIDERS.iter().copied()),
            _ => Vec::new(),
        };
        consents.extend(self.consents_to_named_model().unwrap_or_default());
        consents
    }

    /// The same config, as it would be if the folder's `.env` said nothing about models.
    pub fn without_folders_model(&self) -> Self {
        let of_provider = |provider: &&'static Provider| {
            let keys = provider.keys.iter().map(|key| key.name);
            keys.chain([provider.url_variable])
        };
        let names = PROVIDERS.iter().flat_map(of_provider).chain([MODEL, API]);
        let mut config = self.clone();
        names.for_each(|name| config.variables.forget_folders(name));
        config
    }

    fn consents_of(&self, providers: impl Iterator<Item = &'static Provider>) -> Vec<Consent> {
        let endpoints = providers.filter_map(|provider| self.endpoint(provider).ok());
        endpoints.flat_map(|endpoint| endpoint.consents).collect()
    }

    /// `None` unless the folder's `.env` sets the variable to something that the user's own settings do not.
    fn consent_to(&self, name: &str, effect: &str) -> Result<Option<Consent>> {
        let Some(Variable {
            value,
            source: SetBy::Folder,
        }) = self.variables.get(name)?
        else {
            return Ok(None);
        };
        let own = self.variables.without_folder().get(name)?;
        let is_news = own.is_none_or(|own| own.value != value);
        Ok(is_news
            .then(|| Consent::for_variable(&self.folders.working, name, &value, effect.into())))
    }
}
