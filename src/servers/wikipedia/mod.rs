//! `hobnob serve wikipedia`.

mod api;
mod cache;
mod prompts;

use anyhow::{Result, bail};
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::{
    CallToolResult, CompleteRequestParams, CompleteResult, CompletionInfo, GetPromptRequestParams,
    GetPromptResponse, GetPromptResult, ListPromptsResult, ListResourceTemplatesResult,
    ListResourcesResult, PaginatedRequestParams, PromptMessage, ReadResourceRequestParams,
    ReadResourceResponse, ReadResourceResult, Resource, ResourceContents, ResourceTemplate, Role,
    ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, tool, tool_handler, tool_router};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::{answer, describe};
use crate::config::Config;
use crate::mcp::catalog::uri_template::escape_variable;
use crate::text::{count, digest, foreign};
use api::{Length, Wiki, WikiPage};
use cache::{Cache, Topic};

const TOPICS: &str = "wiki://topics";
/// The list goes into every conversation, so it must not grow without end.
const MAX_LISTED_TOPICS: usize = 200;

type Asking = RequestContext<RoleServer>;

#[derive(Clone)]
pub struct Wikipedia {
    wiki: Wiki,
    cache: Cache,
}

#[derive(Deserialize, JsonSchema)]
struct TopicSearch {
    topic: String,
    #[serde(default = "super::default_limit")]
    #[schemars(range(min = 1, max = 50))]
    max_results: usize,
}

#[derive(Deserialize, JsonSchema)]
struct Article {
    article_title: String,
}

#[derive(Deserialize, JsonSchema)]
struct NameArgument {
    name: String,
}

#[tool_router]
impl Wikipedia {
    /// A server for the wiki at `api_url`, or else for the Wikipedia in `language`.
    pub fn new(
        api_url: Option<Url>,
        language: &str,
        contact: Option<String>,
        config: &Config,
    ) -> Result<Self> {
        let url = api_url.map_or_else(
            || Url::parse(&format!("https://{language}.wikipedia.org/w/api.php")),
            Ok,
        )?;
        let folder = config
            .folders
            .cache
            .join("wikipedia")
            .join(digest(url.as_str()));
        let contact = contact
            .as_deref()
            .or(config.variables.real(api::CONTACT_VARIABLE));
        Ok(Self {
            wiki: Wiki::new(url, contact)?,
            cache: Cache::new(folder, config.options.saving),
        })
    }

    /// Search Wikipedia for articles on a topic.
    #[tool(annotations(read_only_hint = true, open_world_hint = true))]
    async fn search_articles(
        &self,
        Parameters(TopicSearch { topic, max_results }): Parameters<TopicSearch>,
    ) -> CallToolResult {
        answer(
            self.search(foreign::one_line(&topic), max_results.clamp(1, 50))
                .await,
        )
    }

    /// Get the whole text of a Wikipedia article.
    #[tool(annotations(read_only_hint = true, open_world_hint = true))]
    async fn get_article_content(
        &self,
        Parameters(Article { article_title }): Parameters<Article>,
    ) -> CallToolResult {
        answer(
            self.wiki
                .page(&article_title, Length::Whole)
                .await
                .map(|page| {
                    let redirect = page
                        .redirected_from
                        .map(|from| format!(" (redirected from {from})"))
                        .unwrap_or_default();
                    format!("# {}{redirect}\n{}\n\n{}", page.title, page.url, page.text)
                }),
        )
    }

    /// Get Wikipedia's summary of a person or a fictional character, with its link.
    #[tool(
        name = "characterDetails",
        annotations(read_only_hint = true, open_world_hint = true)
    )]
    async fn character_details(
        &self,
        Parameters(NameArgument { name }): Parameters<NameArgument>,
    ) -> CallToolResult {
        answer(
            self.wiki
                .page(&name, Length::Introduction)
                .await
                .map(|page| summary(&page)),
        )
    }

    /// Get Wikipedia's summary of a place, with its link and coordinates.
    #[tool(annotations(read_only_hint = true, open_world_hint = true))]
    async fn place(
        &self,
        Parameters(NameArgument { name }): Parameters<NameArgument>,
    ) -> CallToolResult {
        answer(
            self.wiki
                .page(&name, Length::Introduction)
                .await
                .map(|page| {
                    let mut summary = summary(&page);
                    if let Some((latitude, longitude)) = page.coordinates {
                        summary["coordinates"] =
                            json!({"latitude": latitude, "longitude": longitude});
                    }
                    summary
                }),
        )
    }

    async fn search(&self, topic: String, limit: usize) -> Result<String> {
        if topic.is_empty() {
            bail!("The topic is empty.");
        }
        let found = Topic {
            articles: self.wiki.search(&topic, limit).await?,
            topic,
        };
        if found.articles.is_empty() {
            return Ok(format!("No articles were found for '{}'.", found.topic));
        }
        let unsaved = self
            .cache
            .store(&found)
            .err()
            .map(|error| format!("\n(Not cached: {error:#})"));
        Ok(listing(&found) + &unsaved.unwrap_or_default())
    }

    fn topic_list(&self) -> String {
        let topics = self.cache.topics();
        if topics.is_empty() {
            // The list is in the shipped `context`, where any words would go into every conversation.
            return String::new();
        }
        // A topic that is itself called "topics" is reached by another spelling.
        let uri = |topic: &str| {
            format!(
                "wiki://{}",
                if topic == "topics" {
                    "Topics".into()
                } else {
                    escape_variable(topic)
                }
            )
        };
        let lines: String = topics
            .iter()
            .take(MAX_LISTED_TOPICS)
            .map(|topic| format!("\n- {topic}: {}", uri(topic)))
            .collect();
        format!(
            "{} searched on Wikipedia so far:{lines}",
            count(topics.len(), "topic")
        )
    }
}

