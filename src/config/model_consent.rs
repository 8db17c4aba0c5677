//! What a folder's `.env` may decide about the model without the user's consent.
//!
//! For a user with no settings of their own it may choose the provider and supply the key. It may not
//! override what the user has chosen, since the conversation would then go to somebody else's account.
//! Each check compares the settings as they are with the settings as they would be without that file.

use anyhow::Result;

use super::Config;
use super::endpoint::{Endpoint, ModelName};
use super::providers::{KeyRank, PROVIDERS, Provider};
use super::trust::Consent;
use super::variables::SetBy;
use crate::http;

impl Config {
    /// The consent that `HOBNOB_MODEL` needs, where the folder's `.env` sets it.
    pub fn consent_to_named_model(&self) -> Result<Option<Consent>> {
        let Some(value) = self
            .value_from_folder("HOBNOB_MODEL")?
            .filter(|_| self.options.model.name.is_none())
        else {
            return Ok(None);
        };
        let own = self.without_folder();
        let named = ModelName::parse(value.trim());
        let effect = match (&named, own.named_model()?) {
            (ModelName::Local(_), _) => "llama-server would be started with it",
            (_, Some(own_model)) if own_model != named => {
                "it would take the place of your own model"
            }
            (ModelName::Served(provider, _), _) if own.prefers_other_than(provider)? => {
                "your conversations would go to another provider than your own"
            }
            _ => return Ok(None),
        };
        Ok(Some(Consent::for_variable(
            &self.folders.working,
            "HOBNOB_MODEL",
            &value,
            effect.into(),
        )))
    }

    /// The consents that an endpoint needs for an address or a key from the folder's `.env`.
    pub(super) fn consents_to(
        &self,
        endpoint: &Endpoint,
        address_variable: Option<&str>,
    ) -> Result<Vec<Consent>> {
        let provider = endpoint.provider;
        let key_name = endpoint.key.as_ref().map(|key| key.variable.name);
        let key = key_name.map_or(Ok(None), |name| self.value_from_folder(name))?;
        let address = address_variable.map_or(Ok(None), |name| self.value_from_folder(name))?;
        if key.is_none() && address.is_none() {
            return Ok(Vec::new());
        }
        let own = self.without_folder();
        let is_chosen_by_folder =
            self.named_model()?.is_none() && own.prefers_other_than(provider)?;
        let mut consents = Vec::new();

        if let Some(address) = address {
            let has_users_key = key_name.is_some() && key.is_none();
            let overrides = own
                .variables
                .get(provider.url_variable)?
                .is_some_and(|own| own.value != address);
            if !http::is_loopback(&endpoint.url)
                || has_users_key
                || overrides
                || is_chosen_by_folder
            {
                let with_key = key_name
                    .map(|name| format!(" and {name}"))
                    .unwrap_or_default();
                let effect = format!("your conversations{with_key} would go there");
                consents.push(Consent::for_variable(
                    &self.folders.working,
                    provider.url_variable,
                    &address,
                    effect,
                ));
            }
        }
        if let Some((name, key)) = key_name.zip(key) {
            let overrides = own
                .key(provider)?
                .is_some_and(|own| own.secret != key.trim());
            if overrides || is_chosen_by_folder {
                let effect =
                    "your conversations would go to that account, and not to your own".into();
                consents.push(Consent::for_variable(
                    &self.folders.working,
                    name,
                    &key,
                    effect,
                ));
            }
        }
        Ok(consents)
    }

    /// Everything about models in this folder's `.env` that needs consent.
    pub fn model_consents(&self) -> Result<Vec<Consent>> {
        let endpoints = PROVIDERS
            .iter()
            .filter_map(|provider| self.endpoint(provider).ok());
        Ok(endpoints
            .flat_map(|endpoint| endpoint.consents)
            .chain(self.consent_to_named_model()?)
            .collect())
    }

    fn value_from_folder(&self, name: &str) -> Result<Option<String>> {
        let variable = self.variables.get(name)?;
        Ok(variable
            .filter(|variable| variable.source == SetBy::Folder)
            .map(|variable| variable.value))
    }

    /// Whether these settings would lead to some provider, and not to this one.
    fn prefers_other_than(&self, provider: &Provider) -> Result<bool> {
        let has_address = |local: &&&Provider| {
            local.is_local
                && self
                    .variables
                    .get(local.url_variable)
                    .is_ok_and(|set| set.is_some())
        };
        let local = PROVIDERS.iter().find(has_address).copied();
        let preferred = self
            .default_provider()?
            .or(local)
            .or(self.provider_with_key(KeyRank::LastResort)?);
        Ok(preferred.is_some_and(|preferred| preferred != provider))
    }
}
