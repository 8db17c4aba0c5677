//! Opening, inspecting and rewinding the conversation.

use std::path::Path;

use anyhow::{Context, Result, bail};

use super::Session;
use crate::agent::input::Input;
use crate::conversation::record::Record;
use crate::conversation::trace::Trace;
use crate::conversation::{Conversation, store};
use crate::files::{self, MIB};
use crate::text::{count, shorten};
use crate::ui::lists;

impl Session {
    pub(super) fn load_messages(&mut self, path: &Path) -> Result<()> {
        let text = files::read_text(path, 64 * MIB)?;
        let messages = serde_json::from_str(&text)
            .map_err(Into::into)
            .and_then(|history| crate::llm::chat::load(&history));
        for message in
            messages.with_context(|| format!("{} is not a history as /messages prints it", path.display()))?
        {
            self.agent.conversation.stage(Record::Message { message: message.into() });
        }
        Ok(())
    }

    pub(super) fn resume(&mut self, saved: &store::Saved) -> Result<()> {
        let conversation = Conversation::resume(saved, &self.agent.settings, &self.console.reporter)?;
        let turns = conversation.history().turns();
        let last = turns.last().map(|turn| {
            format!(" The last question was: {}", shorten(&crate::foreign::one_line(&turn.question), 200))
        });
        self.console.reporter.notice(format!(
            "Resumed {}, after {}.{}",
            saved.id,
            count(turns.len(), "turn"),
            last.unwrap_or_default()
        ));
        self.agent.set_conversation(conversation);
        Ok(())
    }

    pub(super) fn timeline(&mut self) -> Result<()> {
        let lines = Trace::new(&self.agent.conversation.lines()?).timeline();
        if lines.is_empty() {
            bail!("there is no turn to trace yet.");
        }
        self.console.screen.print(&lines.join("\n"));
        if !self.agent.settings.options.no_save {
            self.console
                .screen
                .hint(&format!("`hobnob trace {}` shows every request in full.", self.agent.conversation.id));
        }
        Ok(())
    }

    pub(super) fn usage(&mut self) {
        let history = self.agent.conversation.history();
        let window = self
            .agent
            .model
            .as_ref()
            .and_then(|model| model.profile().window)
            .map(|tokens| format!(" The window is {tokens} tokens."));
        self.console.screen.say(&format!(
            "{}: {}.{}",
            count(history.requests, "request"),
            history.usage,
            window.unwrap_or_default()
        ));
    }

    pub(super) fn undo(&mut self) -> Result<Input> {
        let (turn, input) = self.agent.undo()?;
        let reporter = &self.console.reporter;
        reporter.notice(format!("Took back: {}", shorten(&crate::foreign::one_line(&turn.question), 200)));
        for call in turn.changes {
            reporter.warn(format!(
                "Whatever this changed remains in effect: {} {}",
                call.name,
                shorten(&call.arguments.to_string(), 300)
            ));
        }
        Ok(input)
    }

    pub(super) async fn pick_conversation(&mut self) -> Result<()> {
        let mut saved = store::list(&self.agent.settings.folders.conversations());
        saved.retain(|saved| saved.id != self.agent.conversation.id);
        saved.truncate(15);
        let rows: Vec<_> = saved.iter().map(lists::conversation).collect();
        if !self.is_at_prompt || rows.is_empty() {
            lists::print(&mut self.console.screen, rows, "other conversations", false);
            return Ok(());
        }
        let labels: Vec<String> =
            rows.iter().map(|row| format!("{} {}", row.name, row.description)).collect();
        match self.console.ask(async |asker| asker.pick("Conversation:", &labels).await).await? {
            Some(index) => self.switch_conversation(&saved[index]),
            None => Ok(()),
        }
    }

    pub(super) fn switch_conversation(&mut self, saved: &store::Saved) -> Result<()> {
        if saved.id == self.agent.conversation.id {
            bail!("that is this conversation.");
        }
        self.resume(saved)
    }
}
