//! A skill on disk: a folder with a `SKILL.md`.

use std::cell::LazyCell;
use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use itertools::{Itertools, chain};

use super::workspace::{self, name_of};
use super::{Config, Folders, ProjectFile};
use crate::platform::files::{self, MIB};
use crate::text::frontmatter;

pub const SKILL_FILE: &str = "SKILL.md";
/// The most files that are named when a skill is loaded.
pub const MAX_LISTED_FILES: usize = 100;

/// The skills that were found, of which the first of each name counts.
#[derive(Default)]
pub struct LocalSkills {
    pub skills: Vec<Arc<LocalSkill>>,
    /// What was wrong with any that is skipped.
    pub warnings: Vec<String>,
    /// What is odd about any that is used.
    pub remarks: Vec<String>,
    /// Those of a folder that is not trusted.
    pub awaiting_trust: Vec<ProjectFile>,
}

pub struct LocalSkill {
    pub name: String,
    pub description: String,
    pub folder: PathBuf,
    pub fields: serde_json::Map<String, serde_json::Value>,
}

impl LocalSkills {
    fn add(&mut self, folder: PathBuf) {
        let subject = format!("The skill in {}", folder.join(SKILL_FILE).display());
        match LocalSkill::read(folder) {
            Ok(skill) if let Some(first) = self.skills.iter().find(|it| it.name == skill.name) => {
                // Installers put a copy, or a link, in each host's place.
                if first.read_file(SKILL_FILE).ok() != skill.read_file(SKILL_FILE).ok() {
                    let first = first.folder.join(SKILL_FILE);
                    let reason = format!("{} has the same name.", first.display());
                    self.warnings
                        .push(format!("{subject} is skipped: {reason}"));
                }
            }
            Ok(skill) => {
                let name = &skill.name;
                if *name != name_of(&skill.folder) {
                    let remark =
                        format!("{subject} goes by {name}, which is not its folder's name.");
                    self.remarks.push(remark);
                }
                self.skills.push(skill.into());
            }
            Err(error) => self
                .warnings
                .push(format!("{subject} is skipped: {error:#}")),
        }
    }
}

impl LocalSkill {
    fn read(mut folder: PathBuf) -> Result<Self> {
        let file = folder.join(SKILL_FILE);
        if !file.is_file() {
            bail!("it needs a file named {SKILL_FILE}, in exactly those capitals.");
        }
        // Tools for dotfiles link each file, and the skill's folder is then where its files really are.
        if file.is_symlink() {
            let real = dunce::canonicalize(file)?;
            if !real.ends_with(SKILL_FILE) {
                bail!("it links to a file of another name.");
            }
            folder = real.with_file_name("");
        }
        let text = files::unix_newlines(&files::read_text(&folder.join(SKILL_FILE), MIB)?.text);
        let fields = frontmatter::parse(&text)?.fields;
        let field = |key| Some(fields.get(key)?.as_str()?.trim()).filter(|text| !text.is_empty());
        let name = field("name").map_or_else(|| name_of(&folder), String::from);
        let description = field("description").context("it has no description.")?;
        // The name has to be one word to be a command.
        let breaks_word = |c: char| c.is_whitespace() || c.is_control() || c == '/';
        Ok(Self {
            name: name.replace(breaks_word, "-"),
            description: description.into(),
            folder,
            fields,
        })
    }

    /// A text file of the skill. Neither `..` nor a link leads out of its folder.
    pub fn read_file(&self, relative: &str) -> Result<String> {
        let missing = || format!("the skill {} has no file {relative}.", self.name);
        let folder = self.folder.canonicalize().with_context(missing)?;
        let path = folder.join(relative).canonicalize().unwrap_or_default();
        let inside = path.strip_prefix(&folder);
        if !path.is_file() || inside.map_or(true, workspace::is_hidden) {
            bail!(missing());
        }
        Ok(files::unix_newlines(&files::read_text(&path, MIB)?.text))
    }

    /// The paths of its other files, those nearest to the top first.
    pub fn other_files(&self) -> Vec<String> {
        let mut names = Vec::new();
        let mut folders = std::collections::VecDeque::from([self.folder.clone()]);
        while names.len() < MAX_LISTED_FILES
            && let Some(folder) = folders.pop_front()
        {
            for path in files::entries(&folder) {
                let relative = path.strip_prefix(&self.folder).unwrap_or(&path);
                if workspace::is_hidden(relative) || relative == Path::new(SKILL_FILE) {
                    continue;
                }
                if path.is_file() {
                    names.push(relative.iter().map(OsStr::display).join("/"));
                } else if !path.is_symlink() {
                    folders.push_back(path);
                }
            }
        }
        names
    }
}

/// Where skills are by convention, beneath the home folder and beneath a project.
const SHARED_PLACES: [&str; 2] = [".agents/skills", ".claude/skills"];
/// Collections sort their skills into folders.
const MAX_DEPTH: usize = 4;

impl Config {
    /// The skills are looked for once, and again after a reload.
    pub fn local_skills(&self) -> Arc<LocalSkills> {
        let skills = self.skills.get_or_init(|| self.find_skills().into());
        skills.clone()
    }

    fn find_skills(&self) -> LocalSkills {
        let mut found = LocalSkills::default();
        for place in self.folders.shared_places(&SHARED_PLACES) {
            let is_trusted = LazyCell::new(|| self.trusts(&place.folder));
            for folder in skill_folders(&place.path, MAX_DEPTH, &mut HashSet::new()) {
                if !*is_trusted {
                    found.awaiting_trust.push(place.beside(folder));
                } else if let Err(error) =
                    self.check_in_project(&place.beside(folder.join(SKILL_FILE)))
                {
                    found.warnings.push(format!("{error}, so it is not used."));
                } else {
                    found.add(place.folder.join(folder));
                }
            }
        }
        let Folders { config, home, .. } = &self.folders;
        let shared = SHARED_PLACES.map(|place| home.join(place));
        for place in chain([config.join("skills")], shared) {
            for folder in skill_folders(&place, MAX_DEPTH, &mut HashSet::new()) {
                found.add(folder);
            }
        }
        found
    }
}

/// The skills in `place`, and then those in its other folders. What is inside a skill belongs to that skill.
fn skill_folders(place: &Path, depth: usize, seen: &mut HashSet<PathBuf>) -> Vec<PathBuf> {
    // Links may lead in a ring.
    if !place.is_dir() || !place.canonicalize().is_ok_and(|real| seen.insert(real)) {
        return Vec::new();
    }
    let is_skill =
        |folder: &PathBuf| folder.join(SKILL_FILE).is_file() || has_misnamed_file(folder);
    let (mut skills, others): (Vec<_>, Vec<_>) =
        files::entries(place).into_iter().partition(is_skill);
    for folder in others {
        let name = name_of(&folder);
        if depth > 1 && !name.starts_with('.') && name != "node_modules" {
            skills.extend(skill_folders(&folder, depth - 1, seen));
        }
    }
    skills
}

/// A skill whose file has other capitals works where file names ignore case, so its author needs to be told.
fn has_misnamed_file(folder: &Path) -> bool {
    let is_skill_file = |file: &PathBuf| name_of(file).eq_ignore_ascii_case(SKILL_FILE);
    files::entries(folder).iter().any(is_skill_file)
}
