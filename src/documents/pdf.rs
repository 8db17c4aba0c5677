//! The text of a PDF.

use std::io::Write;

use anyhow::{Result, anyhow, bail, ensure};
use itertools::Itertools;
use pdf_extract::{PlainTextOutput, output_doc_page};
use serde::{Deserialize, Serialize};

use super::worker::Workers;

/// Each page that crashes the decoder costs a new start.
const MAX_CRASHES: usize = 20;
const LIGATURES: [(char, &str); 5] = [
    ('ﬀ', "ff"),
    ('ﬁ', "fi"),
    ('ﬂ', "fl"),
    ('ﬃ', "ffi"),
    ('ﬄ', "ffl"),
];

/// A PDF that has been read.
pub struct Pdf {
    /// None for a page that could not be read.
    pages: Vec<Option<String>>,
}

/// A line from the worker.
#[derive(Serialize, Deserialize)]
enum PdfLine {
    PageCount(usize),
    Page(String),
}

pub(super) fn is_pdf(bytes: &[u8]) -> bool {
    bytes.trim_ascii_start().starts_with(b"%PDF-")
}

impl Pdf {
    pub(super) async fn read(bytes: &[u8]) -> Result<Self> {
        let mut workers = Workers::of(bytes);
        let (mut pages, mut count) = (Vec::new(), 0);
        for _ in 0..MAX_CRASHES {
            let decoded = workers.run(pages.len()).await?;
            for line in serde_json::Deserializer::from_slice(&decoded.output).into_iter() {
                match line {
                    Ok(PdfLine::PageCount(pages)) => count = pages,
                    Ok(PdfLine::Page(text)) => pages.push(Some(text)),
                    Err(_) => break,
                }
            }
            match decoded.fault {
                Some(fault) if count == 0 => bail!(fault),
                Some(_) if pages.len() + 1 < count => pages.push(None),
                _ => break,
            }
        }
        pages.resize(count, None);
        let is_legible = pages.iter().any(Option::is_some);
        ensure!(
            is_legible,
            "it is damaged, or none of its pages can be decoded."
        );
        Ok(Self { pages })
    }

    pub fn page_count(&self) -> usize {
        self.pages.len()
    }

    /// Whether no page has any text, as in a scan.
    pub fn is_textless(&self) -> bool {
        self.pages.iter().flatten().all(String::is_empty)
    }

    /// The numbers of the pages that give no text, for whatever reason.
    pub fn pages_without_text(&self) -> impl Iterator<Item = usize> {
        let lacks_text = |page: &Option<String>| page.as_ref().is_none_or(String::is_empty);
        self.pages
            .iter()
            .positions(lacks_text)
            .map(|index| index + 1)
    }

    /// Each page under its number.
    pub fn text(&self) -> String {
        let page = |(number, text): (usize, &Option<String>)| match text.as_deref() {
            None => format!("[Page {number} could not be read.]"),
            Some("") => format!("[Page {number} has no text. It may be a picture.]"),
            Some(text) => format!("[Page {number}]\n{text}"),
        };
        (1..).zip(&self.pages).map(page).join("\n\n")
    }
}

/// The worker's side. Each page is written as soon as it is read, so that a crash costs only one.
pub(super) fn write_pages(bytes: &[u8], skipped: usize, output: &mut impl Write) -> Result<()> {
    let document = pdf_extract::Document::load_mem(bytes);
    let document = document.map_err(|error| anyhow!("it is damaged: {error}."))?;
    ensure!(!document.is_encrypted(), "it needs a password.");
    let mut write = |line: PdfLine| writeln!(output, "{}", serde_json::json!(line));
    let pages = document.get_pages();
    write(PdfLine::PageCount(pages.len()))?;
    for number in pages.into_keys().skip(skipped) {
        let mut text = String::new();
        output_doc_page(&document, &mut PlainTextOutput::new(&mut text), number)?;
        for (ligature, letters) in LIGATURES {
            text = text.replace(ligature, letters);
        }
        write(PdfLine::Page(text.replace('\0', "").trim().into()))?;
    }
    Ok(())
}
