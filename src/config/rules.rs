//! The rules in `AGENTS.md`, with the files that it imports by `@path`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use pulldown_cmark::{Event, Parser, Tag};
use regex::Regex;

use super::workspace::{is_hidden, is_markdown};
use super::{Config, Folders, Origin, ProjectFile};
use crate::platform::files::{self, MIB};
use crate::text::{keys, pattern, prefix};

/// Of these, a folder's first counts.
pub const RULES_FILES: [&str; 3] = ["AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md"];
/// In quotes, or else up to a space that is not escaped, or the punctuation of Chinese.
static PATH: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"^(?:"([^"\n]+)"|((?:\\ |[^\s。，、；：！？（）])+))"#));
const MAX_PATH: usize = 1_024;
/// As in Claude Code, whose form this is.
const MAX_DEPTH: usize = 5;
/// For all the imported files together.
const MAX_IMPORTED: usize = MIB;

impl Folders {
    /// The file of rules of each of the project's folders that has one, from the top down.
    pub(super) fn project_rules(&self) -> Vec<ProjectFile> {
        let mut found = Vec::from_iter(RULES_FILES.iter().flat_map(|name| self.in_project(name)));
        // `~/.claude/CLAUDE.md` was written for another program, and for no project.
        let is_own = |file: &ProjectFile| {
            file.folder == self.config || (file.folder == self.home && is_hidden(&file.path))
        };
        found.retain(|file| !is_own(file) && file.path.is_file());
        found.sort_by(|a, b| a.folder.cmp(&b.folder));
        found.dedup_by(|later, first| later.folder == first.folder);
        found
    }
}

/// Gathers the texts of the rules, each once.
pub struct RulesReader<'a> {
    config: &'a Config,
    real_paths: HashSet<PathBuf>,
    imported_bytes: usize,
    pub rules: Vec<(PathBuf, String)>,
    pub warnings: Vec<String>,
}

impl<'a> RulesReader<'a> {
    pub fn new(config: &'a Config) -> Self {
        Self {
            config,
            real_paths: HashSet::new(),
            imported_bytes: 0,
            rules: Vec::new(),
            warnings: Vec::new(),
        }
    }

    pub fn text_of(&mut self, path: &Path) -> Result<String> {
        let text = files::read_text(path, MIB)?.reporting(|damage| self.warnings.push(damage));
        Ok(files::unix_newlines(text.trim()))
    }

    pub fn read(&mut self, path: PathBuf, origin: Origin) -> Result<()> {
        if self.real_paths.insert(path.canonicalize()?) {
            let text = self.text_of(&path)?;
            self.add(path, text, origin, 0);
        }
        Ok(())
    }

    fn add(&mut self, path: PathBuf, text: String, origin: Origin, depth: usize) {
        let beside = self.config.folders.working.join(&path).with_file_name("");
        let is_file = |name: &str| {
            beside
                .join(self.config.folders.expand_tilde(name))
                .is_file()
        };
        let mentions = mentions(&text, is_file);
        if !text.is_empty() {
            self.rules.push((path.clone(), text));
        }
        for mention in mentions {
            if let Err(error) = self.import(&mention, &beside, origin, depth + 1) {
                let file = path.display();
                let warning = format!("@{mention} in {file} is not imported: {error:#}.");
                self.warnings.push(warning);
            }
        }
    }