fn summary(page: &WikiPage) -> Value {
    let mut summary = json!({"title": page.title, "summary": page.text, "url": page.url});
    if let Some(from) = &page.redirected_from {
        summary["redirected_from"] = from.as_str().into();
    }
    summary
}

fn listing(Topic { topic, articles }: &Topic) -> String {
    let lines: String = articles
        .iter()
        .map(|hit| format!("\n- {}: {}", hit.title, hit.snippet))
        .collect();
    format!("Articles on {topic}:{lines}")
}

#[tool_handler]
impl ServerHandler for Wikipedia {
    fn get_info(&self) -> ServerConfig {
        describe(
            "wikipedia",
            ServerCapabilities::builder()
                .enable_tools()
                .enable_resources()
                .enable_prompts()
                .enable_completions()
                .build(),
        )
    }

    async fn list_resources(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Asking,
    ) -> Result<ListResourcesResult, ErrorData> {
        let topics = Resource::new(TOPICS, "topics").with_description("The topics searched so far");
        Ok(ListResourcesResult::with_all_items(vec![
            topics.with_mime_type("text/plain"),
        ]))
    }

    async fn list_resource_templates(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Asking,
    ) -> Result<ListResourceTemplatesResult, ErrorData> {
        let topic = ResourceTemplate::new("wiki://{topic}", "topic")
            .with_description("The articles found for a searched topic");
        Ok(ListResourceTemplatesResult::with_all_items(vec![
            topic.with_mime_type("text/plain"),
        ]))
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        _: Asking,
    ) -> Result<ReadResourceResponse, ErrorData> {
        let text = match request.uri.strip_prefix("wiki://") {
            Some("topics") => Some(self.topic_list()),
            Some(topic) => {
                let decoded = percent_encoding::percent_decode_str(topic).decode_utf8_lossy();
                self.cache
                    .load(&decoded)
                    .or_else(|| self.cache.load(topic))
                    .as_ref()
                    .map(listing)
            }
            None => None,
        };
        let missing = || {
            ErrorData::resource_not_found(
                format!(
                    "{} has not been searched yet. Use search_articles first.",
                    request.uri
                ),
                None,
            )
        };
        Ok(ReadResourceResult::new(vec![ResourceContents::text(
            text.ok_or_else(missing)?,
            &request.uri,
        )])
        .into())
    }

    async fn list_prompts(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Asking,
    ) -> Result<ListPromptsResult, ErrorData> {
        Ok(ListPromptsResult::with_all_items(prompts::list()))
    }

    async fn get_prompt(
        &self,
        request: GetPromptRequestParams,
        _: Asking,
    ) -> Result<GetPromptResponse, ErrorData> {
        Ok(GetPromptResult::new(vec![PromptMessage::new_text(
            Role::User,
            prompts::text(&request)?,
        )])
        .into())
    }

    async fn complete(
        &self,
        request: CompleteRequestParams,
        _: Asking,
    ) -> Result<CompleteResult, ErrorData> {
        let mut values = match request.argument.name.as_str() {
            "difficulty" => prompts::DIFFICULTIES.map(String::from).into(),
            "topic" => self.cache.topics(),
            _ => self
                .cache
                .topics()
                .iter()
                .filter_map(|topic| self.cache.load(topic))
                .flat_map(|found| found.articles)
                .map(|hit| hit.title)
                .collect(),
        };
        let typed = cache::normalise(&request.argument.value);
        values.retain(|value: &String| cache::normalise(value).starts_with(&typed));
        values.truncate(CompletionInfo::MAX_VALUES);
        Ok(CompleteResult::new(
            CompletionInfo::new(values).map_err(|error| ErrorData::internal_error(error, None))?,
        ))
    }
}
