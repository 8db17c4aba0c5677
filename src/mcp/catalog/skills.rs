//! Skills that a server offers, with the checks of that extension. No file is fetched before it is needed.

use anyhow::{Context, Result, ensure};
use percent_encoding::percent_decode_str;
use rmcp::model::{SKILL_MD, Skill, SkillResources};
use serde_json::Value;

use crate::mcp::ResourceResult;
use crate::mcp::content::decode_base64;
use crate::platform::files;
use crate::text::frontmatter;

/// One entry of `skills/list`, which is valid.
#[derive(Clone, PartialEq)]
pub struct ServedSkill {
    entry: Skill,
    /// As the server sent it.
    pub listed: Value,
}

impl ServedSkill {
    pub(super) fn read(listed: &Value) -> Result<Self> {
        let entry: Skill = serde_json::from_str(&listed.to_string())?;
        entry.validate()?;
        let listed = listed.clone();
        Ok(Self { entry, listed })
    }

    pub fn name(&self) -> &str {
        self.entry.name()
    }

    pub fn description(&self) -> &str {
        &self.entry.frontmatter.description
    }

    fn root(&self) -> &str {
        self.entry.uri.strip_suffix(SKILL_MD).unwrap_or_default()
    }

    /// Whether the entry names this URI.
    pub fn lists(&self, uri: &str) -> bool {
        match &self.entry.resources {
            SkillResources::Files(files) => files.iter().any(|file| file.uri == uri),
            _ => uri == self.entry.uri,
        }
    }

    /// The paths of the listed files besides `SKILL.md`.
    pub fn other_files(&self) -> Vec<String> {
        let SkillResources::Files(files) = &self.entry.resources else {
            return Vec::new();
        };
        let uris = files.iter().map(|file| &file.uri);
        let paths = uris.filter_map(|uri| uri.strip_prefix(self.root()));
        let others = paths.filter(|path| *path != SKILL_MD);
        others.map(String::from).collect()
    }

    /// The URI of one of its files. A skill that lists none may have any beneath its root.
    pub fn uri_of(&self, file: &str) -> Result<String> {
        let uri = format!("{}{}", self.root(), file.trim_start_matches("./"));
        let stays_inside = !percent_decode_str(file).decode_utf8_lossy().contains("..");
        let is_dynamic = self.entry.resources == SkillResources::Dynamic;
        ensure!(
            self.lists(&uri) || (is_dynamic && stays_inside),
            "the skill {} has no file {file}.",
            self.name()
        );
        Ok(uri)
    }

    /// The text of a file that has been read, if it is what the entry says.
    pub fn verified(&self, uri: &str, result: &ResourceResult) -> Result<String> {
        let first = result.contents().next();
        let contents = first.context("the server returned nothing")?;
        let bytes = match contents["text"].as_str() {
            Some(text) => text.into(),
            None => decode_base64(&contents["blob"]).context("the server returned no content")?,
        };
        if let SkillResources::Files(files) = &self.entry.resources {
            let listed = files.iter().find(|file| file.uri == uri);
            listed.context("the file is not listed")?.verify(&bytes)?;
        }
        let text = files::decode(&bytes, uri)?.text;
        if uri == self.entry.uri {
            let fields = Value::Object(frontmatter::parse(&text)?.fields);
            ensure!(
                fields == self.listed["frontmatter"],
                "the frontmatter of {uri} is not the one that the server listed"
            );
        }
        Ok(text)
    }
}
