//! From a file or a folder to the parts of the user's message that hold it.

use std::iter::once;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;

use super::Session;
use crate::config::Config;
use crate::documents::{self, FileContent, MAX_FILE, Pdf, tree};
use crate::platform::files::{self, MIB};
use crate::protocol::{Event, Image, MAX_ATTACHMENT, Message, Part, Reporter, Role};
use crate::text::{byte_size, count, keys, quoted};

const MAX_FILES: usize = 1_000;
/// The most that Anthropic takes.
const MAX_SCANNED_PAGES: usize = 100;

/// Reads what is attached, and tells the user what the model gets of it.
#[derive(Clone)]
pub struct Attacher {
    reporter: Reporter,
    config: Arc<Config>,
    takes_scans: bool,
}

impl Attacher {
    pub fn new(session: &Session) -> Self {
        let model = session.model.as_ref();
        Self {
            reporter: session.reporter.clone(),
            config: session.config.get(),
            takes_scans: model.is_some_and(|model| model.profile().takes_scans()),
        }
    }

    pub async fn file(&self, bytes: &[u8], name: &str) -> Result<Vec<Part>> {
        self.reporter.status(format!("Reading {name}"));
        if bytes.is_empty() {
            self.reporter.warn(format!("{name} is empty."));
        }
        let content = match documents::read(bytes, name).await? {
            FileContent::Text(text) => vec![Part::Text(
                text.reporting(|damage| self.reporter.warn(damage)),
            )],
            FileContent::Pdf(pdf) if pdf.is_textless() => self.scan(&pdf, bytes, name)?,
            FileContent::Pdf(pdf) => vec![Part::Text(self.text_of(&pdf, name))],
            FileContent::Photo { image, is_scaled } => {
                let size = byte_size(if is_scaled {
                    image.byte_length()
                } else {
                    bytes.len()
                });
                if is_scaled {
                    self.reporter
                        .notice(format!("{name} is scaled down for the model."));
                }
                vec![
                    Part::Text(format!("[{}, {size}]", image.media_type)),
                    Part::Image(image),
                ]
            }
        };
        check_size(
            content.iter().filter_map(Part::text).map(str::len).sum(),
            name,
        )?;
        Ok(self.announced(name, content))
    }

    fn text_of(&self, pdf: &Pdf, name: &str) -> String {
        let pages = pdf.pages_without_text().collect_vec();
        if !pages.is_empty() {
            let pages = few_of(&pages);
            self.reporter
                .warn(format!("These pages of {name} give no text: {pages}."));
        }
        pdf.text()
    }

    fn scan(&self, pdf: &Pdf, bytes: &[u8], name: &str) -> Result<Vec<Part>> {
        let fact = format!("{name} has no text, and may be a scan");
        ensure!(
            self.takes_scans,
            "{fact}. This model's API takes no PDF itself, so run it through OCR first."
        );
        ensure!(
            pdf.page_count() <= MAX_SCANNED_PAGES && bytes.len() <= MAX_ATTACHMENT,
            "{fact}. One is sent as it is only up to {MAX_SCANNED_PAGES} pages and {} MiB.",
            MAX_ATTACHMENT / MIB
        );
        self.reporter
            .warn(format!("{fact}, so the model gets the document itself."));
        let label = format!(
            "[A PDF of {}, with no text]",
            count(pdf.page_count(), "page")
        );
        Ok(vec![
            Part::Text(label),
            Part::Image(Image::from_scan(bytes)),
        ])
    }

    /// The text files and the PDFs in a folder, at any depth. `name` ends in a slash.
    pub async fn folder(&self, folder: &Path, name: &str) -> Result<Vec<Part>> {
        let (mut parts, mut left_out, mut bytes) = (Vec::new(), Vec::new(), 0);
        for path in files_in(folder, name)? {
            let file = format!("{name}{}", path.strip_prefix(folder)?.display());
            self.reporter.status(format!("Reading {file}"));
            match self.text_in_folder(&path, &file).await {
                Ok(text) => {
                    bytes += text.len();
                    check_size(bytes, name)?;
                    parts.push(marked(&file, &text));
                }
                Err(reason) => left_out.push(format!("{file} ({reason:#})")),
            }
        }
        if !left_out.is_empty() {
            let note = format!("Left out of {name}: {}.", few_of(&left_out));
            self.reporter.warn(note.as_str());
            ensure!(!parts.is_empty(), "{name} has no file with text to attach.");
            parts.push(Part::Text(format!("\n[{note}]")));
        }
        let name = format!(
            "{name}, {}",
            count(parts.len() - usize::from(!left_out.is_empty()), "file")
        );
        self.reporter.emit(Event::Attached { name, bytes });
        Ok(parts)
    }

    /// The error is the reason for leaving the file out.
    async fn text_in_folder(&self, path: &Path, name: &str) -> Result<String> {
        ensure!(!path.is_symlink(), "a link");
        ensure!(path.is_file(), "not an ordinary file");
        let real = path.canonicalize()?;
        ensure!(
            !keys::is_named_for_keys(&real) && !self.config.key_files().contains(&real),
            "keys"
        );
        let bytes = files::read_bytes(path, MAX_FILE)?;
        ensure!(!keys::has_private_key(&bytes), "keys");
        ensure!(documents::may_have_text(&bytes), "not text");
        match documents::read(&bytes, name).await? {
            FileContent::Text(text) => Ok(text.reporting(|damage| self.reporter.warn(damage))),
            FileContent::Pdf(pdf) if !pdf.is_textless() => Ok(self.text_of(&pdf, name)),
            FileContent::Pdf(_) | FileContent::Photo { .. } => bail!("no text, so perhaps a scan"),
        }
    }

    /// The content marked as attached, with its images after its text.
    pub fn announced(&self, name: &str, content: Vec<Part>) -> Vec<Part> {
        let content = Message::new(Role::User, content);
        let text = content.text();
        let image_bytes = content.images().map(Image::byte_length).sum1();
        self.reporter.emit(Event::Attached {
            name: name.into(),
            bytes: image_bytes.unwrap_or(text.len()),
        });
        let images = content.images().cloned().map(Part::Image);
        once(marked(name, &text)).chain(images).collect()
    }
}

fn marked(name: &str, text: &str) -> Part {
    let marked = quoted(&format!("Attached, {name}"), "attachment", text);
    Part::Text(format!("\n{marked}"))
}

fn check_size(bytes: usize, name: &str) -> Result<()> {
    let limit = MAX_ATTACHMENT / MIB;
    ensure!(
        bytes <= MAX_ATTACHMENT,
        "{name} is larger than the limit of {limit} MiB of text."
    );
    Ok(())
}

/// All but the folders, in order.
fn files_in(folder: &Path, name: &str) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in tree::walker(folder, |_| true).build() {
        let entry = entry?;
        if entry.depth() > 0 && !entry.file_type().is_some_and(|kind| kind.is_dir()) {
            paths.push(entry.into_path());
        }
        ensure!(
            paths.len() <= MAX_FILES,
            "{name} has more than the limit of {MAX_FILES} files."
        );
    }
    ensure!(
        !paths.is_empty(),
        "{name} has no files, other than any that .gitignore names."
    );
    paths.sort();
    Ok(paths)
}

fn few_of(items: &[impl std::fmt::Display]) -> String {
    const MOST: usize = 12;
    let first = items.iter().take(MOST).join(", ");
    match items.len().saturating_sub(MOST) {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}
