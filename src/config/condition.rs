//! The part of a rule that is about one argument, as `path=out/*` is in `write_file(path=out/*)`.
//!
//! As with a tool's name, allowing takes the narrowest reading of a value and denying the widest.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use globset::{GlobBuilder, GlobMatcher};
use percent_encoding::percent_decode_str;
use serde_json::Value;
use url::{Position, Url};

use crate::json::Lenient;
use crate::platform::files::real_path;
use crate::text::command;
use crate::text::words::unquoted;

const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

/// The arguments of one call, with what is needed to read them.
#[derive(Clone, Copy)]
pub struct GivenArguments<'a> {
    pub values: &'a Value,
    /// The tool's input schema, or null.
    pub schema: &'a Value,
    /// Where a relative path starts, if the server runs on this computer.
    pub folder: Option<&'a Path>,
}

/// `NAME=GLOB`.
#[derive(Clone, Debug)]
pub struct ArgumentCondition {
    pub name: String,
    kind: ArgumentKind,
    narrow: GlobMatcher,
    /// These are for text in lower case.
    wide: [GlobMatcher; 2],
}

/// What an argument holds, as far as its name says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArgumentKind {
    Command,
    Path,
    Address,
    /// It may still be given to a shell.
    Other,
}

impl ArgumentKind {
    pub fn of(name: &str) -> Self {
        // `filePath` ends in a word of its own, and `profile` does not.
        let starts_word = |at: &usize| {
            *at == 0
                || name[..*at].ends_with(['_', '-'])
                || (name[*at..].starts_with(char::is_uppercase)
                    && name[..*at].ends_with(char::is_lowercase))
        };
        let last_word = name
            .char_indices()
            .map(|(at, _)| at)
            .rfind(starts_word)
            .unwrap_or(0);
        match name[last_word..].to_lowercase().trim_end_matches('s') {
            _ if name.to_lowercase().contains("command") => Self::Command,
            "cmd" | "cmdline" | "script" | "shell" => Self::Command,
            "url" | "uri" => Self::Address,
            "path" | "filepath" | "file" | "filename" | "dir" | "workdir" | "directory"
            | "folder" | "cwd" | "source" | "destination" => Self::Path,
            _ => Self::Other,
        }
    }
}

impl ArgumentCondition {
    pub fn new(text: &str) -> Result<Self> {
        let (name, glob) = text
            .split_once('=')
            .context("a rule names its argument, as in write_file(path=out/*)")?;
        let (name, glob) = (name.trim(), unquoted(glob.trim()));
        ensure!(is_name(name), "\"{name}\" is not the name of an argument");
        let kind = ArgumentKind::of(name);
        let lower = glob.to_lowercase();
        let widened = match kind {
            // `git push` is also in `sudo /bin/git -C there push --force`.
            ArgumentKind::Command => format!("{{,* ,*/}}{}{{, *}}", lower.replace(' ', "{ , * }")),
            ArgumentKind::Path => format!("{{,*/}}{}{{,/*}}", lower.trim_end_matches('/')),
            ArgumentKind::Address | ArgumentKind::Other => lower.clone(),
        };
        Ok(Self {
            name: name.into(),
            kind,
            narrow: compile(glob)?,
            wide: [compile(&lower)?, compile(&widened)?],
        })
    }

    pub fn glob(&self) -> &str {
        self.narrow.glob().glob()
    }

    pub fn has_wildcard(&self) -> bool {
        self.glob().contains(WILDCARDS)
    }

    /// Whether a tool with this input schema may take the argument.
    pub fn is_for(&self, schema: &Value) -> bool {
        let properties = &schema["properties"];
        !properties.is_object() || properties.get(&self.name).is_some()
    }

    /// A list is allowed only if each of its items is.
    pub fn allows(&self, given: GivenArguments) -> bool {
        let allows = |value: &Value| match value {
            Value::Null | Value::Array(_) | Value::Object(_) => false,
            scalar => self.allows_text(&scalar.to_plain(), given.folder),
        };
        match &given.values[&self.name] {
            Value::Array(items) => !items.is_empty() && items.iter().all(allows),
            value => allows(value),
        }
    }

    fn allows_text(&self, text: &str, folder: Option<&Path>) -> bool {
        // Whoever wrote the whole value has seen all that is in it.
        let is_spelt_out =
            self.glob() == escaped(text) || (self.glob() == text && !self.has_wildcard());
        if !is_spelt_out && may_climb(text, self.kind) {
            return false;
        }
        match self.kind {
            ArgumentKind::Path => {
                let path = self.spelt_as_glob(text, folder);
                path.is_some_and(|path| self.narrow.is_match(path))
            }
            _ if is_spelt_out => true,
            ArgumentKind::Address => self.allows_host_of(text) && self.narrow.is_match(text),
            ArgumentKind::Command | ArgumentKind::Other => {
                self.matches_words(&self.narrow, text) && command::is_single(text)
            }
        }
    }

