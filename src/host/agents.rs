//! The model of an agent.

use anyhow::Result;
use async_trait::async_trait;

use super::Host;
use super::models::look_up;
use crate::config::{Agent, ModelName};
use crate::llm::Model;
use crate::session::AgentModels;

/// A file that was written for another host names a model of that host's maker.
const MAKERS: [&str; 3] = ["claude-", "gemini-", "gpt-"];

#[async_trait(?Send)]
impl AgentModels for Host {
    async fn model_of(&self, agent: &Agent, present: Option<&Model>) -> Result<Option<Model>> {
        let Some(name) = &agent.model else {
            return Ok(None);
        };
        self.require_consent(&agent.consent).await?;
        if present.is_some_and(|model| [model.label(), model.name()].contains(&&**name)) {
            return Ok(None);
        }
        if let Some(named) = ModelName::with_provider(name) {
            return Ok(Some(Box::pin(self.named_model(named)).await?));
        }
        if !present.is_some_and(Model::is_run_by_us) {
            let endpoint = Box::pin(self.present_endpoint(present)).await?;
            self.require_consent(&endpoint.consents).await?;
            let model = self.model_at(endpoint, name)?;
            let is_a_makers = MAKERS.iter().any(|maker| name.contains(maker));
            if !is_a_makers || look_up(&model).await.is_none() {
                return Ok(Some(model));
            }
        }
        self.reporter.warn(format!(
            "Ignored in the agent {}: the model {name}, which this endpoint does not have.",
            agent.name
        ));
        Ok(None)
    }
}
