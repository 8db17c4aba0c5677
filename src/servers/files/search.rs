//! Listing and searching, on all the processors.

use std::collections::BTreeMap;
use std::fs::FileType;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, ensure};
use globset::{GlobBuilder, GlobMatcher};
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, sinks};
use ignore::WalkState;
use itertools::Itertools;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::folders::{ServedFolder, ServedFolders};
use crate::config::ArgumentCondition;
use crate::documents::{MAX_FILE, tree};
use crate::mcp::inspection::Withheld;
use crate::platform::files::MIB;
use crate::text::{count, keys, shorten};

const MAX_LISTED: usize = 1_000;
const MAX_MATCHES: usize = 200;
const MAX_LINE: usize = 240;
/// A larger file is searched as a stream.
const START: usize = MIB;
const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

/// The files that one call is about.
pub struct Selection {
    glob: GlobMatcher,
    /// The folder that the glob starts with, outside which nothing can match.
    start: PathBuf,
}

/// A file that the walk has come to.
struct Visit<'a> {
    folder: &'a ServedFolder,
    path: &'a Path,
    inside: &'a Path,
    kind: FileType,
}

/// The first lines in the order of their files, however the threads come to them.
struct FirstLines {
    limit: usize,
    lines: Mutex<BTreeMap<(String, u64), String>>,
    total: AtomicUsize,
}

impl Selection {
    /// As in a `.gitignore`, a glob with no slash is for a name at any depth. A folder stands for all in it.
    pub fn new(glob: &str) -> Result<Self> {
        let climbs = glob.split('/').any(|part| part == "..");
        ensure!(!climbs, "A glob cannot have .. in it.");
        let is_anchored = glob.trim_end_matches('/').contains('/') || glob.starts_with("./");
        let mut glob = match glob.trim_start_matches("./").trim_end_matches('/') {
            "" | "." => "**".into(),
            glob if is_anchored => glob.into(),
            name => format!("**/{name}"),
        };
        let literal = glob.split(WILDCARDS).next().unwrap_or_default();
        let start = literal[..literal.rfind('/').unwrap_or(0)].into();
        if !glob
            .rsplit('/')
            .next()
            .is_some_and(|name| name.contains(WILDCARDS))
        {
            glob += "{,/**}";
        }
        let built = GlobBuilder::new(&glob)
            .literal_separator(true)
            .empty_alternates(true)
            .build();
        let glob = built.context("The glob is not valid")?.compile_matcher();
        Ok(Self { glob, start })
    }

    /// Each thread has a `visitor` of its own. Returns how many files and folders could not be read.
    fn walk<V: FnMut(Visit) -> io::Result<()> + Send>(
        &self,
        folders: &ServedFolders,
        cancelled: &CancellationToken,
        visitor: impl Fn() -> V,
    ) -> usize {
        let unreadable = &AtomicUsize::new(0);
        let is_absolute = self.start.is_absolute();
        for (index, folder) in folders.all.iter().enumerate() {
            let start = folder.path.join(&self.start);
            let walked = folders.all[..index]
                .iter()
                .map(|other| other.path.clone())
                .collect_vec();
            if walked.iter().any(|other| folder.path.starts_with(other)) {
                continue;
            }
            let may_enter = move |path: &Path| {
                (path.starts_with(&start) || start.starts_with(path))
                    && !walked.iter().any(|other| other == path)
            };
            tree::walker(&folder.path, may_enter)
                .build_parallel()
                .run(|| {
                    let mut visit = visitor();
                    Box::new(move |entry| {
                        let outcome = entry.map_err(io::Error::other).and_then(|entry| {
                            let (path, kind) = (entry.path(), entry.file_type());
                            let inside = path.strip_prefix(&folder.path).unwrap_or(path);
                            let name = if is_absolute { path } else { inside };
                            match kind.filter(|kind| !kind.is_dir() && self.glob.is_match(name)) {
                                Some(kind) => visit(Visit {
                                    folder,
                                    path,
                                    inside,
                                    kind,
                                }),
                                None => Ok(()),
                            }
                        });
                        if outcome.is_err() {
                            unreadable.fetch_add(1, Relaxed);
                        }
                        if cancelled.is_cancelled() {
                            WalkState::Quit
                        } else {
                            WalkState::Continue
                        }
                    })
                });
        }
        unreadable.load(Relaxed)
    }

    pub fn list(&self, folders: &ServedFolders, cancelled: &CancellationToken) -> String {
        let found = FirstLines::new(MAX_LISTED);
        let visit = |file: Visit| {
            // The walk goes by names, and so could be led astray. The handle has the last word on what is shown.
            let is_there = || file.folder.handle.is_file(file.inside);
            let name = folders.shown(file.path);
            if (file.kind.is_file() && found.is_past(&name)) || is_there() {
                found.add(&name, 1, [(0, name.clone())]);
            }
            Ok(())
        };
        let unreadable = self.walk(folders, cancelled, || visit);
        found.to_text(
            "file",
            "No file matches. What .gitignore names is left out.",
            unreadable,
        )
    }

