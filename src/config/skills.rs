//! A skill on disk: a folder with a `SKILL.md`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::{Config, workspace};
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

pub(super) fn name_of(folder: &Path) -> String {
    folder
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into()
}

impl LocalSkills {
    pub(super) fn add(&mut self, folder: PathBuf) {
        let file = folder.join(SKILL_FILE);
        match LocalSkill::read(folder) {
            Ok(skill) if self.skills.iter().any(|known| known.name == skill.name) => {}
            Ok(skill) => {
                if skill.name != name_of(&skill.folder) {
                    let warning = format!(
                        "The skill in {} goes by {}, which is not its folder's name.",
                        file.display(),
                        skill.name
                    );
                    self.remarks.push(warning);
                }
                self.skills.push(skill.into());
            }
            Err(error) => self.warnings.push(format!(
                "The skill in {} is skipped: {error:#}",
                file.display()
            )),
        }
    }
}

impl LocalSkill {
    fn read(mut folder: PathBuf) -> Result<Self> {
        ensure!(
            folder.join(SKILL_FILE).is_file(),
            "it needs a file named {SKILL_FILE}, in exactly those capitals."
        );
        // Tools for dotfiles link each file, and the skill's folder is then where its files really are.
        if folder.join(SKILL_FILE).is_symlink() {
            let real = folder.join(SKILL_FILE).canonicalize()?;
            ensure!(
                real.ends_with(SKILL_FILE),
                "it links to a file of another name."
            );
            folder = real.with_file_name("");
        }
        let text = files::unix_newlines(&files::read_text(&folder.join(SKILL_FILE), MIB)?.text);
        let fields = frontmatter::parse(&text)?.fields;
        let field = |key| Some(fields.get(key)?.as_str()?.trim()).filter(|text| !text.is_empty());
        let name = field("name").map_or_else(|| name_of(&folder), String::from);
        Ok(Self {
            // It has to be one word to be a command.
            name: name.replace(
                |c: char| c.is_whitespace() || c.is_control() || c == '/',
                "-",
            ),
            description: field("description")
                .context("it has no description.")?
                .into(),
            folder,
            fields,
        })
    }

    /// A text file of the skill. Neither `..` nor a link leads out of its folder.
    pub fn read_file(&self, relative: &str) -> Result<String> {
        let missing = || format!("the skill {} has no file {relative}.", self.name);
        let folder = self.folder.canonicalize().with_context(missing)?;
        let path = folder.join(relative).canonicalize().ok();
        let path = path
            .filter(|path| path.starts_with(&folder) && path.is_file())
            .with_context(missing)?;
        ensure!(
            !workspace::is_hidden(path.strip_prefix(&folder)?),
            missing()
        );
        Ok(files::unix_newlines(&files::read_text(&path, MIB)?.text))
    }

    /// The paths of its other files, those nearest to the top first.
    pub fn other_files(&self) -> Vec<String> {
        let mut names = Vec::new();
        let mut folders = std::collections::VecDeque::from([self.folder.clone()]);
        while let Some(folder) = folders
            .pop_front()
            .filter(|_| names.len() < MAX_LISTED_FILES)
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
    /// They are looked for once, and again after a reload.
    pub fn local_skills(&self) -> Arc<LocalSkills> {
        self.skills
            .get_or_init(|| self.find_skills().into())
            .clone()
    }

    fn find_skills(&self) -> LocalSkills {
        let folders = &self.folders;
        let beneath = |root: &Path| {
            SHARED_PLACES
                .map(|place| skill_folders(&root.join(place)))
                .concat()
        };
        let mut found = LocalSkills::default();
        let projects = if folders.working == folders.home {
            Vec::new()
        } else {
            beneath(&folders.working)
        };
        if projects.is_empty() || self.is_folder_trusted() {
            for folder in projects {
                match workspace::check_inside(&folder.join(SKILL_FILE), &folders.working) {
                    Ok(()) => found.add(folder),
                    Err(error) => found.warnings.push(format!("{error}, so it is not used.")),
                }
            }
        } else {
            found.awaiting_trust = projects.iter().map(|folder| name_of(folder)).collect();
        }
        for folder in [
            skill_folders(&folders.config.join("skills")),
            beneath(&folders.home),
        ]
        .concat()
        {
            found.add(folder);
        }
        found
    }
}

fn skill_folders(place: &Path) -> Vec<PathBuf> {
    let mut folders = files::entries(place);
    folders.retain(|folder| folder.join(SKILL_FILE).is_file() || has_misnamed_file(folder));
    folders
}

/// Such a skill works where file names ignore case, so its author needs to be told.
fn has_misnamed_file(folder: &Path) -> bool {
    files::entries(folder)
        .iter()
        .any(|file| name_of(file).eq_ignore_ascii_case(SKILL_FILE))
}