    /// `git status *` covers `git status` too.
    fn matches_words(&self, glob: &GlobMatcher, text: &str) -> bool {
        glob.is_match(text) || (self.glob().ends_with(" *") && glob.is_match(format!("{text} ")))
    }

    /// The star in `https://*.example.com/*` must not reach beyond the host.
    fn allows_host_of(&self, address: &str) -> bool {
        let first_part = |text: &'_ str| text.split('/').next().unwrap_or_default().to_owned();
        let (hosts, host) = match Url::parse(address) {
            // In `http://localhost:80@other.test`, the host is the second name.
            Ok(url) if url.authority().contains('@') => return false,
            Ok(url) if self.glob().contains("://") => {
                if origin_of(address) == origin_of(self.glob()) {
                    return true;
                }
                (
                    origin_of(self.glob()).into(),
                    origin_of(url.as_str()).into(),
                )
            }
            Ok(url) if url.has_host() => (first_part(self.glob()), url.authority().into()),
            _ => (first_part(self.glob()), first_part(address)),
        };
        compile(&hosts).is_ok_and(|hosts| hosts.is_match(host))
    }

    /// Where `path` really leads, written from the folder that the glob starts with. None if it is not in there.
    fn spelt_as_glob(&self, path: &str, folder: Option<&Path>) -> Option<String> {
        let Some(folder) = folder else {
            return Some(path.into());
        };
        let literal = self.glob().split(WILDCARDS).next()?;
        let start = &literal[..literal.rfind('/').map_or(0, |slash| slash + 1)];
        let (real, real_start) = (resolve(path, folder)?, resolve(start, folder)?);
        let rest = real.strip_prefix(real_start).ok()?;
        Some(format!("{start}{}", rest.display()))
    }

    /// An argument that is left out has its default. Where that is not known, it could be anything.
    pub fn denies(&self, given: GivenArguments) -> bool {
        let default = &given.schema["properties"][&self.name]["default"];
        match (&given.values[&self.name], default) {
            (Value::Null, Value::Null) => self.is_for(given.schema),
            (Value::Null, value) | (value, _) => self.denies_value(value, given.folder),
        }
    }

    fn denies_value(&self, value: &Value, folder: Option<&Path>) -> bool {
        let denies = |inner| self.denies_value(inner, folder);
        match value {
            Value::Object(fields) => fields.values().any(denies),
            // A list may be the words of one command.
            Value::Array(items) => {
                let words: Vec<String> = items.iter().map(Lenient::to_plain).collect();
                items.iter().any(denies) || self.denies_text(&words.join(" "), folder)
            }
            scalar => self.denies_text(&scalar.to_plain(), folder),
        }
    }

    pub fn denies_text(&self, text: &str, folder: Option<&Path>) -> bool {
        let decoded = percent_decode_str(text.trim()).decode_utf8_lossy();
        let mut readings = vec![text.into(), decoded.replace('\\', "/")];
        if let Ok(url) = Url::parse(text) {
            let host = url.host_str().unwrap_or_default().trim_end_matches('.');
            let rest = &url[Position::BeforePath..];
            readings
                .extend(["", "http://", "https://"].map(|scheme| format!("{scheme}{host}{rest}")));
            readings.push(url.into());
        }
        readings.extend(command::possible_commands(text));
        if self.kind != ArgumentKind::Command {
            readings.extend(self.spelt_as_glob(text, folder.or(Some(Path::new("/")))));
        }
        if self.kind == ArgumentKind::Path {
            let real = resolve(text, folder.unwrap_or(Path::new("/")));
            // The rule may be meant from the user's folder, which need not be the server's.
            let as_typed = |real: &PathBuf| {
                self.spelt_as_glob(real.to_str()?, Some(&std::env::current_dir().ok()?))
            };
            readings.extend(real.as_ref().and_then(as_typed));
            let inside = |real: &PathBuf| Some(real.strip_prefix(folder?).ok()?.to_owned());
            let path = real.as_ref().and_then(inside).or(real);
            readings.extend(path.map(|path| format!("{}/", path.display())));
        }
        readings.iter().any(|reading| {
            let reading = reading.to_lowercase();
            self.wide
                .iter()
                .any(|glob| self.matches_words(glob, &reading))
        })
    }
}

fn compile(glob: &str) -> Result<GlobMatcher, globset::Error> {
    let mut builder = GlobBuilder::new(glob);
    builder.empty_alternates(true).backslash_escape(false);
    Ok(builder.build()?.compile_matcher())
}

/// The glob that matches only `text`, and that no list of rules is split within.
pub fn escaped(text: &str) -> String {
    let mut glob = String::new();
    for c in text.chars() {
        if "*?[]{}(),".contains(c) {
            glob.extend(['[', c, ']']);
        } else {
            glob.push(c);
        }
    }
    glob
}

pub fn is_name(text: &str) -> bool {
    let is_legal = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
    !text.is_empty() && !text.starts_with('-') && text.chars().all(is_legal)
}

/// An address up to its path.
pub fn origin_of(address: &str) -> &str {
    let path = address.match_indices('/').nth(2);
    path.map_or(address, |(start, _)| &address[..start])
}

