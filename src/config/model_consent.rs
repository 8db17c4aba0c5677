//! What a folder's `.env` needs consent for, where it has a say in the model.
//!
//! It may supply the key of a provider that the user has chosen and has no key for. Whatever picks the model, the
//! address or the account needs consent, since the conversation could go to somebody else.

use anyhow::Result;
use itertools::Itertools;

use super::endpoint::header_variables;
use super::{Config, Consent, Endpoint, ModelName, PROVIDERS, Provider};

const MODEL: &str = "HOBNOB_MODEL";
const API: &str = "HOBNOB_API";

/// Whether the model settings in the folder's `.env` count, once they have consent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FoldersModel {
    Considered,
    /// In so many of the project's folders, from the working one up.
    Declined {
        nearest: usize,
    },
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
        let mut consents = Vec::new();
        if let Some(variable) = address_variable {
            let effect = match endpoint.key.as_ref().map(|key| key.variable.name) {
                Some(key) => format!("your conversations and {key} would go there"),
                None => "your conversations would go there".into(),
            };
            consents.extend(self.consent_to(variable, &effect)?);
        }
        let effect = "your conversations would go to that account";
        if !endpoint.headers.is_empty() {
            for variable in header_variables(endpoint.provider) {
                consents.extend(self.consent_to(variable, effect)?);
            }
        }
        if let Some(key) = &endpoint.key
            && let Some(consent) = self.consent_to(key.variable.name, effect)?
        {
            let own = self.without_folder();
            let provider = endpoint.provider;
            let is_users_choice = match own.named_model()? {
                Some(name) => matches!(name, ModelName::Served(named, _) if named == provider),
                None => own.default_provider()? == Some(provider),
            };
            let names = provider.keys.iter().map(|key| key.name);
            let hides_another = !names
                .flat_map(|name| self.variables.setters_of(name))
                .all_equal();
            if !is_users_choice || hides_another || own.key(provider)?.is_some() {
                consents.push(consent);
            }
        }
        Ok(consents)
    }

    /// Everything about models in this folder's `.env` that needs consent.
    pub fn model_consents(&self) -> Result<Vec<Consent>> {
        let mut consents = self.consents_of(PROVIDERS);
        consents.extend(self.consents_to_named_model()?);
        Ok(consents)
    }

    /// Those of [`Self::model_consents`] that the model of a new chat may need. A fault in the settings is left
    /// for when the model is chosen.
    pub fn first_model_consents(&self) -> Vec<Consent> {
        let mut consents = match (self.named_model(), self.default_provider()) {
            (Ok(Some(ModelName::Served(provider, _))), _) | (Ok(None), Ok(Some(provider))) => {
                self.consents_of(&[provider])
            }
            (Ok(None), Ok(None)) => self.consents_of(PROVIDERS),
            _ => Vec::new(),
        };
        consents.extend(self.consents_to_named_model().unwrap_or_default());
        consents
    }

    /// The same config, read again, with or without what the folder's `.env` says about models.
    pub fn with_folders_model(&self, choice: FoldersModel) -> Self {
        let mut config = self.clone();
        config.folders_model = choice;
        config.reload()
    }

    /// The same config, without the model settings of as few of the nearest folders as leaves none that lack consent.
    pub fn without_untrusted_model(&self) -> Result<Self> {
        let mut nearest = 1;
        loop {
            let config = self.with_folders_model(FoldersModel::Declined { nearest });
            let missing = self.trust().missing(&config.first_model_consents())?;
            if missing.is_empty() || nearest == self.folders.project.len() {
                return Ok(config);
            }
            nearest += 1;
        }
    }

    pub(super) fn drop_folders_model(&mut self, nearest: usize) {
        let mut names = vec![MODEL, API];
        for provider in PROVIDERS {
            names.push(provider.url_variable);
            names.extend(header_variables(provider));
            names.extend(provider.keys.iter().map(|key| key.name));
        }
        self.variables
            .ignore(&names, &self.folders.project[..nearest]);
    }

    fn consents_of(&self, providers: &[&'static Provider]) -> Vec<Consent> {
        let consents = |provider| self.endpoint(provider).map(|endpoint| endpoint.consents);
        providers.iter().copied().flat_map(consents).concat()
    }

    /// `None` unless the folder's `.env` sets the variable to something that the user's own settings do not.
    fn consent_to(&self, name: &str, effect: &str) -> Result<Option<Consent>> {
        let Some(found) = self.variables.get(name)?.filter(|found| found.is_folders) else {
            return Ok(None);
        };
        let is_news = self.variables.users_value(name)?.as_ref() != Some(&found.value);
        Ok(is_news.then(|| {
            Consent::for_variable(self.folder_that_sets(name), name, &found.value, effect)
        }))
    }
}