    fn import(&mut self, mention: &str, beside: &Path, origin: Origin, depth: usize) -> Result<()> {
        let folders = &self.config.folders;
        let path = without_dots(&beside.join(folders.expand_tilde(mention)));
        if !path.is_file() {
            // Any other word may be a person or a package.
            let is_path = mention.starts_with(['.', '~']) || mention.ends_with(".md");
            ensure!(!is_path, "there is no such file");
            return Ok(());
        }
        let real = path.canonicalize()?;
        if self.real_paths.contains(&real) {
            return Ok(());
        }
        if origin == Origin::Folder {
            let file = folders.locate_file(&path);
            let mut holders = folders.project.iter().filter(|one| path.starts_with(one));
            let is_trusted = holders.any(|folder| self.config.trusts(folder));
            ensure!(is_trusted, "it is outside the folders that you trust here");
            file.check_inside()?;
            let inside = real.strip_prefix(file.folder.canonicalize()?)?;
            ensure!(
                is_markdown(inside) || !is_hidden(inside),
                "it is a hidden file"
            );
        }
        ensure!(depth <= MAX_DEPTH, "imports go only {MAX_DEPTH} files deep");
        let has_key_name = keys::is_named_for_keys(&path) || keys::is_named_for_keys(&real);
        ensure!(!has_key_name, "such a file holds keys");
        let text = self.text_of(&path)?;
        ensure!(!keys::has_private_key(text.as_bytes()), "it holds a key");
        ensure!(
            self.config.secrets.mask(&text) == text,
            "it holds one of your secrets"
        );
        ensure!(
            self.imported_bytes + text.len() <= MAX_IMPORTED,
            "the imported files would pass the limit of 1 MiB"
        );
        self.imported_bytes += text.len();
        self.real_paths.insert(real);
        let shown = path.strip_prefix(&folders.working).unwrap_or(&path);
        self.add(shown.into(), text, origin, depth);
        Ok(())
    }
}

/// `a/../b` is `b`, so that the start of a path tells which folder it is in.
fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            std::path::Component::ParentDir => _ = plain.pop(),
            _ => plain.push(part),
        }
    }
    plain
}

/// What follows each `@` that starts a word outside code and comments, without the punctuation around it.
fn mentions(text: &str, is_file: impl Fn(&str) -> bool) -> Vec<String> {
    if !text.contains('@') {
        return Vec::new();
    }
    let mut code = Vec::new();
    for (event, span) in Parser::new(text).into_offset_iter() {
        match event {
            Event::Code(_) | Event::Start(Tag::CodeBlock(_)) => code.push(span),
            Event::InlineHtml(_) | Event::Start(Tag::HtmlBlock)
                if text[span.clone()].trim_start().starts_with("<!--") =>
            {
                code.push(span)
            }
            _ => {}
        }
    }
    let mention_at = |(at, _): (usize, &str)| {
        let opens_word = |c: char| c.is_whitespace() || "(*".contains(c);
        let next_code = code.get(code.partition_point(|span| span.end <= at));
        if (at > 0 && !text[..at].ends_with(opens_word))
            || next_code.is_some_and(|span| span.contains(&at))
        {
            return None;
        }
        let found = PATH.captures(prefix(&text[at + 1..], MAX_PATH))?;
        let path = match found.get(1) {
            Some(quoted) => quoted.as_str().into(),
            None => path_in(&found[2].replace("\\ ", " "), &is_file).to_owned(),
        };
        (!path.is_empty()).then_some(path)
    };
    text.match_indices('@').filter_map(mention_at).collect()
}

/// A bracket or an anchor ends a path, unless a file has that in its name.
fn path_in(word: &str, is_file: impl Fn(&str) -> bool) -> &str {
    let marks = word.match_indices(['(', ')', '*', '#']).map(|(at, _)| at);
    let up_to = |end| word[..end].trim_end_matches(['.', ',', ';', ':', '!', '?']);
    let paths = Vec::from_iter(marks.chain([word.len()]).map(up_to));
    let existing = paths.iter().rfind(|path| is_file(path));
    existing.unwrap_or(&paths[0])
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_mention_starts_a_word_outside_code() {
        let mentions = |text| super::mentions(text, |name| name == "(x)/C#.md");
        assert_eq!(mentions("(see @(x)/C#.md)."), ["(x)/C#.md"]);
        let odd = "@\"a b.md\" @c\\ d.md#part 参照 @e.md。";
        assert_eq!(mentions(odd), ["a b.md", "c d.md", "e.md"]);
        let text = "@a.md and (@docs/b_c_.md), me@host `x @no` **@~/d.md**.\n\n```\n@not\n```\n\n<!-- @off.md -->\n- @e @";
        assert_eq!(mentions(text), ["a.md", "docs/b_c_.md", "~/d.md", "e"]);
    }
}
