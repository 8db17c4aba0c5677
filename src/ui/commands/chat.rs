//! What a command works with.

use anyhow::Result;

use crate::host::Host;
use crate::ui::{Console, List, lists};

/// A chat that is going on.
pub struct Repl<'a> {
    pub console: &'a mut Console,
    pub host: &'a mut Host,
    pub input: LineSource,
}

/// Where its lines come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LineSource {
    Terminal,
    Pipe,
}

/// A command's arguments fit none of its forms. The user is then shown its usage.
#[derive(Debug, thiserror::Error)]
#[error("wrong usage")]
pub struct WrongUsage;

impl Repl<'_> {
    /// Prints a list, once the servers are ready.
    pub async fn list(&mut self, list: List<'_>) -> Result<()> {
        self.console
            .wait_for(self.host.servers_mut().wait())
            .await?;
        lists::show(&mut self.console.screen, self.host.servers(), list);
        Ok(())
    }
}
