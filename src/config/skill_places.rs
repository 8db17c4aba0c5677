//! Where skills are looked for: in the user's folders, and in a working folder that is trusted.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::skills::name_of;
use super::{Config, LocalSkills, SKILL_FILE, workspace};
use crate::files;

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
