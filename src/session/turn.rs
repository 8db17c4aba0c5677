//! One turn, from the user's question to the model's answer.

use std::collections::HashSet;
use std::mem;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use tokio::sync::mpsc;

use super::compaction::Compactor;
use super::helpers::{Helpers, Interruption};
use super::repeats::STOP_AFTER;
use super::request::Requester;
use super::results::Results;
use super::sampling::Sampler;
use super::structured::{Judgement, StructuredAnswer};
use super::{Input, InputReader, Session, system};
use crate::config::{AnswerMode, SystemTemplate, TurnOptions};
use crate::conversation::{Briefing, Record, UNKNOWN_OUTCOME};
use crate::llm::text::names::bare_name;
use crate::llm::{Model, ModelError, Need, Remedy, Reply, Stop, TextCall, TurnFacts};
use crate::protocol::{
    Answer, AnswerSource, Cancelled, Event, Hint, Message, Part, Problem, Role, Shortfall,
    ToolCall, Usage,
};
use crate::text::{count, shorten};
use crate::tools::{Caller, Executor};

/// Each recovery makes the request smaller, so this only bounds an endpoint that refuses everything.
const MAX_RECOVERIES: usize = 12;
const CUT_SHORT: &str = "the reply was cut short by the token limit.";

/// A turn that has begun. Dropping it ends it as cancelled.
pub struct Turn<'a> {
    session: &'a Session,
    model: &'a Model,
    /// Its tools are renewed at each step.
    executor: Executor,
    compactor: Compactor<'a>,
    results: Results,
    sampler: Sampler<'a>,
    helpers: Helpers<'a>,
    usage_before: Usage,
    structured: Option<StructuredAnswer<'a>>,
    /// The question, and all that the user has typed since.
    words: String,
    /// What the user has seen of a reply that is not complete.
    partial_text: String,
    /// Why it has no answer, for the log.
    failure: Option<String>,
}

impl<'a> Turn<'a> {
    pub fn begin(mut input: Input, session: &'a Session, model: &'a Model) -> Self {
        let schema = session.options.answer_schema.as_ref();
        let structured = schema.map(StructuredAnswer::new);
        if let Some((structured, question)) = structured.as_ref().zip(input.messages.last_mut()) {
            question.parts.push(Part::Text(structured.instruction()));
        }
        let words = input.question.clone();
        session.conversation.stage(Record::Turn {
            question: words.clone(),
            opening: input.messages.len(),
        });
        input.add_to(&session.conversation);
        let (sampling, requests) = mpsc::channel(1);
        let mut executor = session.executor(Caller::Model);
        executor.sampling = Some(sampling);
        let (sender, errands) = futures::channel::mpsc::unbounded();
        executor.errands = Some(sender);
        executor.refusal = session.parents_refusal.clone().unwrap_or_default();
        Self {
            session,
            model,
            executor,
            compactor: Compactor::new(session, model),
            results: Results::default(),
            sampler: Sampler {
                model,
                budget: &session.budget,
                requests,
                served: 0,
            },
            helpers: Helpers {
                session,
                errands,
                models: Default::default(),
                unfinished: Default::default(),
            },
            usage_before: session.conversation.history().usage(),
            structured,
            words,
            partial_text: String::new(),
            failure: Some(Cancelled.to_string()),
        }
    }

    /// Asks the model and runs its calls, until it answers in plain text or wants a call that `is_last`.
    pub async fn run(&mut self, is_last: &dyn Fn(&ToolCall) -> bool) -> Result<Answer> {
        let session = self.session;
        let template = session.template()?;
        let said = session.template_warnings.replace(template.warnings.clone());
        for warning in template.warnings.iter().filter(|new| !said.contains(new)) {
            session.reporter.warn(warning.as_str());
        }
        session.briefer.borrow_mut().look_again();
        let TurnOptions {
            max_steps, answer, ..
        } = session.options.turn;
        let mut tried_contexts = HashSet::new();
        let mut step = 0;
        loop {
            session.budget.check()?;
            ensure!(!session.inbox.has_news_for_parent(), Interruption::Steered);
            if step > 0 && step % max_steps == 0 {
                self.ask_to_go_on(step).await?;
            }
            step += 1;
            Box::pin(session.hub.refresh()).await;
            self.executor.tools = session.tools().into();
            system::read_contexts(session, &mut tried_contexts).await;
            system::note_private_instructions(&session.conversation, &self.executor.tools);
            Box::pin(self.take_steering()).await;
            let reply = Box::pin(self.ask_model(&template)).await?;
            if reply.stop != Stop::Finished {
                return self.answer_with_unfinished(reply);
            }
            if reply.calls.is_empty() {
                match self.try_answer(reply)? {
                    Some(answer) => return Ok(answer),
                    None => continue,
                }
            }
            let calls = Box::pin(self.run_calls(reply, is_last)).await?;
            if answer == AnswerMode::Tools && !self.results.is_overtaken() {
                let answer = self.answer_with_results(&calls);
                return answer
                    .map_err(|error| session.budget.check().map_or_else(Into::into, |()| error));
            }
            if let Some(tool) = self.results.repeats.stuck_on() {
                bail!(
                    "the model called {tool} {STOP_AFTER} times in a row with the same arguments and the same result, so the turn was ended."
                );
            }
        }
    }

