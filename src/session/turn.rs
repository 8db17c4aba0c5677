//! One turn, from the user's question to the model's answer.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Result, bail};

use super::compaction::Compactor;
use super::facts::StepFacts;
use super::repeats::STOP_AFTER;
use super::request::Requester;
use super::results::Results;
use super::sampling::Sampler;
use super::state::ConversationState;
use super::structured::{Judgement, StructuredAnswer};
use super::system::{self, Preamble};
use super::{Inbox, Input, InputReader, Setup};
use crate::config::AnswerMode;
use crate::conversation::{Record, UNKNOWN_OUTCOME};
use crate::llm::{Model, ModelError, Need, Remedy, Reply, Stop, TextCall};
use crate::mcp::FileStore;
use crate::protocol::{
    Answer, AnswerSource, Cancelled, Event, Hint, Message, Part, Role, Shortfall, Usage,
};
use crate::text::shorten;
use crate::tools::{Executor, Toolset};

/// Each recovery makes the request smaller, so this only bounds an endpoint that refuses everything.
const MAX_RECOVERIES: usize = 12;

/// A turn that has begun. Dropping it ends it as cancelled.
pub struct Turn<'a> {
    state: &'a mut ConversationState,
    model: &'a Model,
    setup: Setup<'a>,
    results: Results<'a>,
    sampler: Sampler<'a>,
    usage_before: Usage,
    structured: Option<StructuredAnswer<'a>>,
    /// The question, and all that the user has typed since.
    words: String,
    /// What the user has seen of a reply that is not complete.
    partial_text: String,
    ending: Ending,
}

enum Ending {
    Answered,
    Failed(String),
    Cancelled,
}

impl<'a> Turn<'a> {
    pub fn begin(
        mut input: Input,
        state: &'a mut ConversationState,
        model: &'a Model,
        setup: Setup<'a>,
    ) -> Self {
        let structured = setup
            .config
            .options
            .answer_schema
            .as_ref()
            .map(StructuredAnswer::new);
        if let Some((structured, question)) = structured.as_ref().zip(input.messages.last_mut()) {
            question.parts.push(Part::Text(structured.instruction()));
        }
        state.has_summary_failed = false;
        let conversation = &mut state.conversation;
        conversation.stage(Record::Turn {
            question: input.question.clone(),
            opening: input.messages.len(),
        });
        let words = input.question.clone();
        input.add_to(conversation);
        Self {
            words,
            usage_before: conversation.history().usage(),
            state,
            model,
            setup,
            results: Results::new(setup.reporter, &setup.config.secrets),
            structured,
            sampler: Sampler::new(model, setup),
            partial_text: String::new(),
            ending: Ending::Cancelled,
        }
    }

    /// Asks the model and runs its calls, until it answers in plain text.
    pub async fn run(&mut self, inbox: &Inbox) -> Result<Answer> {
        let Setup {
            config,
            hub,
            reporter,
            ..
        } = self.setup;
        let template = config
            .system_template()?
            .reporting(|damage| reporter.warn(damage));
        let options = config.options.turn;
        let mut tried_contexts = HashSet::new();
        for _ in 0..options.max_steps {
            let tools = self.setup.toolset(hub.refresh().await, Some(self.model));
            system::read_contexts(
                &mut self.state.conversation,
                hub,
                config,
                reporter,
                &mut tried_contexts,
            )
            .await;
            system::note_private_instructions(&mut self.state.conversation, &tools.catalog, config);
            self.take_steering(inbox).await;
            let reply = self.ask_model(&template, &tools).await?;
            if reply.stop != Stop::Finished {
                return self.answer_with_unfinished(reply);
            }
            if reply.calls.is_empty() {
                match self.try_answer(reply)? {
                    Some(answer) => return Ok(answer),
                    None => continue,
                }
            }
            let call_ids = self.run_calls(reply, &tools, inbox).await?;
            if options.answer == AnswerMode::Tools && !self.results.is_overtaken() {
                return self.answer_with_results(&call_ids);
            }
            if let Some(tool) = self.results.stuck_on() {
                bail!(
                    "the model called {tool} {STOP_AFTER} times in a row with the same arguments and the same result, so the turn was ended."
                );
            }
        }
        bail!(
            "the model was still calling tools after {} requests. --max-steps raises the limit.",
            options.max_steps
        )
    }

