//! How the core's events look at a terminal, or in a log of its two streams.
//!
//! The answer goes to stdout, and all else to stderr. Text that is still arriving is a [`Flow`]. Beneath it,
//! or in its place, stand the live lines: the [`status`], each call's progress, and the [`helpers`].
//! Each of the [`calls`] is a row with its [`gist`], and an approval lays out its [`arguments`] whole.

pub mod arguments;
mod calls;
mod flow;
mod gist;
mod helpers;
pub mod lists;
mod markdown;
mod status;

use std::mem;

use super::screen::{BOLD, DIM};
use super::{PLAIN, Screen, Stream, WARNING};
use crate::config::{AnswerMode, Detail, Mode, Options};
use crate::host::Gauge;
use crate::protocol::{Answer, AnswerSource, Event, Retraction, Shortfall};
use crate::text::byte_size;
use crate::text::foreign::{clean, escape, one_line};
use flow::{Flow, Voice};
use helpers::HelperRow;
use status::StatusLine;

const PROGRESS_CELLS: usize = 12;

/// Shows events as they come.
pub struct View {
    /// Whether text waits for the end of its reply, which alone tells an answer from a remark before a call.
    holds_text: bool,
    answer_mode: AnswerMode,
    detail: Detail,
    flow: Option<Flow>,
    /// What is in a pipe cannot be taken back, so a reply waits here until it is whole.
    for_pipe: String,
    status: Option<StatusLine>,
    /// The id of each call that has reported progress, and its latest line.
    progress: Vec<(String, String)>,
    helpers: Vec<HelperRow>,
    mode: Mode,
    /// Whether the latest reply has several calls, which are then told apart by their numbers.
    numbers_calls: bool,
    /// How many calls the running script has made.
    script_calls: usize,
}

impl View {
    pub fn new(options: &Options, screen: &Screen) -> Self {
        let answer_mode = options.session.turn.answer;
        let wants_answer_alone = options.mode == Mode::OneAnswer || answer_mode != AnswerMode::Both;
        Self {
            holds_text: options.session.answer_schema.is_some()
                || (wants_answer_alone && !screen.is_terminal(Stream::Out)),
            answer_mode,
            detail: match answer_mode {
                AnswerMode::Model => Detail::Quiet,
                _ => options.output.detail,
            },
            flow: None,
            for_pipe: String::new(),
            status: None,
            progress: Vec::new(),
            helpers: Vec::new(),
            mode: options.mode,
            numbers_calls: false,
            script_calls: 0,
        }
    }

    /// The status line counts its time from here.
    pub fn begin_turn(&mut self) {
        self.status = Some(StatusLine::new("Starting".into()));
    }

    fn set_status(&mut self, words: String) {
        self.status
            .get_or_insert_with(|| StatusLine::new(String::new()))
            .words = words;
    }

