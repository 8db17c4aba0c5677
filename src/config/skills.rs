//! A skill on disk: a folder with a `SKILL.md`.

use std::cell::LazyCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::workspace::{self, name_of};
use super::{Config, Folders};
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
    /// The names of those of a folder that is not trusted.
    pub awaiting_trust: Vec<String>,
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
            Ok(skill) if self.skills.iter().any(|known| known.name == skill.name) => {}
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
            let real = file.canonicalize()?;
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
                    names.push(relative.to_string_lossy().into());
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

impl Config {
    /// The skills are looked for once, and again after a reload.
    pub fn local_skills(&self) -> Arc<LocalSkills> {
        let skills = self.skills.get_or_init(|| self.find_skills().into());
        skills.clone()
    }

    fn find_skills(&self) -> LocalSkills {
        let Folders { working, home, .. } = &self.folders;
        let mut found = LocalSkills::default();
        let is_trusted = LazyCell::new(|| self.is_folder_trusted());
        if working != home {
            for folder in skill_folders(working, &SHARED_PLACES) {
                if !*is_trusted {
                    found.awaiting_trust.push(name_of(&folder));
                } else if let Err(error) =
                    workspace::check_inside(&folder.join(SKILL_FILE), working)
                {
                    found.warnings.push(format!("{error}, so it is not used."));
                } else {
                    found.add(folder);
                }
            }
        }
        let own = skill_folders(&self.folders.config, &["skills"]);
        for folder in own.into_iter().chain(skill_folders(home, &SHARED_PLACES)) {
            found.add(folder);
        }
        found
    }
}

fn skill_folders(root: &Path, places: &[&str]) -> Vec<PathBuf> {
    let places = places.iter().map(|place| root.join(place));
    let mut folders = Vec::from_iter(places.flat_map(|place| files::entries(&place)));
    folders.retain(|folder| folder.join(SKILL_FILE).is_file() || has_misnamed_file(folder));
    folders
}

/// A skill whose file has other capitals works where file names ignore case, so its author needs to be told.
fn has_misnamed_file(folder: &Path) -> bool {
    let is_skill_file = |file: &PathBuf| name_of(file).eq_ignore_ascii_case(SKILL_FILE);
    files::entries(folder).iter().any(is_skill_file)
}
