//! An MCP server to copy. Stdout carries the protocol, so log to stderr, which `/logs` shows.

use rmcp::handler::server::wrapper::Parameters;
use rmcp::{ServerHandler, ServiceExt, tool, tool_handler, tool_router};

#[derive(Clone)]
struct Words;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Passage {
    /// The model reads this, and the comment on the tool
    text: String,
}

#[tool_router]
impl Words {
    /// Count the words in a text.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    fn count_words(&self, Parameters(Passage { text }): Parameters<Passage>) -> String {
        text.split_whitespace().count().to_string()
    }
}

#[tool_handler]
impl ServerHandler for Words {}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    Words
        .serve(rmcp::transport::stdio())
        .await?
        .waiting()
        .await?;
    Ok(())
}