    /// Says how the turn ended, where it was not by being dropped.
    pub fn end(mut self, outcome: &Result<Answer>) {
        self.ending = match outcome {
            Ok(_) => Ending::Answered,
            Err(error) if error.is::<Cancelled>() => Ending::Cancelled,
            Err(error) => Ending::Failed(format!("{error:#}")),
        };
    }

    /// Adds the messages that the user has sent since the last step.
    async fn take_steering(&mut self, inbox: &Inbox) {
        let conversation = &mut self.state.conversation;
        let reader = InputReader {
            setup: self.setup,
            files: FileStore(conversation.files_folder()),
        };
        for text in inbox.queued() {
            self.setup
                .reporter
                .emit(Event::Steered { text: text.clone() });
            // The words matter even where an attachment cannot be read.
            let input = reader.question(&text).await.unwrap_or_else(|error| {
                self.setup.reporter.warn(format!("{error:#}"));
                Input::plain(&text)
            });
            input.add_to(conversation);
            inbox.mark_delivered();
            self.words = format!("{}\n{text}", self.words);
        }
    }

    /// `None` if the reply does not fit the answer's schema, and the model has been told so.
    fn try_answer(&mut self, mut reply: Reply) -> Result<Option<Answer>> {
        let judgement = self
            .structured
            .as_mut()
            .map(|structured| structured.judge(&reply.text));
        if let Some(Ok(Judgement::Fits(json))) = &judgement {
            reply.text.clone_from(json);
        }
        self.add_final_reply(&reply);
        if let Some(Judgement::AskAgain(correction)) = judgement.transpose()? {
            // The words may say why the model has no answer, which the next try can no longer do.
            self.setup.reporter.warn(format!(
                "Asking again, because this does not fit the schema: {}",
                shorten(reply.text.trim(), 500)
            ));
            self.state
                .conversation
                .add_message(Message::from_text(Role::User, correction));
            return Ok(None);
        }
        if let Some(tool) = self.results.unmended_failure() {
            self.setup.reporter.warn(format!(
                "The last call of {tool} failed, whatever the answer says."
            ));
        }
        if reply.text_call == Some(TextCall::Quoted) {
            self.setup
                .reporter
                .notice("The call in this answer is only text. It was not run.");
        }
        let shortfall =
            (reply.text_call == Some(TextCall::NotMade)).then_some(Shortfall::CallNotMade);
        Ok(Some(self.announce(
            reply.text,
            AnswerSource::Model,
            shortfall,
        )))
    }

    /// One step's request, made smaller and sent again where it does not fit.
    async fn ask_model(&mut self, template: &str, tools: &Toolset) -> Result<Reply> {
        let rebuilding = self.model.rebuilding();
        for _ in 0..MAX_RECOVERIES {
            let preamble = self.fitting_preamble(template, tools).await;
            if preamble.is_searching
                && !std::mem::replace(&mut self.state.has_announced_search, true)
            {
                let count = tools.catalog.tools.len();
                self.setup.reporter.notice(format!("{count} tools are too many to offer at once, so the model searches them with find_tools."));
            }
            let schema = self
                .structured
                .as_ref()
                .and_then(|structured| structured.enforced(preamble.tools.len()));
            let facts = StepFacts {
                words: &self.words,
                has_called_natively: self
                    .state
                    .conversation
                    .history()
                    .has_native_call_of(self.model.label()),
                structured: self.structured.as_ref(),
                catalog: &tools.catalog,
            };
            let mut requester = Requester {
                model: self.model,
                conversation: &mut self.state.conversation,
                reporter: self.setup.reporter,
            };
            let outcome = requester
                .reply(&preamble, schema, &facts, &mut self.partial_text)
                .await;
            if let Ok(reply) = &outcome {
                // A cancellation during this still keeps the text that the user has read.
                self.learn_from(reply, &preamble).await;
            }
            self.partial_text.clear();
            match outcome {
                Ok(reply) => return Ok(rebuilding.succeeded(reply)),
                Err(error) => self.recover(error, &preamble, template, tools).await?,
            }
        }
        bail!("the endpoint kept refusing the request. `hobnob trace` shows each attempt.")
    }

