//! `hobnob serve wikipedia`: the tools, which ask the [`api`], the resources, which read the [`cache`] of
//! searches, and the [`prompts`].

mod api;
mod cache;
mod prompts;

use anyhow::{Result, ensure};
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

use super::options::WikiOptions;
use super::{answer, describe};
use crate::config::Config;
use crate::mcp::catalog::uri_template::escape_variable;
use crate::text::{count, digest, foreign};
use api::{Hit, Length, Wiki, WikiPage};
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
    /// A server for the wiki whose API is given, or else for the Wikipedia in the given language.
    pub fn new(options: WikiOptions, config: &Config) -> Result<Self> {
        let language = options.language;
        let url = match options.api_url {
            Some(url) => url,
            None => Url::parse(&format!("https://{language}.wikipedia.org/w/api.php"))?,
        };
        let caches = config.folders.cache.join("wikipedia");
        let usual_contact = config.variables.real(api::CONTACT_VARIABLE);
        Ok(Self {
            cache: Cache::new(caches.join(digest(url.as_str())), config.options.saving),
            wiki: Wiki::new(url, options.contact.as_deref().or(usual_contact))?,
        })
    }

    /// Search Wikipedia for articles on a topic.
    #[tool(annotations(read_only_hint = true, open_world_hint = true))]
    async fn search_articles(&self, Parameters(search): Parameters<TopicSearch>) -> CallToolResult {
        let topic = foreign::one_line(&search.topic);
        answer(self.search(topic, search.max_results.clamp(1, 50)).await)
    }

    /// Get the whole text of a Wikipedia article.
    #[tool(annotations(read_only_hint = true, open_world_hint = true))]
    async fn get_article_content(&self, Parameters(asked): Parameters<Article>) -> CallToolResult {
        let page = self.wiki.page(&asked.article_title, Length::Whole).await;
        answer(page.map(whole_text))
    }

    /// Get Wikipedia's summary of a person or a fictional character, with its link.
    #[tool(
        name = "characterDetails",
        annotations(read_only_hint = true, open_world_hint = true)
    )]
    async fn character_details(&self, Parameters(who): Parameters<NameArgument>) -> CallToolResult {
        let page = self.wiki.page(&who.name, Length::Introduction).await;
        answer(page.map(|page| summary(&page)))
    }

    /// Get Wikipedia's summary of a place, with its link and coordinates.
    #[tool(annotations(read_only_hint = true, open_world_hint = true))]
    async fn place(&self, Parameters(place): Parameters<NameArgument>) -> CallToolResult {
        let page = self.wiki.page(&place.name, Length::Introduction).await;
        answer(page.map(|page| {
            let mut summary = summary(&page);
            if let Some((latitude, longitude)) = page.coordinates {
                summary["coordinates"] = json!({"latitude": latitude, "longitude": longitude});
            }
            summary
        }))
    }

    async fn search(&self, topic: String, limit: usize) -> Result<String> {
        ensure!(!topic.is_empty(), "The topic is empty.");
        let articles = self.wiki.search(&topic, limit).await?;
        if articles.is_empty() {
            return Ok(format!("No articles were found for '{topic}'."));
        }
        let found = Topic { topic, articles };
        Ok(match self.cache.store(&found) {
            Ok(()) => listing(&found),
            Err(error) => format!("{}\n(Not cached: {error:#})", listing(&found)),
        })
    }

    fn topic_list(&self) -> String {
        let topics = self.cache.topics();
        if topics.is_empty() {
            // The list is in the shipped `context`, where any words would go into every conversation.
            return String::new();
        }
        let mut list = count(topics.len(), "topic") + " searched on Wikipedia so far:";
        for topic in topics.iter().take(MAX_LISTED_TOPICS) {
            // A topic that is itself called "topics" is reached by another spelling.
            let spelling = if topic == "topics" { "Topics" } else { topic };
            list += &format!("\n- {topic}: wiki://{}", escape_variable(spelling));
        }
        list
    }

    fn resource_text(&self, uri: &str) -> Option<String> {
        if uri == TOPICS {
            return Some(self.topic_list());
        }
        let topic = uri.strip_prefix("wiki://")?;
        let decoded = percent_encoding::percent_decode_str(topic).decode_utf8_lossy();
        let found = self.cache.load(&decoded);
        Some(listing(&found.or_else(|| self.cache.load(topic))?))
    }
}

fn whole_text(page: WikiPage) -> String {
    let mut heading = page.title;
    if let Some(from) = page.redirected_from {
        heading += &format!(" (redirected from {from})");
    }
    format!("# {heading}\n{}\n\n{}", page.url, page.text)
}

fn summary(page: &WikiPage) -> Value {
    let mut summary = json!({"title": page.title, "summary": page.text, "url": page.url});
    if let Some(from) = &page.redirected_from {
        summary["redirected_from"] = from.as_str().into();
    }
    summary
}

fn listing(Topic { topic, articles }: &Topic) -> String {
    let line = |hit: &Hit| format!("\n- {}: {}", hit.title, hit.snippet);
    let lines: String = articles.iter().map(line).collect();
    format!("Articles on {topic}:{lines}")
}

#[tool_handler]
impl ServerHandler for Wikipedia {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder()
            .enable_tools()
            .enable_resources()
            .enable_prompts()
            .enable_completions();
        describe("hobnob-wikipedia", capabilities.build())
    }

    async fn list_resources(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Asking,
    ) -> Result<ListResourcesResult, ErrorData> {
        let topics = Resource::new(TOPICS, "topics").with_description("The topics searched so far");
        let topics = topics.with_mime_type("text/plain");
        Ok(ListResourcesResult::with_all_items(vec![topics]))
    }

    async fn list_resource_templates(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Asking,
    ) -> Result<ListResourceTemplatesResult, ErrorData> {
        let topic = ResourceTemplate::new("wiki://{topic}", "topic")
            .with_description("The articles found for a searched topic")
            .with_mime_type("text/plain");
        Ok(ListResourceTemplatesResult::with_all_items(vec![topic]))
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        _: Asking,
    ) -> Result<ReadResourceResponse, ErrorData> {
        let uri = request.uri;
        let Some(text) = self.resource_text(&uri) else {
            let words = format!("{uri} has not been searched yet. Use search_articles first.");
            return Err(ErrorData::resource_not_found(words, None));
        };
        Ok(ReadResourceResult::new(vec![ResourceContents::text(text, uri)]).into())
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
        let text = prompts::text(&request)
            .map_err(|error| ErrorData::invalid_params(error.to_string(), None))?;
        Ok(GetPromptResult::new(vec![PromptMessage::new_text(Role::User, text)]).into())
    }

    async fn complete(
        &self,
        request: CompleteRequestParams,
        _: Asking,
    ) -> Result<CompleteResult, ErrorData> {
        let mut values = match request.argument.name.as_str() {
            "difficulty" => prompts::DIFFICULTIES.map(String::from).into(),
            "topic" => self.cache.topics(),
            _ => {
                let topics = self.cache.topics();
                let searches = topics.iter().filter_map(|topic| self.cache.load(topic));
                let hits = searches.flat_map(|found| found.articles);
                hits.map(|hit| hit.title).collect()
            }
        };
        let typed = cache::normalise(&request.argument.value);
        values.retain(|value: &String| cache::normalise(value).starts_with(&typed));
        values.truncate(CompletionInfo::MAX_VALUES);
        let completion =
            CompletionInfo::new(values).map_err(|error| ErrorData::internal_error(error, None))?;
        Ok(CompleteResult::new(completion))
    }
}