    async fn ask_to_go_on(&self, steps: usize) -> Result<()> {
        let requests = count(steps, "request");
        let question = format!("The model is still at work after {requests}. Go on?");
        let cause = format!("the model was still calling tools after {requests}.");
        let reporter = &self.session.reporter;
        if reporter.confirm(question).await {
            return Ok(());
        }
        let is_helper = reporter.speaker.helper.is_some();
        ensure!(
            !(is_helper && reporter.is_attended()),
            Interruption::Declined
        );
        bail!(Hint::RaiseMaxSteps.after(cause))
    }

    /// Says how the turn ended, where it was not by being dropped.
    pub fn end(mut self, outcome: &Result<Answer>) {
        self.failure = outcome.as_ref().err().map(|error| format!("{error:#}"));
    }

    fn add(&self, role: Role, text: &str) {
        let message = Message::from_text(role, text);
        self.session.conversation.add_message(message);
    }

    /// Adds the messages that the user has sent since the last step.
    async fn take_steering(&mut self) {
        let Session {
            inbox, reporter, ..
        } = self.session;
        for text in inbox.queued() {
            let input = InputReader::new(self.session).question(&text).await;
            if !inbox.deliver(&text) {
                continue;
            }
            reporter.emit(Event::Steered { text: text.clone() });
            // The words matter even where an attachment cannot be read.
            let input = input.unwrap_or_else(|error| {
                reporter.warn(error);
                Input::plain(&text)
            });
            input.add_to(&self.session.conversation);
            self.words = format!("{}\n{text}", self.words);
        }
    }

    /// `None` if the reply does not fit the answer's schema, and the model has been told so.
    fn try_answer(&mut self, mut reply: Reply) -> Result<Option<Answer>> {
        let reporter = &self.session.reporter;
        let structured = self.structured.as_mut();
        let judgement = structured.map(|structured| structured.judge(&reply.text));
        if let Some(Ok(Judgement::Fits(json))) = &judgement {
            reply.text.clone_from(json);
        }
        self.add_reply(&reply, &[]);
        if let Some(Judgement::AskAgain(correction)) = judgement.transpose()? {
            // The words may say why the model has no answer, which the next try can no longer do.
            let words = shorten(reply.text.trim(), 500);
            reporter.warn(format!(
                "Asking again, because this does not fit the schema: {words}"
            ));
            self.add(Role::User, &correction);
            return Ok(None);
        }
        if let Some(tool) = self.results.unmended_failure() {
            reporter.warn(format!(
                "The last call of {tool} failed, whatever the answer says."
            ));
        }
        if reply.text_call == Some(TextCall::Quoted) {
            reporter.notice("The call in this answer is only text. It was not run.");
        }
        let shortfall =
            (reply.text_call == Some(TextCall::NotMade)).then_some(Shortfall::CallNotMade);
        let answer = self.announce(reply.text, AnswerSource::Model, shortfall);
        Ok(Some(answer))
    }

    /// One step's request, made smaller and sent again where it does not fit.
    async fn ask_model(&mut self, template: &SystemTemplate) -> Result<Reply> {
        let Self { session, model, .. } = *self;
        let rebuilding = model.rebuilding();
        for _ in 0..MAX_RECOVERIES {
            let briefing = self.fitting_briefing(template).await?;
            session.budget.check()?;
            let catalog = &self.executor.tools.catalog;
            if briefing.is_searching && session.briefer.borrow_mut().announces_search() {
                let count = catalog.tools.len();
                session.reporter.notice(format!("{count} tools are too many to offer at once, so the model searches them with find_tools."));
            }
            let structured = self.structured.as_ref();
            let schema =
                structured.and_then(|structured| structured.enforced(briefing.tools.len()));
            let label = model.label();
            let has_called_natively = session.conversation.history().has_native_call_of(label);
            let facts = TurnFacts {
                words: &self.words,
                has_called_natively,
                fits_answer_schema: &|text| structured.is_some_and(|answer| answer.fits(text)),
                only_reads: &|name| {
                    let tool = catalog.offered_as(bare_name(name));
                    tool.is_some_and(|tool| tool.definition.is_read_only())
                },
            };
            let requester = Requester { session, model };
            let outcome = requester
                .reply(&briefing, schema, &facts, &mut self.partial_text)
                .await;
            if let Ok(reply) = &outcome {
                // A cancellation during this still keeps the text that the user has read.
                self.learn_from(reply, &briefing).await;
            }
            self.partial_text.clear();
            match outcome {
                Ok(reply) => return Ok(rebuilding.succeeded(reply)),
                Err(error) => {
                    session.budget.check()?;
                    self.recover(error, &briefing, template).await?
                }
            }
        }
        bail!(Hint::ReadTrace.after("the endpoint kept refusing the request."))
    }

