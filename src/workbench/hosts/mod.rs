//! What other hosts do to a server's [`tools`] and [`results`]. The rules are in `table.toml`.

mod results;
mod tools;

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use itertools::Itertools;
use regex::Regex;
use serde::{Deserialize, Deserializer};

/// One host's row of the table.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OtherHost {
    /// What `--host` calls it.
    #[serde(skip)]
    name: String,
    title: String,
    version: String,
    /// What it puts before a tool's name, which counts towards `longest_name`.
    prefix: String,
    #[serde(deserialize_with = "regex")]
    replaced_in_names: Regex,
    longest_name: usize,
    long_name: LongName,
    /// It drops a tool that has a parameter with any other name.
    #[serde(default, deserialize_with = "some_regex")]
    property_names: Option<Regex>,
    /// In characters, and for a server's instructions too.
    longest_description: Option<usize>,
    #[serde(default)]
    removed_keywords: Vec<String>,
    /// In bytes. A larger one loses the descriptions of its parameters.
    largest_described_schema: Option<usize>,
    #[serde(default)]
    habits: Vec<Habit>,
    structured_content: StructuredContent,
    long_result: LongResult,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum LongName {
    Dropped,
    Cut,
}

/// A thing that only some hosts do.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Habit {
    FlattensRootCombinators,
    ReadsOnlyFirstPage,
    OffersAppTools,
}

/// Whether a model gets `structuredContent`, and whether it then gets the text too.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum StructuredContent {
    Alone,
    AloneUnlessError,
    OnlyInError,
}

/// A result of `over` so many characters keeps only its `start` and its `end`.
#[derive(Clone, Copy, Debug, Deserialize)]
struct LongResult {
    over: usize,
    start: usize,
    end: usize,
}

fn regex<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Regex, D::Error> {
    Regex::new(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
}

fn some_regex<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Regex>, D::Error> {
    regex(deserializer).map(Some)
}

/// The value of `check --host`.
#[derive(Clone, Debug)]
pub struct OtherHosts(pub Vec<OtherHost>);

impl OtherHosts {
    fn all() -> Result<Self> {
        let table: BTreeMap<String, OtherHost> = toml::from_str(include_str!("table.toml"))?;
        Ok(Self(
            table
                .into_iter()
                .map(|(name, host)| OtherHost { name, ..host })
                .collect(),
        ))
    }

    pub fn named(name: &str) -> Result<Self> {
        match name {
            "all" => Self::all(),
            _ => Ok(Self(vec![OtherHost::named(name)?])),
        }
    }
}

impl OtherHost {
    pub fn named(name: &str) -> Result<Self> {
        let OtherHosts(all) = OtherHosts::all()?;
        let names = all.iter().map(|host| &host.name).join(", ");
        let host = all.into_iter().find(|host| host.name == name);
        host.with_context(|| format!("the hosts are {names}"))
    }
}

impl std::fmt::Display for OtherHost {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.title, self.version)
    }
}
