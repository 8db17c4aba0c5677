//! `hobnob serve files`: the tools.
//!
//! Each file is reached through the [`folders`]. Before one is read or written, [`guard`] works out what that would
//! do, which is also what a host is told that inspects the call. [`edit`] replaces a stretch, and [`search`] walks.

mod edit;
mod folders;
mod guard;
mod search;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::{
    CallToolResult, ContentBlock, CustomRequest, CustomResult, ErrorCode, ServerCapabilities,
    ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, tool, tool_handler, tool_router};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::{answer, describe};
use crate::config::Config;
use crate::documents::{self, FileContent};
use crate::json::Lenient;
use crate::mcp::inspection::{INSPECT, Inspectable, Inspection, STAMP, WITHHELD, Withheld};
use crate::platform::files::MIB;
use crate::text::{byte_size, count, prefix};
use folders::ServedFolders;
use guard::{Examined, FileAction};
use search::Selection;

/// The most text in one result.
const MAX_READ: usize = 2 * MIB;

/// A write or an edit has no `await` in it, so no two of them can overlap.
#[derive(Clone)]
pub struct Files(Arc<ServedFolders>);

#[derive(Deserialize, JsonSchema)]
struct ReadArguments {
    path: String,
    /// The first line to give, counted from 1
    #[serde(default = "first_line")]
    start_line: usize,
    /// How many lines to give; 0 for all
    #[serde(default)]
    line_count: usize,
}

fn first_line() -> usize {
    1
}

#[derive(Deserialize, JsonSchema)]
struct ListArguments {
    /// Such as src/**/*.rs. With no slash, such as *.md, it is for names at any depth
    #[serde(default = "every_file")]
    glob: String,
}

fn every_file() -> String {
    "**".into()
}

#[derive(Deserialize, JsonSchema)]
struct SearchArguments {
    /// A regular expression for one line. Start it with (?i) to ignore case
    pattern: String,
    /// Search only these files, or this folder
    #[serde(default = "every_file")]
    glob: String,
}

#[derive(Deserialize, JsonSchema)]
struct WriteArguments {
    path: String,
    content: String,
}

#[derive(Deserialize, JsonSchema)]
struct EditArguments {
    path: String,
    /// Text that is in the file exactly once
    old: String,
    /// What takes its place
    new: String,
}

#[tool_router]
impl Files {
    pub fn new(folders: Vec<PathBuf>, config: &Config) -> Result<Self> {
        Ok(Self(ServedFolders::open(folders, &config.folders)?.into()))
    }

    /// Read a text file, the text of a PDF, or an image.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn read_file(
        &self,
        Parameters(arguments): Parameters<ReadArguments>,
        context: RequestContext<RoleServer>,
    ) -> CallToolResult {
        match self.read(&arguments, &context).await {
            Ok(content) => CallToolResult::success(content),
            Err(error) => answer(Err::<String, _>(error)),
        }
    }

    /// List the files whose paths match a glob.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn list_files(
        &self,
        Parameters(ListArguments { glob }): Parameters<ListArguments>,
        cancelled: CancellationToken,
    ) -> CallToolResult {
        let folders = self.0.clone();
        off_thread(move || Ok(Selection::new(&glob)?.list(&folders, &cancelled))).await
    }

    /// Find the lines in text files that match a pattern, as PATH:LINE:TEXT.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn search_files(
        &self,
        Parameters(SearchArguments { pattern, glob }): Parameters<SearchArguments>,
        context: RequestContext<RoleServer>,
    ) -> CallToolResult {
        let folders = self.0.clone();
        let withheld = context.meta.get(WITHHELD).map(Withheld::deserialize);
        let (withheld, cancelled) = (withheld.transpose(), context.ct);
        off_thread(move || {
            Selection::new(&glob)?.search(
                &pattern,
                &folders,
                withheld?.unwrap_or_default(),
                &cancelled,
            )
        })
        .await
    }

    /// Make a file, with its folders, or replace all of one.
    #[tool(annotations(
        read_only_hint = false,
        destructive_hint = true,
        idempotent_hint = true,
        open_world_hint = false
    ))]
    fn write_file(
        &self,
        Parameters(WriteArguments { path, content }): Parameters<WriteArguments>,
        context: RequestContext<RoleServer>,
    ) -> CallToolResult {
        let write = || {
            let file = self.approved(&path, FileAction::Write { content: &content }, &context)?;
            file.place.write(content.as_bytes())?;
            Ok(format!("Wrote {path}, {}.", byte_size(content.len())))
        };
        answer(write())
    }

    /// Replace one stretch of text in a file.
    #[tool(annotations(
        read_only_hint = false,
        destructive_hint = true,
        open_world_hint = false
    ))]
    fn edit_file(
        &self,
        Parameters(EditArguments { path, old, new }): Parameters<EditArguments>,
        context: RequestContext<RoleServer>,
    ) -> CallToolResult {
        let edit = || {
            let file = self.approved(
                &path,
                FileAction::Edit {
                    old: &old,
                    new: &new,
                },
                &context,
            )?;
            let edited = edit::replace_once(&file.content.unwrap_or_default(), &old, &new)?;
            file.place.write(&edited.content)?;
            Ok(format!("Edited {path} at line {}.", edited.line))
        };
        answer(edit())
    }

    /// The file, if it is still as it was when the call was inspected.
    fn approved<'a>(
        &'a self,
        path: &'a str,
        action: FileAction<'a>,
        context: &RequestContext<RoleServer>,
    ) -> Result<Examined<'a>> {
        let file = self.0.examine(path, action)?;
        file.check(context.meta.get(STAMP).and_then(Value::as_str))?;
        Ok(file)
    }

    async fn read(
        &self,
        arguments: &ReadArguments,
        context: &RequestContext<RoleServer>,
    ) -> Result<Vec<ContentBlock>> {
        let path = &arguments.path;
        let bytes = self.approved(path, FileAction::Read, context)?.content;
        let (text, damage) = match documents::read(&bytes.unwrap_or_default(), path).await? {
            FileContent::Text(text) => (text.text, text.damage),
            FileContent::Pdf(pdf) if pdf.is_textless() => {
                bail!("{path} has no text. It may be a scan.")
            }
            FileContent::Pdf(pdf) => (pdf.text(), None),
            FileContent::Photo { image, .. } => {
                return Ok(vec![ContentBlock::image(image.base64, image.media_type)]);
            }
        };
        let mut blocks = wanted_lines(&text, arguments)?;
        blocks.extend(damage.map(|damage| format!("[{damage}]")));
        Ok(blocks.into_iter().map(ContentBlock::text).collect())
    }

    fn inspect(&self, call: &Value) -> Inspection {
        let argument = |name| call["arguments"][name].text();
        let action = match call["name"].text() {
            "write_file" => FileAction::Write {
                content: argument("content"),
            },
            "edit_file" => FileAction::Edit {
                old: argument("old"),
                new: argument("new"),
            },
            _ => FileAction::Read,
        };
        match self.0.examine(argument("path"), action) {
            Ok(file) => file.inspection(&self.0),
            // No file has this stamp, so the call cannot succeed by a change that nobody has seen.
            Err(error) => Inspection {
                stamp: Some(String::new()),
                failure: Some(format!("{error:#}")),
                ..Inspection::default()
            },
        }
    }
}