    /// The briefing of a request that fits the window, as far as that is known.
    async fn fitting_briefing(&mut self, template: &SystemTemplate) -> Result<Arc<Briefing>> {
        let (session, tools) = (self.session, &self.executor.tools);
        self.discover(&session.preview(template, tools)).await;
        self.compactor.fit(&session.brief(template, tools)).await?;
        // A compaction ends the briefing.
        Ok(session.brief(template, tools))
    }

    async fn discover(&self, briefing: &Briefing) {
        let has_tools = !briefing.tools.is_empty();
        let tokens = self.compactor.guess(briefing);
        let need = Need { has_tools, tokens };
        Box::pin(self.model.discover(need, &self.session.reporter)).await;
    }

    async fn learn_from(&self, reply: &Reply, briefing: &Briefing) {
        let window = self.session.window();
        // Only the reply may have revealed which server this is.
        self.discover(briefing).await;
        let counted = reply.usage.input_tokens as usize;
        if self.session.window() != window {
            self.compactor.warn_if_over_window(briefing);
        } else if window.is_some() && counted > 0 {
            self.compactor.calibrate(briefing, counted);
        }
    }

    /// Changes what the next request will be, or else gives up with the error.
    async fn recover(
        &mut self,
        error: ModelError,
        sent: &Briefing,
        template: &SystemTemplate,
    ) -> Result<()> {
        let conversation = &self.session.conversation;
        let messages = conversation.history().for_model();
        match error.kind {
            Remedy::Overflow {
                window,
                prompt_tokens,
            } => {
                if let Some(window) = window {
                    self.compactor.note_overflow(sent, window, prompt_tokens);
                }
                self.session.briefer.borrow_mut().open_front();
                let tools_now = self
                    .session
                    .preview(template, &self.executor.tools)
                    .tools
                    .len();
                let has_fewer_tools = tools_now < sent.tools.len();
                if !has_fewer_tools && !self.compactor.shrink(sent, window).await? {
                    let cause = error.message + "\nThe request is too large even when compacted.";
                    bail!(Hint::Undo.after(cause));
                }
            }
            Remedy::UnboundReasoning if messages.iter().any(|message| message.native.is_some()) => {
                conversation.append(Record::DropReasoning);
                let warning = "The model's earlier reasoning no longer fits the conversation, and is left out from here on.";
                self.session.reporter.warn(warning);
            }
            // The model's profile has the new limit, which the next offer of tools keeps to.
            Remedy::TooManyTools => {}
            _ => return Err(error.into()),
        }
        Ok(())
    }

    /// Adds the reply to the history, and runs and returns its calls.
    async fn run_calls(
        &mut self,
        mut reply: Reply,
        is_last: &dyn Fn(&ToolCall) -> bool,
    ) -> Result<Vec<ToolCall>> {
        // A cancellation during the wait keeps the text that the user has read.
        self.partial_text.clone_from(&reply.text);
        self.executor = self.executor.ready_for(&reply.calls).await;
        self.partial_text.clear();
        let pending = self.executor.prepare(mem::take(&mut reply.calls));
        let calls = pending.iter().map(|one| one.call.clone()).collect_vec();
        self.add_reply(&reply, &calls);
        ensure!(!calls.iter().any(is_last), Cancelled);
        self.results.expect(calls.iter(), self.session);
        tokio::select! {
            biased;
            () = self.executor.run(pending, &mut self.results) => Ok(calls),
            never = self.sampler.serve(&self.executor) => match never {},
            () = self.helpers.serve(&self.executor) => Err(Cancelled.into()),
        }
    }

