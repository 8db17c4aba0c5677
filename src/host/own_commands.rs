//! The commands that the user runs themselves, at the prompt or from a prompt's file, for the model to read.

use std::future::pending;
use std::process::ExitStatus;

use anyhow::{Context, Result};

use super::{Chat, Host};
use crate::config::{MASK, OwnPrompt, PromptPiece};
use crate::conversation::Source;
use crate::platform::job::describe_status;
use crate::platform::shell_command;
use crate::protocol::{Event, Part};
use crate::session::{Input, InputReader, Session};
use crate::text::{Excerpt, foreign, quoted};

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

impl OwnCommand {
    fn new(line: &str) -> Self {
        Self {
            line: line.into(),
            output: Excerpt::new(MAX_OUTPUT),
            status: None,
        }
    }

    /// Runs it in the user's shell, with their whole environment. If this is dropped, the output so far is kept.
    async fn run(&mut self, host: &Host, session: &Session) -> Result<()> {
        let mut command = shell_command(host.config().variables.real("SHELL"), &self.line);
        command.current_dir(&session.options.folder);
        let reporter = &session.reporter;
        let show = |bytes: &[u8]| {
            let text = String::from_utf8_lossy(bytes).into();
            reporter.emit(Event::Output { text });
        };
        let mut unshown = Vec::new();
        let take = |_, bytes: &[u8]| {
            self.output.push(bytes);
            unshown.extend_from_slice(bytes);
            let whole_lines = memchr::memrchr(b'\n', &unshown).map(|at| at + 1);
            if let Some(end) = whole_lines.or((unshown.len() > MAX_LINE).then_some(unshown.len())) {
                show(unshown.drain(..end).as_slice());
            }
        };
        reporter.status("Running your command");
        let end = host.supervisor.run_job(command, pending(), take).await;
        if !unshown.is_empty() {
            show(&unshown);
        }
        let end = end.context("cannot start your shell")?;
        self.status = end.status;
        if end.left_processes {
            reporter.warn("What it left running in the background was ended.");
        }
        Ok(())
    }

    /// A command such as `env` prints keys that the user never meant to send, so those are masked.
    fn for_model(&self, about: &str, chat: &Chat) -> String {
        let Self { line, output, .. } = self;
        let end = self
            .status
            .map_or("The user stopped it.".into(), describe_status);
        let whole = format!("$ {line}\n{}\n{end}", output.to_string().trim_end());
        let config = chat.config();
        let masked = config.secrets.mask(&whole);
        if masked != whole {
            chat.session.conversation.unfilled.borrow_mut().add(MASK);
        }
        quoted(about, "command", &masked)
    }
}

impl Chat {
    pub async fn run_command(&mut self, line: &str) -> Result<()> {
        let own = self.own_commands.push_mut(OwnCommand::new(line));
        if let Err(error) = own.run(&self.host, &self.session).await {
            self.own_commands.pop();
            return Err(error);
        }
        let failure = own.status.filter(|status| !status.success());
        let failure = failure.map_or(String::new(), |status| describe_status(status) + " ");
        self.session.reporter.notice(format!(
            "{failure}The model gets this with your next message."
        ));
        Ok(())
    }

    pub(super) fn attach_own_commands(&self, input: &mut Input) {
        for command in &self.own_commands {
            let text = command.for_model("Before this message, the user ran a command", self);
            input.attach(vec![Part::Text(format!("\n{text}"))], Source::Attachment);
        }
    }

    /// A question is cleaned and masked, which must not hide a part of what would run.
    fn is_shown_whole(&self, line: &str) -> bool {
        !line.contains(foreign::is_hidden) && self.config().secrets.mask(line) == line
    }

    /// One of the user's own prompts. It may be a stranger's file, so each of its commands is asked about each time.
    pub(super) async fn own_prompt(
        &self,
        prompt: &OwnPrompt,
        words: &str,
        reader: &InputReader,
    ) -> Result<Input> {
        let reporter = &self.session.reporter;
        let pieces = prompt.filled(words, |damage| reporter.warn(damage))?;
        reporter.notice(format!("Using {}.", prompt.path.display()));
        let left_out = |line: &str, reason: &str| {
            reporter.warn(format!(
                "The prompt's shell line `{line}` is not run, {reason}."
            ));
            format!("[The command `{line}` was not run, so its output is not known.]")
        };
        let (mut text, mut has_output) = (String::new(), false);
        for piece in pieces {
            text += &match piece {
                PromptPiece::Text(text) => text,
                PromptPiece::CommandWithInput(line) => {
                    left_out(&line, "since your words would be a part of it")
                }
                PromptPiece::Command(line) if !self.is_shown_whole(&line) => {
                    left_out(&line, "since it holds a hidden character or a secret")
                }
                PromptPiece::Command(line) => {
                    let question = format!("The prompt wants the output of `{line}`. Run it?");
                    if reporter.confirm(question).await {
                        let mut command = OwnCommand::new(&line);
                        command.run(&self.host, &self.session).await?;
                        has_output = true;
                        command.for_model("The output of a command", self)
                    } else if reporter.is_attended() {
                        left_out(&line, "since you declined")
                    } else {
                        left_out(&line, "since that needs your yes at a terminal")
                    }
                }
            };
        }
        let mut input = reader.in_place_of(words, text.trim().into()).await?;
        input
            .local_data
            .extend(has_output.then_some(Source::Attachment));
        Ok(input)
    }
}