    /// The preamble of a request that fits the window, as far as that is known.
    async fn fitting_preamble(&mut self, template: &str, tools: &Toolset) -> Preamble {
        let profile = self.model.profile();
        let mut preamble = self.preamble(template, tools);
        self.discover(&preamble).await;
        if self.model.profile() != profile {
            preamble = self.preamble(template, tools);
        }
        // Shortening a result adds the tool that reads it.
        if self.compactor().fit(&preamble).await {
            preamble = self.preamble(template, tools);
        }
        preamble
    }

    fn preamble(&mut self, template: &str, tools: &Toolset) -> Preamble {
        self.state
            .preamble(template, tools, Some(self.model), self.setup.config)
    }

    fn compactor(&mut self) -> Compactor<'_> {
        Compactor {
            state: self.state,
            model: self.model,
            setup: self.setup,
        }
    }

    async fn discover(&mut self, preamble: &Preamble) {
        let need = Need {
            has_tools: !preamble.tools.is_empty(),
            tokens: self.compactor().guess(preamble),
        };
        self.model.discover(need, self.setup.reporter).await;
    }

    async fn learn_from(&mut self, reply: &Reply, preamble: &Preamble) {
        let window = self.model.profile().window;
        // Only the reply may have revealed which server this is.
        self.discover(preamble).await;
        if self.model.profile().window == window {
            self.compactor().calibrate(preamble, reply.usage);
        } else {
            self.compactor().warn_if_over_window(preamble);
        }
    }

    /// Changes what the next request will be, or else gives up with the error.
    async fn recover(
        &mut self,
        error: ModelError,
        sent: &Preamble,
        template: &str,
        tools: &Toolset,
    ) -> Result<()> {
        let has_reasoning = self
            .state
            .conversation
            .history()
            .for_model()
            .iter()
            .any(|message| message.native.is_some());
        match error.kind {
            Remedy::Overflow {
                window,
                prompt_tokens,
            } => {
                self.compactor().note_overflow(sent, window, prompt_tokens);
                let offers_fewer_tools =
                    self.preamble(template, tools).tools.len() < sent.tools.len();
                if !offers_fewer_tools && !self.compactor().shrink(sent, window).await {
                    let cause = error.message + "\nThe request is too large even when compacted.";
                    bail!(Hint::Undo.after(cause));
                }
            }
            Remedy::UnboundReasoning if has_reasoning => {
                self.state.conversation.append(Record::DropReasoning);
                let warning = "The model's earlier reasoning no longer fits the conversation, and is left out from here on.";
                self.setup.reporter.warn(warning);
            }
            // The model's profile has the new limit, which the next offer of tools keeps to.
            Remedy::TooManyTools => {}
            _ => return Err(error.into()),
        }
        Ok(())
    }

    /// Adds the reply to the history and runs its calls. Returns their ids.
    async fn run_calls(
        &mut self,
        reply: Reply,
        tools: &Toolset,
        inbox: &Inbox,
    ) -> Result<Vec<String>> {
        let executor = Executor {
            gate: self.setup.gate(),
            tools,
        };
        let conversation = &mut self.state.conversation;
        let pending = executor.prepare(reply.calls, conversation.history());
        let calls = || pending.iter().map(|pending| &pending.call);
        let ids = calls().map(|call| call.id.clone()).collect();

        let remark = Some(reply.text)
            .filter(|text| !text.trim().is_empty())
            .map(Part::Text);
        let parts = remark
            .into_iter()
            .chain(calls().cloned().map(Part::Call))
            .collect();
        conversation.add_message(Message {
            native: reply.native,
            ..Message::new(Role::Assistant, parts)
        });
        self.setup.reporter.emit(Event::Reply {
            tool_calls: pending.len(),
            usage: reply.usage,
        });
        if self
            .setup
            .stop_at
            .is_some_and(|is_last| calls().any(is_last))
        {
            bail!(Cancelled);
        }
        self.results.expect(calls(), inbox);
        tokio::select! {
            biased;
            () = executor.run(pending, conversation, &mut self.results) => {}
            never = self.sampler.serve(self.setup.hub.sampling().open()) => match never {},
        }
        self.log_samples();
        Ok(ids)
    }

    fn log_samples(&mut self) {
        for record in self.sampler.records.drain(..) {
            self.state.conversation.append(record);
        }
    }

    fn add_final_reply(&mut self, reply: &Reply) {
        let native = reply
            .native
            .clone()
            .filter(|_| reply.stop == Stop::Finished);
        let message = Message::from_text(Role::Assistant, &reply.text);
        self.state
            .conversation
            .add_message(Message { native, ..message });
        self.setup.reporter.emit(Event::Reply {
            tool_calls: 0,
            usage: reply.usage,
        });
    }

    /// A call in a reply that did not finish never runs, however whole it looks.
    fn answer_with_unfinished(&mut self, reply: Reply) -> Result<Answer> {
        let has_text = !reply.text.trim().is_empty();
        if reply.stop == Stop::TokenLimit
            && has_text
            && reply.calls.is_empty()
            && self.structured.is_none()
        {
            self.add_final_reply(&reply);
            self.setup
                .reporter
                .warn(format!("This is incomplete: {CUT_SHORT}"));
            return Ok(self.announce(reply.text, AnswerSource::Model, Some(Shortfall::TokenLimit)));
        }
        if has_text {
            self.state
                .conversation
                .add_message(Message::from_text(Role::Assistant, &reply.text));
        }
        let cause = match reply.stop {
            Stop::Refused => "the model refused to answer, or the provider's filter stopped it.",
            Stop::Unstated => "the reply ended with no finish reason, so it may have been cut off.",
            Stop::TokenLimit | Stop::Finished => CUT_SHORT,
        };
        let dropped = if reply.calls.is_empty() {
            ""
        } else {
            " Its tool calls were not run."
        };
        bail!("{cause}{dropped}")
    }

    fn answer_with_results(&self, call_ids: &[String]) -> Result<Answer> {
        let history = self.state.conversation.history();
        let (failures, results): (Vec<_>, Vec<_>) = call_ids
            .iter()
            .filter_map(|id| history.whole_result(id))
            .partition(|result| result.is_error);
        let text_of = |results: &[&Arc<Message>]| {
            let texts = results.iter().map(|result| self.results.whole_text(result));
            texts.collect::<Vec<_>>().join("\n")
        };
        let lacked_approval = self.results.refusal() == Some(Shortfall::ApprovalNeeded);
        if results.is_empty() && !lacked_approval {
            bail!(text_of(&failures));
        }
        let shortfall = (!failures.is_empty() && !lacked_approval).then_some(Shortfall::CallFailed);
        Ok(self.announce(text_of(&results), AnswerSource::Tools, shortfall))
    }

    fn announce(&self, text: String, source: AnswerSource, shortfall: Option<Shortfall>) -> Answer {
        let usage = self
            .state
            .conversation
            .history()
            .usage()
            .since(self.usage_before);
        let incomplete = shortfall
            .or(self.results.refusal())
            .or(self
                .sampler
                .lacked_approval
                .then_some(Shortfall::ApprovalNeeded))
            .or(self
                .state
                .conversation
                .lacks_change()
                .then_some(Shortfall::NotSaved));
        let answer = Answer {
            text,
            usage,
            incomplete,
            all_calls_failed: self.results.have_all_failed(),
            source,
        };
        self.setup.reporter.emit(Event::Answer(answer.clone()));
        answer
    }
}

const CUT_SHORT: &str =
    "the reply was cut short by the token limit (--max-tokens, or the model's window).";

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.log_samples();
        let conversation = &mut self.state.conversation;
        for call in conversation.history().open_calls() {
            let outcome = if conversation.history().was_sent(&call.id) {
                UNKNOWN_OUTCOME
            } else {
                "This call was not run."
            };
            conversation.add_message(Message::failure(
                &call.id,
                format!("The user cancelled the turn. {outcome}"),
            ));
        }
        if !self.partial_text.trim().is_empty() {
            conversation.add_message(Message::from_text(Role::Assistant, &self.partial_text));
        }
        let error = match &self.ending {
            Ending::Answered => None,
            Ending::Failed(error) => Some(error.clone()),
            Ending::Cancelled => Some(Cancelled.to_string()),
        };
        conversation.stage(Record::End { error });
        conversation.sync();
    }
}
