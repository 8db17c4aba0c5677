//! What the connections to all servers share.

use super::wire::FrameDisplay;
use crate::config::Config;
use crate::config::folders::Folders;
use crate::config::options::Detail;
use crate::config::secrets::Secrets;
use crate::event::Reporter;
use crate::platform::Supervisor;

pub struct Shared {
    pub reporter: Reporter,
    pub supervisor: Supervisor,
    pub folders: Folders,
    pub secrets: Secrets,
    pub frame_display: FrameDisplay,
}

impl Shared {
    pub fn new(config: &Config, reporter: Reporter, supervisor: Supervisor) -> Self {
        let shows_frames = config.options.output.detail == Detail::Frames;
        Self {
            reporter,
            supervisor,
            folders: config.folders.clone(),
            secrets: config.secrets.clone(),
            frame_display: if shows_frames {
                FrameDisplay::Shown
            } else {
                FrameDisplay::Hidden
            },
        }
    }
}