    pub fn show(&mut self, event: Event, screen: &mut Screen) {
        match event {
            Event::Status { text, detail } if detail.is_empty() => self.set_status(text),
            Event::Status { text, detail } => self.set_status(format!("{text}: {detail}")),
            Event::Text { text } if !self.holds_text && !screen.is_terminal(Stream::Out) => {
                self.for_pipe += &text
            }
            Event::Text { text } => self.extend(Voice::Reply, &text, screen),
            Event::Retract { text, cause } => self.retract(text, cause, screen),
            Event::Reply { tool_calls, .. } => {
                self.numbers_calls = tool_calls > 1;
                // The text of a final reply that has been held back is dropped here, since `Event::Answer` repeats it.
                if tool_calls == 0 && self.visible_flow().is_none() {
                    self.flow = None;
                }
                self.end_reply(screen);
            }
            Event::Answer(answer) => {
                self.end_flow(screen);
                match answer.source {
                    AnswerSource::Model if !self.holds_text => {}
                    AnswerSource::Model | AnswerSource::Tools => screen.print(&answer.text),
                    AnswerSource::Nobody => {}
                }
                if let Some(caveat) = caveat(&answer) {
                    self.line(WARNING, "! ", caveat, screen);
                }
            }
            // With `--answer tools` the answer already has the content for the user, unless a script made the call.
            Event::ForUser { id: Some(_), .. }
                if self.answer_mode == AnswerMode::Tools && self.script_calls == 0 => {}
            Event::ForUser { text, .. } => self.line(PLAIN, "For you: ", &text, screen),
            Event::Output { text } => {
                // A progress bar has written over all but the end of its line.
                let shown =
                    |line: &str| clean(line.trim_end().rsplit('\r').next().unwrap_or_default());
                screen.queue(Stream::Out, text.lines().map(shown));
            }
            Event::Steered { text } => self.line(BOLD, "You: ", &text, screen),
            Event::Warning { text, .. } => self.line(WARNING, "! ", &text, screen),
            Event::Frame { server, text } => {
                self.line(DIM, "", &escape(&format!("{server} {text}")), screen)
            }
            // The console shows an error, once the work has ended.
            Event::Error { .. } => {}
            _ if self.detail == Detail::Quiet => {}
            Event::Reasoning { text } => self.extend(Voice::Reasoning, &text, screen),
            Event::Notice { text, .. } => self.line(DIM, "", &text, screen),
            Event::Attached { name, bytes } => {
                let line = format!("attached {} ({})", one_line(&name), byte_size(bytes));
                self.line(DIM, "+ ", &line, screen);
            }
            Event::ToolCall { is_asked_about, .. } if is_asked_about => {}
            Event::ToolCall {
                name,
                arguments,
                auto_approved,
                number,
                ..
            } => {
                self.script_calls = 0;
                let lead = format!("→ {}", self.label(number));
                let remark = if auto_approved { " (autoApprove)" } else { "" };
                self.call(&lead, &name, &arguments, remark, screen);
            }
            Event::ScriptCall {
                script,
                name,
                arguments,
                ..
            } => {
                self.script_calls += 1;
                if self.detail >= Detail::WholeResults {
                    return self.call("  ↳ ", &name, &arguments, "", screen);
                }
                let line = format!("↳ call {}: {name}", self.script_calls);
                self.update_progress(script, line, screen);
            }
            Event::ScriptResult { .. } => {}
            Event::Progress {
                id,
                tool,
                progress,
                total,
                message,
            } => {
                let message = message.unwrap_or_default();
                let line = format!("{} {tool} {message}", amount(progress, total));
                self.update_progress(id, one_line(&line), screen);
            }
            Event::ToolResult {
                id,
                text,
                is_error,
                number,
                ..
            } => {
                self.progress.retain(|(call_id, _)| *call_id != id);
                self.helpers.retain(|row| row.call_id != id);
                if is_error || self.answer_mode != AnswerMode::Tools {
                    self.result("", &self.label(number), &text, is_error, screen);
                }
            }
        }
    }

    /// A call's number is for `/show`, and for telling the calls of one reply apart.
    fn label(&self, number: usize) -> String {
        match self.mode == Mode::Chat || self.numbers_calls {
            true => format!("[{number}] "),
            false => String::new(),
        }
    }

    fn line(&mut self, style: anstyle::Style, lead: &str, text: &str, screen: &mut Screen) {
        self.end_flow(screen);
        screen.queue(Stream::Err, screen.format(Stream::Err, style, lead, text));
    }

    fn update_progress(&mut self, call_id: String, line: String, screen: &mut Screen) {
        let known = self.progress.iter_mut().find(|(id, _)| *id == call_id);
        // In a log, a line is worth printing only where the bar or the message has moved.
        let shape = |line: &str| line.replace(|c: char| c.is_ascii_digit() || c == '.', "");
        let is_still = matches!(&known, Some((_, old)) if shape(old) == shape(&line));
        if !is_still && !screen.is_rich(Stream::Err) {
            screen.queue(Stream::Err, [format!("  {line}")]);
        }
        match known {
            Some((_, old)) => *old = line,
            None => self.progress.push((call_id, line)),
        }
    }

