//! The user's files as a model can read them, for attachments and for the bundled files server.
//!
//! [`read`] tells text, a [`pdf`] and a [`photo`] apart. The last two are a stranger's bytes, so they are decoded by a
//! [`worker`] process. [`tree`] walks a folder as git sees it.

mod pdf;
mod photo;
pub mod tree;
pub mod worker;

use anyhow::{Context, Result};

use crate::platform::files::{self, MIB, Text};
use crate::protocol::Image;

pub use pdf::Pdf;
pub use photo::MAX_IMAGE;

/// The most bytes of a file that is read. What a model gets of it is far less.
pub const MAX_FILE: usize = 64 * MIB;

/// What a file holds.
pub enum FileContent {
    Text(Text),
    Pdf(Pdf),
    Photo { image: Image, is_scaled: bool },
}

/// Whether it is text or a PDF.
pub fn may_have_text(bytes: &[u8]) -> bool {
    pdf::is_pdf(bytes)
        || (Image::media_type_of(bytes).is_none() && files::decode(bytes, "").is_ok())
}

/// Goes by the content, and not by the `name`, which is for errors.
pub async fn read(bytes: &[u8], name: &str) -> Result<FileContent> {
    if pdf::is_pdf(bytes) {
        let pdf = Pdf::read(bytes).await;
        return pdf
            .map(FileContent::Pdf)
            .with_context(|| format!("cannot read the PDF {name}"));
    }
    if Image::media_type_of(bytes).is_some() {
        let photo = photo::read(bytes).await;
        return photo.with_context(|| format!("cannot read the image {name}"));
    }
    let text = files::decode(bytes, name).context("only text, PDFs and images can be read")?;
    Ok(FileContent::Text(text))
}
