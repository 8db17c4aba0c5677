//! What we tell a server that we can do, and the answers to what it then asks of us.
//!
//! A legacy server sends its questions as requests, and a modern one returns them in a result. Both come to
//! [`Handler::answer`].
#![allow(deprecated, reason = "servers still use roots and sampling")]

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use rmcp::model::{
    ClientConfig, CreateMessageRequestParams, CreateMessageResult, ElicitRequestParams,
    ElicitResult, ElicitationCapability, ErrorCode, Implementation, ListRootsResult,
    ProtocolVersion, SKILLS_EXTENSION_ID,
};
use rmcp::service::RequestContext;
use rmcp::{ClientHandler, ErrorData, RoleClient};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::elicitation::elicit;
use super::scope::sample;
use super::{Failure, RequestScope, Wire, roots};
use crate::json::Lenient;

const TASKS: &str = "io.modelcontextprotocol/tasks";

/// Our side of one connection.
#[derive(Clone)]
pub struct Handler {
    pub wire: Arc<Wire>,
    pub roots: Vec<PathBuf>,
}

impl Handler {
    /// The result for a server's question during one of `scopes`. The error is the reason for refusing it.
    async fn answer(
        &self,
        method: &str,
        params: &Value,
        scopes: &[Arc<RequestScope>],
    ) -> Result<Value> {
        match method {
            "elicitation/create" => Ok(elicit(&self.wire, params, scopes).await),
            "roots/list" => roots::list(&self.roots, &self.wire),
            "sampling/createMessage" => sample(&self.wire.server, params, scopes).await,
            _ => bail!("it asked for {method}, which hobnob does not offer"),
        }
    }

    /// The results for the `inputRequests` of a modern server, by their keys.
    pub async fn answer_all(
        &self,
        requests: impl IntoIterator<Item = (&String, &Value)>,
        scope: &Arc<RequestScope>,
    ) -> Result<Value, Failure> {
        let scopes = [scope.clone()];
        let mut responses = json!({});
        for (key, request) in requests {
            let answering = self.answer(request["method"].text(), &request["params"], &scopes);
            responses[key] = answering.await.map_err(Failure::unfinished)?;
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
        let scopes = self.wire.open_scopes();
        let answering = self.answer(method, &params, &scopes);
        let result = context.ct.run_until_cancelled(answering).await;
        let result = result.unwrap_or_else(|| bail!("it was cancelled"));
        let result = result.map_err(|reason| ErrorData::new(REFUSED, reason.to_string(), None))?;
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
        let forms = ElicitationCapability::new().with_form(Default::default());
        capabilities.elicitation = Some(forms.with_url(Default::default()));
        capabilities.sampling = Some(Default::default());
        capabilities.roots = (!self.roots.is_empty()).then(Default::default);
        let extensions = [TASKS, SKILLS_EXTENSION_ID].map(|name| (name.into(), Default::default()));
        capabilities.extensions = Some(extensions.into());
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
