//! The loop at the `You:` prompt, and the same loop over piped lines.

use std::io::IsTerminal;

use anyhow::Result;

use super::Session;
use super::commands::command_line;
use super::setup::NoModel;
use crate::ui::completion::Completions;
use crate::ui::console::Interrupted;
use crate::ui::editor;
use crate::ui::screen::Stream;

fn is_goodbye(line: &str) -> bool {
    let word = line.strip_prefix('/').unwrap_or(line);
    word.eq_ignore_ascii_case("exit") || word.eq_ignore_ascii_case("quit")
}

impl Session {
    /// Returns whether every piped line succeeded.
    pub async fn chat(&mut self) -> Result<bool> {
        self.is_at_prompt = std::io::stdin().is_terminal();
        self.begin().await?;
        if self.is_at_prompt {
            self.chat_at_terminal().await.map(|()| true)
        } else {
            self.chat_from_pipe().await
        }
    }

    async fn chat_at_terminal(&mut self) -> Result<()> {
        match self.require_model().await {
            Err(error) if error.is::<NoModel>() => {
                self.console.screen.hint("/tools and /call work with no model.")
            }
            Err(error) => self.console.report(&error),
            Ok(()) => {}
        }
        self.greet()?;
        let mut was_interrupted = false;
        loop {
            let line = match self.read_prompt().await {
                Ok(Some(line)) if !is_goodbye(line.trim()) => line,
                Err(error) if error.is::<Interrupted>() && !was_interrupted => {
                    self.console.screen.hint("Ctrl-C again, or Ctrl-D, leaves.");
                    was_interrupted = true;
                    continue;
                }
                // A dumb terminal leaves the cursor after the prompt on Ctrl-D.
                Ok(None) if !self.console.screen.is_rich(Stream::Err) => {
                    self.console.screen.write(Stream::Err, b"\n");
                    return Ok(());
                }
                ended => return ended.map(drop),
            };
            if line.trim().is_empty() {
                continue;
            }
            let turns = self.agent.conversation.history().turns().len();
            let outcome = self.handle(line.trim()).await;
            was_interrupted = outcome.as_ref().is_err_and(|error| error.is::<Interrupted>());
            if let Err(error) = outcome {
                self.console.report(&error);
                if !was_interrupted && self.agent.conversation.history().turns().len() > turns {
                    self.console
                        .screen
                        .hint("Your message is kept. /retry sends it again, and /undo takes it back.");
                }
            }
            self.console.screen.write(Stream::Err, b"\n");
        }
    }

    async fn read_prompt(&mut self) -> Result<Option<String>> {
        self.console.catch_up();
        if let Some(line) = self.typed_ahead.pop_front() {
            self.console.screen.say(&format!("You: {line}"));
            return Ok(Some(line));
        }
        let completions = Completions {
            hub: self.agent.hub.clone(),
            client: self.agent.model.as_ref().map(|model| model.client().clone()),
            folders: self.agent.settings.folders.clone(),
            runtime: tokio::runtime::Handle::current(),
        };
        self.editor()?;
        let Some(editor) = &self.editor else { return Ok(None) };
        let mut reading = std::pin::pin!(editor.read("You: ", completions, true));
        loop {
            tokio::select! {
                line = &mut reading => return line,
                // A dumb terminal raises the signal and clears the line by itself. It must not cancel the next turn.
                () = self.console.interrupts.next() => {}
            }
        }
    }

    fn greet(&mut self) -> Result<()> {
        let settings = self.settings();
        let options = &settings.options;
        let model = self.agent.model.as_ref().map_or("no model", |model| model.label());
        let servers =
            self.agent.hub.servers().iter().filter(|server| !server.spec.definition.disabled).count();
        let mut servers = crate::text::count(servers, "server");
        if !options.no_servers && options.connect.is_empty() {
            servers += &settings
                .server_file()?
                .map_or(" (shipped)".into(), |(path, _)| format!(" from {}", path.display()));
        }
        let files = settings.system_file().into_iter().chain(settings.variables.files().map(Into::into));
        let facts = [format!("hobnob {}", env!("CARGO_PKG_VERSION")), model.into(), servers].into_iter();
        let facts = facts.chain(files.map(|path| path.display().to_string())).chain(["/help".into()]);
        self.console.reporter.notice(facts.collect::<Vec<_>>().join(" · "));
        Ok(())
    }

    async fn chat_from_pipe(&mut self) -> Result<bool> {
        let mut lines = editor::piped_lines();
        let (mut is_sound, mut was_interrupted) = (true, false);
        loop {
            self.console.catch_up();
            let line = tokio::select! {
                line = lines.recv() => line.transpose()?,
                () = self.console.interrupts.next() => return Err(Interrupted.into()),
            };
            let line = match line.as_deref().map(str::trim).filter(|line| !is_goodbye(line)) {
                None if was_interrupted => return Err(Interrupted.into()),
                None => return Ok(is_sound),
                Some("") => continue,
                Some(line) => line,
            };
            let outcome = self.handle(line).await;
            was_interrupted = outcome.as_ref().is_err_and(|error| error.is::<Interrupted>());
            match outcome {
                // Whoever stops a script does not want its next line run.
                Err(error) if was_interrupted && !lines.is_empty() => return Err(error),
                Err(error) => {
                    self.console.report(&error);
                    is_sound &= was_interrupted;
                }
                Ok(()) => {}
            }
        }
    }

    async fn handle(&mut self, line: &str) -> Result<()> {
        if let Some(command) = command_line(line) {
            return self.command(command).await;
        }
        self.require_model().await?;
        self.wait_for_servers().await?;
        let input = self.question_input(line).await?;
        self.run_turn(input).await
    }
}
