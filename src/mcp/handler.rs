//! What we tell a server that we can do, and the answers to what it then asks of us.
//!
//! A legacy server sends its questions as requests, and a modern one returns them in a result. Both come to
//! [`Handler::answer`].
#![allow(deprecated, reason = "servers still use roots and sampling")]

use std::path::PathBuf;
use std::sync::Arc;

use rmcp::model::{
    ClientConfig, CreateMessageRequestParams, CreateMessageResult, ElicitRequestParams,
    ElicitResult, ElicitationCapability, ErrorCode, Implementation, ListRootsResult,
    ProtocolVersion,
};
use rmcp::service::RequestContext;
use rmcp::{ClientHandler, ErrorData, RoleClient};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::elicitation::elicit;
use super::roots;
use super::sampling::SamplingDesk;
use super::transport::wire::Wire;

const TASKS: &str = "io.modelcontextprotocol/tasks";

/// Our side of one connection.
#[derive(Clone)]
pub struct Handler {
    pub wire: Arc<Wire>,
    pub roots: Vec<PathBuf>,
    pub sampling: SamplingDesk,
}

impl Handler {
    /// The result for one of a server's requests, or the reason for refusing it.
    pub async fn answer(&self, method: &str, params: &Value) -> Result<Value, String> {
        match method {
            "elicitation/create" => Ok(elicit(&self.wire, params).await),
            "roots/list" => roots::list(&self.roots, &self.wire),
            "sampling/createMessage" => self.sampling.ask(&self.wire, params).await,
            _ => Err(format!(
                "it asked for {method}, which hobnob does not offer"
            )),
        }
    }

    /// The results for the `inputRequests` of a modern server, by their keys.
    pub async fn answer_all(
        &self,
        requests: impl Iterator<Item = (&String, &Value)>,
    ) -> Result<Value, String> {
        let mut responses = json!({});
        for (key, request) in requests {
            responses[key] = self
                .answer(
                    request["method"].as_str().unwrap_or_default(),
                    &request["params"],
                )
                .await?;
        }
        Ok(responses)
    }

    async fn respond<T: DeserializeOwned>(
        &self,
        method: &str,
        params: Value,
        context: RequestContext<RoleClient>,
    ) -> Result<T, ErrorData> {
        /// What the specification gives for a request that the user has rejected.
        const REFUSED: ErrorCode = ErrorCode(-1);
        let answer = context
            .ct
            .run_until_cancelled(self.answer(method, &params))
            .await;
        let result = answer.unwrap_or_else(|| Err("it was cancelled".into()));
        let result = result.map_err(|reason| ErrorData::new(REFUSED, reason, None))?;
        serde_json::from_str(&result.to_string())
            .map_err(|error| ErrorData::internal_error(error.to_string(), None))
    }
}

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        let mut config = ClientConfig::default();
        config.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        config.client_info = Implementation::new("hobnob", env!("CARGO_PKG_VERSION"));
        let capabilities = &mut config.capabilities;
        capabilities.elicitation = Some(
            ElicitationCapability::new()
                .with_form(Default::default())
                .with_url(Default::default()),
        );
        capabilities.sampling = Some(Default::default());
        capabilities.roots = (!self.roots.is_empty()).then(Default::default);
        capabilities.extensions = Some(
            [TASKS, rmcp::model::SKILLS_EXTENSION_ID]
                .map(|name| (name.into(), Default::default()))
                .into(),
        );
        config
    }

    async fn create_elicitation(
        &self,
        request: ElicitRequestParams,
        context: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        self.respond("elicitation/create", json!(request), context)
            .await
    }

    async fn list_roots(
        &self,
        context: RequestContext<RoleClient>,
    ) -> Result<ListRootsResult, ErrorData> {
        self.respond("roots/list", Value::Null, context).await
    }

    async fn create_message(
        &self,
        request: CreateMessageRequestParams,
        context: RequestContext<RoleClient>,
    ) -> Result<CreateMessageResult, ErrorData> {
        self.respond("sampling/createMessage", json!(request), context)
            .await
    }
}
