//! The commands that the user runs themselves, whose output the model gets with the next message.

use std::future::pending;
use std::process::ExitStatus;

use anyhow::{Context, Result};

use super::Chat;
use crate::config::MASK;
use crate::conversation::Source;
use crate::platform::job::describe_status;
use crate::platform::shell_command;
use crate::protocol::{Event, Part};
use crate::session::Input;
use crate::text::{Excerpt, quoted};

const MAX_OUTPUT: usize = 42_000;
/// A longer line is shown before it has ended.
const MAX_LINE: usize = 16_000;

/// A command that the model has not been told of yet.
pub(super) struct OwnCommand {
    line: String,
    output: Excerpt,
    /// None if the user stopped it.
    status: Option<ExitStatus>,
}

impl Chat {
    /// Runs a line in the user's shell, with their whole environment. If this is dropped, the output so far is kept.
    pub async fn run_command(&mut self, line: &str) -> Result<()> {
        let mut command = shell_command(self.config().variables.real("SHELL"), line);
        command.current_dir(&self.session.options.folder);
        let own = self.own_commands.push_mut(OwnCommand {
            line: line.into(),
            output: Excerpt::new(MAX_OUTPUT),
            status: None,
        });
        let reporter = &self.session.reporter;
        let show = |bytes: &[u8]| {
            let text = String::from_utf8_lossy(bytes).into();
            reporter.emit(Event::Output { text });
        };
        let mut unshown = Vec::new();
        let take = |_, bytes: &[u8]| {
            own.output.push(bytes);
            unshown.extend_from_slice(bytes);
            let whole_lines = memchr::memrchr(b'\n', &unshown).map(|at| at + 1);
            if let Some(end) = whole_lines.or((unshown.len() > MAX_LINE).then_some(unshown.len())) {
                show(unshown.drain(..end).as_slice());
            }
        };
        reporter.status("Running your command");
        let end = self.host.supervisor.run_job(command, pending(), take).await;
        if !unshown.is_empty() {
            show(&unshown);
        }
        let Ok(end) = end else {
            self.own_commands.pop();
            return end.map(drop).context("cannot start your shell");
        };
        own.status = end.status;
        if end.left_processes {
            reporter.warn("What it left running in the background was ended.");
        }
        let failure = end.status.filter(|status| !status.success());
        let failure = failure.map_or(String::new(), |status| describe_status(status) + " ");
        reporter.notice(format!(
            "{failure}The model gets this with your next message."
        ));
        Ok(())
    }

    /// A command such as `env` prints keys that the user never meant to send, so those are masked.
    pub(super) fn attach_own_commands(&self, input: &mut Input) {
        let secrets = &self.config().secrets;
        for OwnCommand {
            line,
            output,
            status,
        } in &self.own_commands
        {
            let end = status.map_or("The user stopped it.".into(), describe_status);
            let whole = format!("$ {line}\n{}\n{end}", output.to_string().trim_end());
            let masked = secrets.mask(&whole);
            if masked != whole {
                self.session.conversation.unfilled.borrow_mut().add(MASK);
            }
            let text = quoted(
                "Before this message, the user ran a command",
                "command",
                &masked,
            );
            input.attach(vec![Part::Text(format!("\n{text}"))], Source::Attachment);
        }
    }
}
