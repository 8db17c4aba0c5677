//! What the connections to all servers share.

use super::sampling::SamplingDesk;
use crate::config::{Config, Detail, Folders, Saving, Secrets};
use crate::event::Reporter;
use crate::platform::Supervisor;

/// Made once, by the hub.
pub struct Shared {
    pub reporter: Reporter,
    pub supervisor: Supervisor,
    pub folders: Folders,
    pub secrets: Secrets,
    pub saving: Saving,
    pub detail: Detail,
    pub sampling: SamplingDesk,
}

impl Shared {
    pub fn new(config: &Config, reporter: Reporter, supervisor: Supervisor) -> Self {
        Self {
            reporter,
            supervisor,
            folders: config.folders.clone(),
            secrets: config.secrets.clone(),
            saving: config.options.saving,
            detail: config.options.output.detail,
            sampling: SamplingDesk::default(),
        }
    }
}