async fn off_thread(work: impl FnOnce() -> Result<String> + Send + 'static) -> CallToolResult {
    answer(
        spawn_blocking(work)
            .await
            .unwrap_or_else(|error| Err(error.into())),
    )
}

/// The lines exactly as the file has them, and then a note if they had to be cut.
fn wanted_lines(text: &str, arguments: &ReadArguments) -> Result<Vec<String>> {
    let lines = || text.split_inclusive('\n');
    let skipped = arguments.start_line.saturating_sub(1);
    let total = || count(lines().count(), "line");
    ensure!(
        skipped == 0 || skipped < lines().count(),
        "The file has only {}.",
        total()
    );
    let most = if arguments.line_count == 0 {
        usize::MAX
    } else {
        arguments.line_count
    };
    let wanted: String = lines().skip(skipped).take(most).collect();
    if wanted.len() <= MAX_READ {
        return Ok(vec![wanted]);
    }
    let part = prefix(&wanted, MAX_READ);
    let Some(last_break) = part.rfind('\n') else {
        let note = format!("[The line is cut here. The file has {}.]", total());
        return Ok(vec![part.into(), note]);
    };
    let next = skipped + part.matches('\n').count() + 1;
    let note = format!(
        "[The file has {}. Read on with start_line {next}.]",
        total()
    );
    Ok(vec![part[..=last_break].into(), note])
}

#[tool_handler]
impl ServerHandler for Files {
    fn get_info(&self) -> ServerConfig {
        let mut info = describe(
            "hobnob-files",
            ServerCapabilities::builder().enable_tools().build(),
        );
        let inspectable = Inspectable {
            tools: ["read_file", "write_file", "edit_file"]
                .map(String::from)
                .into(),
            folder: self.0.first().to_string_lossy().into_owned().into(),
        };
        let declared = json!(inspectable).as_object().cloned().unwrap_or_default();
        info.capabilities.experimental = Some([(INSPECT.into(), declared)].into());
        let folders = self
            .0
            .all
            .iter()
            .map(|folder| folder.path.display())
            .join(", ");
        let start = if self.0.all.len() > 1 {
            "the first"
        } else {
            "it"
        };
        info.with_instructions(format!(
            "The user's files are in {folders}. Give paths relative to {start}."
        ))
    }

    async fn on_custom_request(
        &self,
        request: CustomRequest,
        _: RequestContext<RoleServer>,
    ) -> Result<CustomResult, ErrorData> {
        if request.method != INSPECT {
            return Err(ErrorData::new(
                ErrorCode::METHOD_NOT_FOUND,
                request.method,
                None,
            ));
        }
        Ok(CustomResult(json!(
            self.inspect(&request.params.unwrap_or_default())
        )))
    }
}