    fn extend(&mut self, voice: Voice, text: &str, screen: &mut Screen) {
        if self.flow.as_ref().is_some_and(|flow| flow.voice != voice) {
            self.end_flow(screen);
        }
        self.flow
            .get_or_insert_with(|| Flow::new(voice, self.detail, screen))
            .push(text);
        if let Some(status) = &mut self.status {
            status.words = match voice {
                Voice::Reply => "The model is writing".into(),
                Voice::Reasoning => "The model is thinking".into(),
            };
        }
    }

    /// What is already in the scrollback cannot be taken back, so it is labelled instead.
    fn retract(&mut self, text: String, cause: Retraction, screen: &mut Screen) {
        self.for_pipe.clear();
        if let Some(flow) = self.flow.take_if(|flow| flow.voice == Voice::Reply)
            && flow.has_printed
        {
            flow.finish(screen);
            let label = match cause {
                Retraction::Reasoning => "(That was the model's thinking. Its answer follows.)",
                Retraction::BrokenOff => "(That reply broke off, and does not count.)",
            };
            return self.line(DIM, "", label, screen);
        }
        if cause == Retraction::Reasoning {
            self.show(Event::Reasoning { text }, screen);
        }
    }

    /// The flow, unless its text is being held.
    fn visible_flow(&mut self) -> Option<&mut Flow> {
        let flow = self.flow.as_mut()?;
        (flow.voice == Voice::Reasoning || !self.holds_text).then_some(flow)
    }

    fn end_flow(&mut self, screen: &mut Screen) {
        let is_held = self.visible_flow().is_none();
        let Some(flow) = self.flow.take() else { return };
        if !is_held {
            flow.finish(screen);
        } else if self.detail != Detail::Quiet {
            // Text that was held back and is not the answer was a remark before a call.
            self.line(DIM, "", &flow.unseen, screen);
        }
    }

    fn end_reply(&mut self, screen: &mut Screen) {
        self.end_flow(screen);
        if !self.for_pipe.is_empty() {
            screen.print(&mem::take(&mut self.for_pipe));
        }
    }

    /// Brings the screen up to date. `typed` are the rows of what the user is typing.
    pub fn paint(&mut self, screen: &mut Screen, gauge: Gauge, typed: Vec<String>) {
        let flow = self.visible_flow();
        let mut live = flow.map_or(Vec::new(), |flow| flow.advance(screen));
        if let Some(status) = &self.status
            && screen.is_rich(Stream::Err)
        {
            let layout = screen.layout(Stream::Err);
            live.push(status.row(gauge, screen));
            let progress = self.progress.iter().map(|(_, line)| line.clone());
            for line in progress.chain(self.helpers.iter().map(HelperRow::text)) {
                live.push(layout.dim_row(&format!("  {line}")));
            }
        }
        live.extend(typed);
        screen.paint(live);
    }

    /// Leaves nothing live, before a question.
    pub fn pause(&mut self, screen: &mut Screen) {
        self.end_flow(screen);
        screen.paint(Vec::new());
    }

    /// Leaves nothing live, and nothing that is waited for.
    pub fn finish(&mut self, screen: &mut Screen) {
        self.end_reply(screen);
        self.pause(screen);
        self.status = None;
        self.progress.clear();
        self.helpers.clear();
    }
}

/// What has to be said under an answer, where nothing before it has said so.
fn caveat(answer: &Answer) -> Option<&'static str> {
    match answer.incomplete {
        Some(Shortfall::CallNotMade) => {
            Some("No tool ran for this answer: the model wrote a call, and did not make it.")
        }
        Some(Shortfall::CallFailed) => Some("A call failed, and the answer lacks its result."),
        Some(Shortfall::HelperFailed) => {
            Some("A helper did not finish its task, whatever the answer says.")
        }
        Some(Shortfall::NotSaved) => {
            Some("A call may have changed something, and the conversation's file lacks it.")
        }
        _ if answer.all_calls_failed && answer.source == AnswerSource::Model => {
            Some("Every call of this turn failed, so the answer rests on no tool's result.")
        }
        _ => None,
    }
}