    pub fn search(
        &self,
        pattern: &str,
        folders: &ServedFolders,
        withheld: Withheld,
        cancelled: &CancellationToken,
    ) -> Result<String> {
        let denial = |glob| ArgumentCondition::new(&format!("path={glob}"));
        let denials: Vec<_> = withheld.denied_paths.iter().map(denial).try_collect()?;
        let mut starts = vec![folders.first()];
        starts.extend(withheld.users_folder.as_deref());
        starts.dedup();
        let is_withheld = &|path: &Path| {
            let is_denied = |denial: &ArgumentCondition| {
                (starts.iter())
                    .any(|start| denial.denies_text(&path.to_string_lossy(), Some(start)))
            };
            keys::is_named_for_keys(path)
                || withheld.key_files.iter().any(|file| file == path)
                || denials.iter().any(is_denied)
        };
        let pdfs = &AtomicUsize::new(0);
        let mut builder = RegexMatcherBuilder::new();
        let matcher = builder
            .multi_line(true)
            .crlf(true)
            .line_terminator(Some(b'\n'))
            .build(pattern);
        let matcher = matcher.context("The pattern is not a regular expression for one line")?;
        let found = &FirstLines::new(MAX_MATCHES);
        let unreadable = self.walk(folders, cancelled, || {
            let mut search = FileSearch::new(matcher.clone());
            move |file: Visit| {
                if file
                    .path
                    .extension()
                    .is_some_and(|ending| ending.eq_ignore_ascii_case("pdf"))
                {
                    pdfs.fetch_add(1, Relaxed);
                } else if file.kind.is_file()
                    && let Some(Matches { first, total }) = search.run(&file)?
                    && !is_withheld(file.path)
                {
                    let name = folders.shown(file.path);
                    let located = |(number, line)| (number, format!("{name}:{number}:{line}"));
                    found.add(&name, total, first.into_iter().map(located));
                }
                Ok(())
            }
        });
        let nothing = "No line matches. Binary files, files that hold keys or are denied, and what .gitignore names are left out.";
        let mut text = found.to_text("line", nothing, unreadable);
        if let skipped @ 1.. = pdfs.load(Relaxed) {
            text += &format!(
                "\n[Not searched: {}. read_file gives the text of one.]",
                count(skipped, "PDF")
            );
        }
        Ok(text)
    }
}

/// The matching lines of one file.
struct Matches {
    /// Each with its number.
    first: Vec<(u64, String)>,
    total: usize,
}

/// What one thread searches with.
struct FileSearch {
    matcher: RegexMatcher,
    searcher: Searcher,
    start: Vec<u8>,
}

impl FileSearch {
    fn new(matcher: RegexMatcher) -> Self {
        let mut builder = SearcherBuilder::new();
        builder
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(64 * MIB));
        Self {
            matcher,
            searcher: builder.build(),
            start: Vec::with_capacity(START),
        }
    }

    /// None if no line matches, or if the file has a private key in it.
    fn run(&mut self, file: &Visit) -> io::Result<Option<Matches>> {
        let mut source = file.folder.handle.open(file.inside)?;
        self.start.clear();
        source
            .by_ref()
            .take(START as u64)
            .read_to_end(&mut self.start)?;
        let (mut lines, mut total) = (Vec::new(), 0);
        let sink = sinks::Bytes(|number, line| {
            total += 1;
            if total <= MAX_MATCHES {
                lines.push((number, line_around_match(line, &self.matcher)));
            }
            Ok(true)
        });
        if self.start.len() < START {
            self.searcher
                .search_slice(&self.matcher, &self.start, sink)?;
        } else {
            self.searcher
                .search_reader(&self.matcher, self.start.chain(source), sink)?;
        }
        if total == 0 {
            return Ok(None);
        }
        let has_key = if self.start.len() < START {
            keys::has_private_key(&self.start)
        } else {
            let mut whole = Vec::new();
            file.folder
                .handle
                .open(file.inside)?
                .take(MAX_FILE as u64)
                .read_to_end(&mut whole)?;
            keys::has_private_key(&whole)
        };
        Ok((!has_key).then_some(Matches {
            first: lines,
            total,
        }))
    }
}

/// A long line is cut to the part that has its first match.
fn line_around_match(line: &[u8], matcher: &RegexMatcher) -> String {
    let line = line.trim_ascii_end();
    if line.len() <= MAX_LINE {
        return String::from_utf8_lossy(line).into();
    }
    let first = matcher
        .find(line)
        .ok()
        .flatten()
        .map_or(0, |found| found.start());
    let start = first.saturating_sub(MAX_LINE / 3);
    let part = String::from_utf8_lossy(&line[start..line.len().min(start + 2 * MAX_LINE)]);
    let part = shorten(
        part.trim_start_matches(char::REPLACEMENT_CHARACTER),
        MAX_LINE,
    );
    format!("{}{part}", if start > 0 { "…" } else { "" })
}

impl FirstLines {
    fn new(limit: usize) -> Self {
        Self {
            limit,
            lines: Mutex::default(),
            total: AtomicUsize::new(0),
        }
    }

    /// Whether the file of this name comes too late to be shown.
    fn is_past(&self, name: &str) -> bool {
        let lines = self.lines.lock();
        lines.len() == self.limit
            && lines
                .last_key_value()
                .is_some_and(|((last, _), _)| name > &**last)
    }

    /// Takes the first `lines` of a file that has `total` of them.
    fn add(&self, name: &str, total: usize, lines: impl IntoIterator<Item = (u64, String)>) {
        self.total.fetch_add(total, Relaxed);
        if self.is_past(name) {
            return;
        }
        let mut kept = self.lines.lock();
        kept.extend(
            lines
                .into_iter()
                .map(|(number, line)| ((name.into(), number), line)),
        );
        while kept.len() > self.limit {
            kept.pop_last();
        }
    }

    fn to_text(&self, noun: &str, nothing: &str, unreadable: usize) -> String {
        let (lines, total) = (self.lines.lock(), self.total.load(Relaxed));
        let mut text = if total == 0 {
            nothing.into()
        } else {
            lines.values().join("\n")
        };
        if total > lines.len() {
            let all = count(total, noun);
            text += &format!(
                "\n[These are the first {} of {all}. Narrow it to see the rest.]",
                lines.len()
            );
        }
        if unreadable > 0 {
            text += &format!("\n[{unreadable} of the files and folders could not be read.]");
        }
        text
    }
}