fn resolve(path: &str, folder: &Path) -> Option<PathBuf> {
    let path = match Path::new(path).strip_prefix("~") {
        Ok(rest) => std::env::home_dir()?.join(rest),
        Err(_) => folder.join(path),
    };
    real_path(&path).ok()
}

/// Whether a path in `text` could have a `..`, once it is decoded, unquoted or expanded.
fn may_climb(text: &str, kind: ArgumentKind) -> bool {
    let expands_to_it =
        |part: &str| part.contains('{') || (part.starts_with('.') && part.contains(WILDCARDS));
    let climbs =
        |part: &str| part == ".." || (kind == ArgumentKind::Command && expands_to_it(part));
    let decoded = percent_decode_str(text).decode_utf8_lossy();
    let unquoted = decoded.replace(['\'', '"', '\\'], "");
    let separates = |c: char| c.is_whitespace() || "/\\=:".contains(c);
    let mut parts = decoded.split(separates).chain(unquoted.split(separates));
    parts.any(climbs) || unquoted.contains("../")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn judged(condition: &str, value: Value, folder: Option<&Path>) -> (bool, bool) {
        let condition = ArgumentCondition::new(condition).unwrap();
        let given = GivenArguments {
            values: &json!({&condition.name: value}),
            schema: &Value::Null,
            folder,
        };
        (condition.allows(given), condition.denies(given))
    }

    /// Each of `allowed` is allowed and denied, each of `doubtful` only denied, and each of `other` neither.
    fn check(condition: &str, allowed: Value, doubtful: Value, other: Value) {
        let folder = tempfile::tempdir().unwrap();
        let cases = [
            (allowed, (true, true)),
            (doubtful, (false, true)),
            (other, (false, false)),
        ];
        for (values, verdict) in cases {
            for value in values.items() {
                let found = judged(condition, value.clone(), Some(folder.path()));
                assert_eq!(found, verdict, "{condition} on {value}");
            }
        }
    }

    #[test]
    fn a_path() {
        check(
            "path=out/*",
            json!(["out/a.md", "./out/b/Q&A (1).md", ["out/a", "out/b"]]),
            json!([
                "out/../x",
                "x/../out/a",
                "OUT/a",
                "x/out/a",
                "out/%2e%2e/x",
                ["out/a", "b"],
                null
            ]),
            json!(["outer/a", "src/a", []]),
        );
    }

    #[test]
    fn a_command() {
        check(
            "command=git push *",
            json!(["git push", "git push origin a..b", "git push -o 'a;b'"]),
            json!([
                "git push; rm x",
                "git push ../other",
                "git push .''./other",
                "git push .?/other",
                "ls && git  push",
                "echo $(git push)",
                "sudo /usr/bin/git -C x 'push' -f",
                "sh -c 'git push'",
                ["git", "push"],
            ]),
            json!(["git pull", "git pushy", "digit push"]),
        );
    }

    #[test]
    fn an_address() {
        check(
            "url=https://*.example.com/*",
            json!(["https://a.example.com/x?y=1&z=2"]),
            json!([
                "https://evil.test/.example.com/",
                "https://evil.test?.example.com/",
                "HTTPS://A.EXAMPLE.COM"
            ]),
            json!(["https://example.org/"]),
        );
    }

    #[test]
    fn a_host_is_read_as_a_browser_reads_it() {
        check(
            "url=http://localhost:*/*",
            json!(["http://localhost:8080/a"]),
            json!(["http://localhost:80@other.test/a"]),
            json!([]),
        );
        check(
            "url=*.example.test/*",
            json!(["https://a.example.test/"]),
            json!([
                "https://other.test/.example.test/",
                "https://u@a.example.test.:8443/"
            ]),
            json!([]),
        );
    }

    #[test]
    fn a_name_is_judged_by_its_last_word() {
        let kinds = ["filePath", "DEST_DIR", "profile", "curl"].map(ArgumentKind::of);
        let [path, other] = [ArgumentKind::Path, ArgumentKind::Other];
        assert_eq!(kinds, [path, path, other, other]);
    }

    #[test]
    fn any_other_value() {
        check(
            "text='prod*'",
            json!(["production", "prod's"]),
            json!([" Prod", "prod; drop", {"name": "prod"}]),
            json!(["not prod", 7]),
        );
        check(
            "command=cut -d, a | b",
            json!(["cut -d, a | b"]),
            json!([]),
            json!([]),
        );
        check("count=7", json!([7, "7"]), json!([]), json!([70]));
    }

    #[cfg(unix)]
    #[test]
    fn a_link_is_judged_by_where_it_leads() {
        let folder = tempfile::tempdir().unwrap();
        for name in ["out", "src"] {
            std::fs::create_dir(folder.path().join(name)).unwrap();
        }
        std::os::unix::fs::symlink("../src", folder.path().join("out/link")).unwrap();
        let judged = |condition| judged(condition, json!("out/link/a"), Some(folder.path()));
        assert_eq!(judged("path=out/*"), (false, true));
        assert_eq!(judged("path=src/*"), (true, true));
    }
}
