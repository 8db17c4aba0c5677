//! Trying another way: taking turns back, bringing them back, and forking.

use anyhow::{Context, Result, ensure};

use super::Chat;
use crate::conversation::{Call, Record, store};
use crate::session::Input;
use crate::text::foreign::one_line;
use crate::text::{count, shorten};

impl Chat {
    /// Takes the last turn back, and names the changes that remain.
    pub fn undo(&mut self) -> Result<()> {
        self.take_back().map(drop)
    }

    pub(super) fn take_back(&mut self) -> Result<Input> {
        let (turn, input) = self.session.undo()?;
        let notice = format!("Took back: {}", in_brief(&turn.question));
        self.session.reporter.notice(notice);
        self.warn_of(&turn.changes);
        Ok(input)
    }

    /// Brings back the turn that was taken back last.
    pub fn redo(&mut self) -> Result<()> {
        let undone = self.history().latest_undone().cloned();
        let turn = undone.context("no turn has been taken back since your last message.")?;
        self.session.conversation.stage(Record::Redo);
        self.session.conversation.sync();
        let notice = format!("Brought back: {}", in_brief(&turn.question));
        self.session.reporter.notice(notice);
        Ok(())
    }

    /// Goes on from the first `turns`, or from all, in a new conversation.
    pub fn fork(&mut self, turns: Option<usize>) -> Result<()> {
        let (all, original) = (self.turns(), self.session.conversation.clone());
        let turns = turns.unwrap_or(all);
        ensure!(all > 0, "there is no turn to fork from yet.");
        ensure!(
            turns <= all,
            "this conversation has only {}.",
            count(all, "turn")
        );
        self.session.fork(turns)?;
        let history = original.history();
        if let Some(first) = self.history().turns().first() {
            let title = original.path().and_then(|log| store::title_of(&log));
            let title = title.unwrap_or_else(|| in_brief(&first.question));
            self.set_title(&format!("(fork) {}", title.trim_start_matches("(fork) ")))?;
        }
        self.session.reporter.notice(format!(
            "This is {}, with {} of {}, which stays as it was.",
            self.id(),
            count(turns, "turn"),
            original.id
        ));
        for turn in &history.turns()[turns..] {
            self.warn_of(&turn.changes);
        }
        Ok(())
    }

    fn warn_of(&self, changes: &[Call]) {
        for call in changes {
            let warning = format!("Whatever this changed remains in effect: {call}");
            self.session.reporter.warn(warning);
        }
    }
}

fn in_brief(question: &str) -> String {
    shorten(&one_line(question), 200).into()
}
