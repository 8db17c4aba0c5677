//! Finding the secrets of servers, whether or not they are started, and telling which a server is given.
//!
//! A config is likeliest to be shown to the model when it is broken. So besides resolving the entries, this
//! reads the files as mere text.

use std::collections::BTreeSet;
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::{
    Config, Launch, SERVER_FILE, SERVER_FILE_VARIABLE, ServerSource, dotenv, import, server_file,
};
use crate::platform::files;

/// The project's variables. We use only `.env`, but a tool may read any of them out.
const DOTENVS: [&str; 6] = [
    ".env",
    ".env.local",
    ".env.development",
    ".env.production",
    ".env.test",
    ".envrc",
];

/// For each file that may hold secrets, its time and length if it exists.
pub(super) type Stamps = Vec<Option<(SystemTime, u64)>>;

impl Config {
    /// Makes the secrets in the servers' entries and logins known.
    pub fn note_secrets_of_servers(&self) {
        *self.noted_files.lock() = self.stamps();
        // These come first, since a reference takes a secret's first name. A fault is reported at their start.
        let _ = self.servers();
        if !matches!(self.options.servers, ServerSource::ConfigFile) {
            let _ = self.configured_servers();
        }
        for path in self.dotenvs() {
            self.note_env_file(&path.to_string_lossy());
        }
        for path in self.files_with_secrets() {
            for (name, value) in named_strings(&text_of(&path)) {
                if name == "envFile" {
                    self.note_env_file(&value);
                }
                self.secrets.consider_written(&name, &value);
            }
        }
    }

    /// A token that is added to a file during a chat is a secret at once, though only a reload puts it to use.
    pub fn note_new_secrets(&self) {
        if *self.noted_files.lock() != self.stamps() {
            self.reload().note_secrets_of_servers();
        }
    }

    fn stamps(&self) -> Stamps {
        let stamp = |path: PathBuf| {
            // A pipe's time changes whenever it is read.
            let metadata = path.metadata().ok().filter(Metadata::is_file)?;
            Some((metadata.modified().ok()?, metadata.len()))
        };
        let mut paths = Vec::from_iter(self.files_with_secrets());
        paths.push(self.folders.config.join(".env"));
        paths.extend(self.dotenvs());
        paths.into_iter().map(stamp).collect()
    }

    fn dotenvs(&self) -> impl Iterator<Item = PathBuf> {
        let files = DOTENVS
            .iter()
            .flat_map(|name| self.folders.in_project(name));
        files.map(|file| file.path)
    }

    fn files_with_secrets(&self) -> BTreeSet<PathBuf> {
        let mut paths = BTreeSet::from_iter(self.options.server_files.clone());
        paths.insert(self.folders.config.join(SERVER_FILE));
        paths.extend(self.folders.in_project(SERVER_FILE).map(|file| file.path));
        for (name, value) in self.variables.all() {
            if name == SERVER_FILE_VARIABLE {
                paths.insert(self.folders.expand_tilde(value).into());
            }
        }
        let other_hosts = import::IN_PROJECT
            .iter()
            .flat_map(|name| self.folders.in_project(name));
        paths.extend(other_hosts.map(|file| file.path));
        paths.extend(files::entries(&self.folders.logins()));
        paths
    }

    fn note_env_file(&self, written: &str) {
        let path = written.replace("${workspaceFolder}", ".");
        let path = self.folders.expand_tilde(&path);
        for (name, value) in dotenv::parse(&text_of(path.as_ref()), written).readings() {
            self.secrets.consider_written(name, value);
        }
    }
}

impl Launch {
    /// The values that the user's entry passes to the server.
    pub fn given_values(&self) -> Vec<String> {
        match self {
            Self::Stdio(program) => {
                let names = program.own_variables.iter();
                let values = names.map(|name| program.env[name].to_string_lossy().into());
                values.chain(program.args.clone()).collect()
            }
            Self::Remote(remote) => {
                let headers = remote.headers.values();
                let values = headers.map(|value| String::from_utf8_lossy(value.as_bytes()).into());
                values.chain([remote.url.to_string()]).collect()
            }
        }
    }
}

/// Empty for what cannot be read.
fn text_of(path: &Path) -> String {
    if !path.is_file() {
        return String::new();
    }
    files::read_text(path, server_file::MAX_SIZE).map_or(String::new(), |content| content.text)
}

/// Each string of JSON or TOML, with the key or the option that stands before it, if one does.
fn named_strings(text: &str) -> Vec<(String, String)> {
    let mut found: Vec<(String, String)> = Vec::new();
    // A quote that is missing spoils only its own line.
    for mut rest in text.lines() {
        while let Some(start) = rest.find(['"', '\'', '“']) {
            let (value, after) = first_string(&rest[start..]);
            let previous = found.last().map_or("", |(_, value)| value);
            let name = match rest[..start].trim_end().strip_suffix([':', '=']) {
                Some(key) if key.trim().is_empty() => previous,
                Some(key) => key.trim().rsplit([' ', '{', ',']).next().unwrap_or(key),
                None if previous.starts_with('-') => previous,
                None => "",
            };
            found.push((name.into(), value));
            rest = after;
        }
    }
    found
}

/// The string that `text` starts with, and what follows it.
fn first_string(text: &str) -> (String, &str) {
    let mut strings = serde_json::Deserializer::from_str(text).into_iter();
    if let Some(Ok(value)) = strings.next() {
        return (value, &text[strings.byte_offset()..]);
    }
    let (opening, inside) = text.split_at(text.ceil_char_boundary(1));
    let closing = if opening == "“" { "”" } else { opening };
    let (value, after) = inside.split_once(closing).unwrap_or((inside, ""));
    (value.into(), after)
}
