//! The client that the official conformance suite runs: hobnob's own connection and OAuth code, with a user
//! who agrees to everything. It uses all that a server offers, except where a scenario prescribes its steps.

use std::sync::Arc;

use anyhow::{Context, Result};
use hobnob::config::Config;
use hobnob::config::Options;
use hobnob::config::ServerSpec;
use hobnob::config::Variables;
use hobnob::config::{Grant, OAuth};
use hobnob::mcp::{Hub, RequestScope, ResourceResult};
use hobnob::protocol::{Attendance, FormAnswer, FormWish, News, Question, Reporter, ServerForm};
use serde_json::{Value, json};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let url = std::env::args()
        .nth(1)
        .context("usage: conformance URL")?
        .parse()?;
    let context: Value =
        std::env::var("MCP_CONFORMANCE_CONTEXT").map_or(Ok(Value::Null), |text| text.parse())?;
    let scenario = std::env::var("MCP_CONFORMANCE_SCENARIO").unwrap_or_default();
    let oauth = OAuth {
        client_id: context["client_id"].as_str().map(String::from),
        client_secret: context["client_secret"].as_str().map(String::from),
        private_key: context["private_key_pem"].as_str().map(String::from),
        signing_algorithm: context["signing_algorithm"].as_str().map(String::from),
        grant: scenario
            .contains("client-credentials")
            .then_some(Grant::ClientCredentials),
        client_metadata_url: Some("https://conformance-test.local/client-metadata.json".into()),
        ..OAuth::default()
    };
    let home = tempfile::tempdir()?;
    let mut config = Config::without_dotenv(Options::default(), Variables::from_process())?;
    (config.folders.data, config.folders.cache) = (home.path().into(), home.path().into());

    let (reporter, mut updates) = Reporter::channel(Attendance::Attended);
    tokio::spawn(async move {
        while let Some(update) = updates.recv().await {
            if let News::Question(question) = update.news {
                agree(question).await;
            }
        }
    });
    let hub = Hub::new(&config, reporter.clone(), Default::default(), [].into());
    let scope = Arc::new(RequestScope::new("", "", &reporter));
    hub.apply(vec![ServerSpec::at(url, oauth)]);
    use_everything(&hub, &context, &scope).await;
    if scenario.starts_with("sep-2640-client-verify") {
        let _ = load_skills(&hub, &scope).await;
    }
    hub.close().await;
    Ok(())
}

/// Failures are the suite's to judge: some scenarios expect them.
async fn use_everything(hub: &Hub, context: &Value, scope: &Arc<RequestScope>) {
    let server = hub.servers().remove(0);
    server.started().await;
    let catalog = hub.refresh().await;
    let send = async |method: &str, params: Value| _ = server.request(method, &params, scope).await;
    if let (Ok(subject), Ok(echo)) = (
        catalog.tool("json_schema_2020_12_tool"),
        catalog.tool("json_schema_echo"),
    ) {
        let arguments = json!({"schema": subject.definition.schema()});
        send(
            "tools/call",
            json!({"name": echo.definition.name, "arguments": arguments}),
        )
        .await;
        return;
    }
    let all = || {
        catalog
            .tools
            .iter()
            .map(|entry| json!({"name": entry.name, "arguments": fill(entry.definition.schema())}))
            .collect()
    };
    for call in context["toolCalls"].as_array().cloned().unwrap_or_else(all) {
        if let Ok(entry) = catalog.tool(call["name"].as_str().unwrap_or_default()) {
            send(
                "tools/call",
                json!({"name": entry.definition.name, "arguments": call["arguments"]}),
            )
            .await;
        }
    }
    for (_, resource) in catalog
        .resources()
        .filter(|(_, resource)| !resource.is_template)
    {
        send("resources/read", json!({"uri": resource.uri})).await;
    }
    for prompt in &server.offer().prompts {
        send("prompts/get", json!({"name": prompt.name, "arguments": {}})).await;
    }
}

/// Reads each skill, and then its other files.
async fn load_skills(hub: &Hub, scope: &Arc<RequestScope>) -> Result<()> {
    let server = hub.servers().remove(0);
    for skill in &server.offer().skills {
        for file in ["SKILL.md".into()].into_iter().chain(skill.other_files()) {
            let uri = skill.uri_of(&file)?;
            let result = server
                .request("resources/read", &json!({"uri": uri}), scope)
                .await?;
            skill.verified(&uri, &ResourceResult(result))?;
        }
    }
    Ok(())
}

/// Each property's default or, for a required one, any value of its type.
fn fill(schema: &Value) -> Value {
    let is_required = |name: &str| {
        schema["required"]
            .as_array()
            .is_some_and(|names| names.contains(&name.into()))
    };
    let fields = schema["properties"]
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(|(name, property)| {
            let any = match property["type"].as_str() {
                Some("number" | "integer") => json!(1),
                Some("boolean") => json!(true),
                _ => json!("text"),
            };
            Some((
                name,
                property
                    .get("default")
                    .cloned()
                    .or(is_required(name).then_some(any))?,
            ))
        });
    fields.collect()
}

async fn agree(question: Question) {
    match question {
        Question::Confirm { reply, .. } => _ = reply.send(true),
        Question::Form {
            form:
                ServerForm {
                    wish: FormWish::Fill(schema),
                    ..
                },
            reply,
        } => _ = reply.send(FormAnswer::Accept(Some(fill(&schema)))),
        // As a browser would, it follows the redirect to the loopback callback.
        Question::Authorize { url, .. } => _ = reqwest::get(url).await,
        _ => {}
    }
}