/// A bar where the total is known, and otherwise the bare number.
pub fn amount(done: f64, total: Option<f64>) -> String {
    match total {
        Some(total) if total > 0.0 => {
            let filled = ((done / total).clamp(0.0, 1.0) * PROGRESS_CELLS as f64) as usize;
            format!("[{:░<PROGRESS_CELLS$}] {done}/{total}", "█".repeat(filled))
        }
        _ if done > 0.0 => done.to_string(),
        _ => "…".into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::protocol::Usage;

    /// What stdout and stderr get, with a paint after each event.
    fn shown(mode: Mode, events: Vec<Event>) -> [String; 2] {
        let files = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
        let mut screen = Screen::into_files(files[0].reopen().unwrap(), files[1].reopen().unwrap());
        let mut view = View::new(
            &Options {
                mode,
                ..Options::default()
            },
            &screen,
        );
        for event in events {
            view.show(event, &mut screen);
            view.paint(&mut screen, Gauge::default(), Vec::new());
        }
        view.finish(&mut screen);
        files.map(|file| std::fs::read_to_string(file).unwrap())
    }

    fn text(text: &str) -> Event {
        Event::Text { text: text.into() }
    }

    fn reply(tool_calls: usize) -> Event {
        Event::Reply {
            tool_calls,
            usage: Usage::default(),
        }
    }

    fn answer(text: &str) -> Event {
        Event::Answer(Answer {
            text: text.into(),
            usage: Usage::default(),
            incomplete: None,
            all_calls_failed: false,
            conversation: None,
            source: AnswerSource::Model,
        })
    }

    fn call(id: &str) -> Event {
        Event::ToolCall {
            id: id.into(),
            name: "look".into(),
            server: None,
            arguments: json!({}),
            auto_approved: false,
            number: id.len(),
            is_asked_about: false,
        }
    }

    fn result(id: &str) -> Event {
        Event::ToolResult {
            id: id.into(),
            name: "look".into(),
            text: format!("seen {id}"),
            is_error: false,
            number: id.len(),
        }
    }

    #[test]
    fn a_remark_before_a_call_is_kept_out_of_a_scripts_answer() {
        let events = vec![
            text("Let me see."),
            reply(1),
            text("Done."),
            reply(0),
            answer("Done."),
        ];
        assert_eq!(
            shown(Mode::OneAnswer, events.clone()),
            ["Done.\n", "Let me see.\n"]
        );
        assert_eq!(shown(Mode::Chat, events), ["Let me see.\nDone.\n", ""]);
    }

    #[test]
    fn each_of_several_results_has_the_number_of_its_call() {
        let [_, err] = shown(
            Mode::Chat,
            vec![reply(2), call("a"), call("bb"), result("bb"), result("a")],
        );
        assert_eq!(err, "→ [1] look\n→ [2] look\n← [2] seen bb\n← [1] seen a\n");
    }

    #[test]
    fn two_calls_of_one_tool_each_have_their_own_progress() {
        let progress = |id: &str| Event::Progress {
            id: id.into(),
            tool: "look".into(),
            progress: 1.0,
            total: None,
            message: None,
        };
        let [_, err] = shown(
            Mode::Chat,
            vec![progress("a"), progress("b"), progress("a")],
        );
        assert_eq!(err, "  1 look\n  1 look\n");
    }

    #[test]
    fn text_that_was_thinking_stays_out_of_a_pipe() {
        let events = vec![
            text("Hm."),
            Event::Retract {
                text: "Hm.".into(),
                cause: Retraction::Reasoning,
            },
            text("Teal."),
            reply(0),
            answer("Teal."),
        ];
        for mode in [Mode::OneAnswer, Mode::Chat] {
            assert_eq!(shown(mode, events.clone()), ["Teal.\n", "Hm.\n"]);
        }
    }
}
