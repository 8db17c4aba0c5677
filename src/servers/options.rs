//! The bundled servers, each with the options that `hobnob serve` takes for it.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use crate::net;

// A doc comment here would become the help of `serve`.
#[derive(Debug, Subcommand)]
pub enum Bundled {
    /// Read, search, write and edit the files in some folders
    Files {
        /// The working folder if left out
        #[arg(value_name = "FOLDER")]
        folders: Vec<PathBuf>,
    },
    /// Run commands in the working folder
    Shell,
    /// The time in any zone
    Time,
    /// Queries on one SQLite database
    Sqlite(SqliteOptions),
    /// Run one statement for `serve sqlite`
    #[command(hide = true)]
    SqliteWorker { db_path: PathBuf },
    /// Search and read Wikipedia
    Wikipedia(WikiOptions),
    /// Search GitHub repositories and their READMEs [env: GITHUB_TOKEN]
    Github {
        /// The REST API, as of a GitHub Enterprise Server
        #[arg(long, value_name = "URL", default_value = "https://api.github.com", value_parser = net::parse_url)]
        api_url: url::Url,
    },
}

#[derive(Debug, Args)]
pub struct SqliteOptions {
    /// The database; a sample one if left out
    #[arg(long, value_name = "FILE")]
    pub db_path: Option<PathBuf>,
    /// Offer no tool that changes the database
    #[arg(long)]
    pub read_only: bool,
}

#[derive(Debug, Args)]
pub struct WikiOptions {
    /// The api.php of any MediaWiki
    #[arg(long, value_name = "URL", value_parser = net::parse_url)]
    pub api_url: Option<url::Url>,
    /// Which Wikipedia, such as de or ja
    #[arg(long, value_name = "CODE", default_value = "en", value_parser = language)]
    pub language: String,
    /// Your email address or URL, for which Wikipedia allows more requests [env: WIKIPEDIA_CONTACT]
    #[arg(long, value_name = "ADDRESS")]
    pub contact: Option<String>,
}

/// A language's code becomes part of a host name.
fn language(text: &str) -> anyhow::Result<String> {
    let is_legal = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphabetic() || c == '-');
    anyhow::ensure!(
        is_legal,
        "expected a language code such as en, de or zh-yue"
    );
    Ok(text.to_lowercase())
}