    fn add_reply(&self, reply: &Reply, calls: &[ToolCall]) {
        let mut message = Message::from_text(Role::Assistant, &reply.text);
        if !calls.is_empty() && reply.text.trim().is_empty() {
            message.parts.clear();
        }
        message.parts.extend(calls.iter().cloned().map(Part::Call));
        if reply.stop == Stop::Finished {
            message.native.clone_from(&reply.native);
        }
        self.session.conversation.add_message(message);
        self.session.reporter.emit(Event::Reply {
            tool_calls: calls.len(),
            usage: reply.usage,
        });
    }

    /// A call in a reply that did not finish never runs, however whole it looks.
    fn answer_with_unfinished(&mut self, reply: Reply) -> Result<Answer> {
        let mut problem: Problem = match reply.stop {
            Stop::Refused => {
                "the model refused to answer, or the provider's filter stopped it.".into()
            }
            Stop::Unstated | Stop::Abandoned => {
                "the reply ended with no finish reason, so it may have been cut off.".into()
            }
            Stop::TokenLimit | Stop::Finished => Hint::RaiseMaxTokens.after(CUT_SHORT),
        };
        let has_text = !reply.text.trim().is_empty();
        let is_of_use = has_text && reply.calls.is_empty() && self.structured.is_none();
        if reply.stop == Stop::TokenLimit && is_of_use {
            self.add_reply(&reply, &[]);
            self.session
                .reporter
                .warn(problem.behind("This is incomplete: "));
            return Ok(self.announce(reply.text, AnswerSource::Model, Some(Shortfall::TokenLimit)));
        }
        if has_text {
            self.add(Role::Assistant, &reply.text);
        }
        if !reply.calls.is_empty() {
            problem.cause += " Its tool calls were not run.";
        }
        bail!(problem)
    }

    fn answer_with_results(&self, calls: &[ToolCall]) -> Result<Answer> {
        let history = self.session.conversation.history();
        let all = calls
            .iter()
            .filter_map(|call| history.whole_result(&call.id));
        let (failures, results): (Vec<_>, Vec<_>) = all.partition(|result| result.is_error);
        let text_of = |results: &[&Arc<Message>]| {
            let mut texts = results.iter().map(|result| self.results.whole_text(result));
            texts.join("\n")
        };
        let lacked_approval = self.executor.refusal.get() == Some(Shortfall::ApprovalNeeded);
        ensure!(!results.is_empty() || lacked_approval, text_of(&failures));
        let shortfall = (!failures.is_empty() && !lacked_approval).then_some(Shortfall::CallFailed);
        Ok(self.announce(text_of(&results), AnswerSource::Tools, shortfall))
    }

    fn announce(&self, text: String, source: AnswerSource, shortfall: Option<Shortfall>) -> Answer {
        // One that was not waited for may have failed while the model was answering.
        for server in self.session.hub.servers() {
            server.report_problem();
        }
        let conversation = &self.session.conversation;
        let unsaved = conversation.lacks_change().then_some(Shortfall::NotSaved);
        let unnoted = self.compactor.lacks_notes.then_some(Shortfall::NotNoted);
        let unhelped =
            (!self.helpers.unfinished.borrow().is_empty()).then_some(Shortfall::HelperFailed);
        let answer = Answer {
            text,
            usage: conversation.history().usage().since(self.usage_before),
            incomplete: shortfall
                .or(self.executor.refusal.get())
                .or(unsaved)
                .or(unnoted)
                .or(unhelped),
            all_calls_failed: self.results.have_all_failed(),
            conversation: conversation.saved_id(),
            source,
        };
        self.session.reporter.emit(Event::Answer(answer.clone()));
        answer
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let conversation = &self.session.conversation;
        let cause = match self.session.budget.check() {
            Ok(()) => "The user cancelled the turn.".into(),
            Err(spent) => {
                self.failure = self.failure.take().map(|_| spent.to_string());
                format!("The job was stopped. {spent}")
            }
        };
        let open_calls = conversation.history().open_calls();
        for call in open_calls {
            let outcome = if conversation.history().was_sent(&call.id) {
                UNKNOWN_OUTCOME
            } else {
                "This call was not run."
            };
            let mut outcome = outcome.to_owned();
            if let Some(progress) = conversation.last_progress.borrow_mut().remove(&call.id) {
                outcome += &format!("\nUntil then it had reported:\n{}", progress.trim_end());
            }
            let result = conversation
                .history()
                .lacking_result(&call.id, &cause, &outcome);
            conversation.add_message(result);
        }
        if !self.partial_text.trim().is_empty() {
            self.add(Role::Assistant, &self.partial_text);
        }
        let error = self.failure.take();
        conversation.stage(Record::End { error });
        conversation.sync();
    }
}
