//! What a folder's `.env` needs consent for, where it has a say in the model.
//!
//! It may supply the key of a provider that the user has chosen and has no key for. Whatever picks the model, the
//! address or the account needs consent, since the conversation could go to somebody else.

use anyhow::Result;

use super::variables::{SetBy, Variable};
use super::{Config, Consent, Endpoint, ModelName, PROVIDERS, Provider};

const MODEL: &str = "HOBNOB_MODEL";
const API: &str = "HOBNOB_API";

/// Whether the model settings in the folder's `.env` count, once they have consent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FoldersModel {
    Considered,
    Declined,
}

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
            let is_users_choice = match own.named_model()? {
                Some(name) => matches!(name, ModelName::Served(named, _) if named == provider),
                None => own.default_provider()? == Some(provider),
            };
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

    /// The same config, read again, with or without what the folder's `.env` says about models.
    pub fn with_folders_model(&self, choice: FoldersModel) -> Self {
        let config = Self {
            folders_model: choice,
            ..self.clone()
        };
        config.reload()
    }

    pub(super) fn drop_folders_model_if_declined(&mut self) {
        let of_provider = |provider: &&'static Provider| {
            let keys = provider.keys.iter().map(|key| key.name);
            keys.chain([provider.url_variable])
        };
        if self.folders_model == FoldersModel::Declined {
            let names = PROVIDERS.iter().flat_map(of_provider).chain([MODEL, API]);
            names.for_each(|name| self.variables.forget_folders(name));
        }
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
