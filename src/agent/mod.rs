//! The turn: ask the model, approve, call, repeat. It never prints.

pub mod approval;
mod calls;
mod compaction;
mod host_tools;
pub mod input;
mod repeats;
pub mod replay;
mod request;
mod system;
mod toolbox;

use std::sync::Arc;

use anyhow::{Context, Result, bail};

use crate::config::Settings;
use crate::config::cli::AnswerMode;
use crate::conversation::Conversation;
use crate::conversation::history::{Turn, UNKNOWN_OUTCOME};
use crate::conversation::record::Record;
use crate::event::{Event, Reporter};
use crate::llm::{Model, Stop};
use crate::mcp::Hub;
use crate::mcp::content::Shelf;
use crate::mcp::offer::Offer;
use crate::message::{Message, Part, Role, Usage};
use input::Input;

pub struct Agent {
    pub settings: Arc<Settings>,
    pub hub: Hub,
    pub model: Option<Model>,
    pub conversation: Conversation,
    reporter: Reporter,
    toolbox: toolbox::Toolbox,
    gauge: compaction::Gauge,
    /// The lists of tools whose definitions are in the log.
    recorded_offers: Vec<Arc<Offer>>,
    current: Option<CurrentTurn>,
}

#[derive(Default)]
struct CurrentTurn {
    usage: Usage,
    /// What the user has seen of a reply that is not complete.
    partial_text: String,
    repeats: repeats::Repeats,
}

/// How a turn that gave no answer ended.
pub enum Abort<'a> {
    Cancelled,
    Failed(&'a anyhow::Error),
}

impl Agent {
    pub fn new(settings: Arc<Settings>, hub: Hub, conversation: Conversation, reporter: Reporter) -> Self {
        Self {
            settings,
            hub,
            model: None,
            conversation,
            reporter,
            toolbox: Default::default(),
            gauge: Default::default(),
            recorded_offers: Vec::new(),
            current: None,
        }
    }

    pub fn set_model(&mut self, model: Model) {
        self.model = Some(model);
        (self.toolbox, self.gauge) = Default::default();
    }

    pub fn set_conversation(&mut self, conversation: Conversation) {
        self.conversation = conversation;
        (self.toolbox, self.gauge, self.recorded_offers) = Default::default();
    }

    fn model(&self) -> Result<Model> {
        self.model.clone().context("no model is chosen. /model chooses one.")
    }

    pub fn shelf(&self) -> Shelf {
        Shelf(self.conversation.files_folder())
    }

    /// Dropping the future cancels the turn. Either way, [`Self::end_turn`] must follow.
    pub async fn turn(&mut self, input: Input) -> Result<()> {
        self.current = Some(CurrentTurn::default());
        self.conversation.stage(Record::Turn { question: input.question, opening: input.messages.len() });
        input.messages.into_iter().for_each(|message| self.conversation.add(message));
        let template = self.settings.system_template()?;
        self.read_context().await;

        let max_steps = self.settings.options.max_steps;
        for _ in 0..max_steps {
            let catalog = self.hub.refresh().await;
            let mut reply = self.ask_model(&template, &catalog).await?;
            if reply.stop != Stop::Finished {
                return self.end_early(reply);
            }
            let calls = self.mend_calls(std::mem::take(&mut reply.calls), &catalog);
            let text = Some(reply.text.clone()).filter(|text| !text.trim().is_empty()).map(Part::Text);
            let parts =
                text.into_iter().chain(calls.iter().map(|mended| Part::Call(mended.call.clone()))).collect();
            self.conversation.add(Message { native: reply.native, ..Message::new(Role::Assistant, parts) });
            self.reporter.emit(Event::Reply { tool_calls: calls.len(), usage: reply.usage });
            if calls.is_empty() {
                self.answer(reply.text);
                return Ok(());
            }
            self.run_calls(&calls, &catalog).await;
            if self.settings.options.answer == AnswerMode::Tools {
                return self.answer_with_results(&calls);
            }
            if let Some(tool) = self.current.as_ref().and_then(|turn| turn.repeats.stuck_on()) {
                bail!(
                    "the model called {tool} {} times in a row with the same arguments and the same result, so the turn was ended.",
                    repeats::STOP_AFTER
                );
            }
        }
        bail!("the model was still calling tools after {max_steps} requests. --max-steps raises the limit.")
    }

    /// A call in a reply that did not finish never runs, however whole it looks.
    fn end_early(&mut self, reply: crate::llm::Reply) -> Result<()> {
        let has_text = !reply.text.trim().is_empty();
        if has_text {
            self.conversation.add(Message::from_text(Role::Assistant, &reply.text));
        }
        let dropped = if reply.calls.is_empty() { "" } else { " Its tool calls were not run." };
        if reply.stop == Stop::Refused {
            bail!("the model refused to answer, or the provider's filter stopped it.{dropped}");
        }
        let cause = format!(
            "the reply was cut short by the token limit (--max-tokens, or the model's window).{dropped}"
        );
        if !has_text || !reply.calls.is_empty() {
            bail!(cause);
        }
        self.reporter.emit(Event::Reply { tool_calls: 0, usage: reply.usage });
        self.reporter.warn(format!("This is incomplete: {cause}"));
        self.answer(reply.text);
        Ok(())
    }

    fn answer_with_results(&self, calls: &[calls::Mended]) -> Result<()> {
        let results =
            || calls.iter().filter_map(|mended| self.conversation.history().whole_result(&mended.call.id));
        let text = results().map(|result| result.text()).collect::<Vec<_>>().join("\n");
        if results().all(|result| result.is_error) {
            bail!(text);
        }
        self.answer(text);
        Ok(())
    }

    fn answer(&self, text: String) {
        self.reporter.emit(Event::Answer {
            text,
            usage: self.current.as_ref().map(|turn| turn.usage).unwrap_or_default(),
        });
    }

    /// Leaves a history that the next request accepts, safely on disk.
    pub fn end_turn(&mut self, abort: Option<Abort>) {
        let Some(turn) = self.current.take() else { return };
        for call in self.conversation.history().open_calls() {
            let outcome = if self.conversation.history().was_sent(&call.id) {
                UNKNOWN_OUTCOME
            } else {
                "This call was not run."
            };
            self.conversation
                .add(Message::failure(&call.id, format!("The user cancelled the turn. {outcome}")));
        }
        if matches!(abort, Some(Abort::Cancelled)) && !turn.partial_text.trim().is_empty() {
            let text = format!("{}\n[The user interrupted this reply.]", turn.partial_text);
            self.conversation.add(Message::from_text(Role::Assistant, text));
        }
        let error = abort.map(|abort| match abort {
            Abort::Cancelled => "cancelled".into(),
            Abort::Failed(error) => format!("{error:#}"),
        });
        self.conversation.stage(Record::End { error });
        self.conversation.sync();
    }

    /// Takes back the latest turn, and returns it with the input that would ask it again.
    pub fn undo(&mut self) -> Result<(Turn, Input)> {
        let history = self.conversation.history();
        let turn = history.turns().last().context("there is no turn to take back.")?.clone();
        let messages = history.shown(history.opening()).map(|message| Message::clone(message)).collect();
        self.conversation.stage(Record::Undo);
        self.conversation.sync();
        let input = Input { question: turn.question.clone(), messages };
        Ok((turn, input))
    }
}
