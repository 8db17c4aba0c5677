//! How the core's events look.

use std::time::Instant;

use serde_json::{Value, json};

use super::markdown::MarkdownStream;
use super::screen::{ACCENT, DIM, ERROR, Layout, Screen, Stream, WARNING};
use crate::config::cli::{AnswerMode, Options};
use crate::event::Event;
use crate::foreign::{self, Cleaner};
use crate::text::{byte_size, count, shorten};

const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
const RESULT_LINES: usize = 8;
const RESULT_BYTES: usize = 800;

pub struct View {
    is_json: bool,
    /// For `ask` into a pipe. Only a reply's end tells an answer from a remark before a call.
    holds_text: bool,
    answer_mode: AnswerMode,
    shows_activity: bool,
    shows_whole: bool,
    flow: Option<Flow>,
    status: Option<(String, Instant)>,
    /// For each tool that is running.
    progress: Vec<(String, String)>,
    /// The call that was shown last, whose result needs no name.
    last_call: Option<String>,
}

/// Text that is still arriving.
struct Flow {
    is_reasoning: bool,
    cleaner: Cleaner,
    /// What has not been rendered, or for a pipe, written.
    unseen: String,
    markdown: MarkdownStream,
    ends_line: bool,
    has_printed: bool,
}

impl View {
    pub fn new(options: &Options, is_ask: bool, screen: &Screen) -> Self {
        Self {
            is_json: is_ask && options.json,
            holds_text: (is_ask && !screen.is_terminal(Stream::Out))
                || options.answer != AnswerMode::Both && !screen.is_terminal(Stream::Out),
            answer_mode: options.answer,
            shows_activity: !options.quiet && options.answer != AnswerMode::Model,
            shows_whole: options.verbose > 0,
            flow: None,
            status: None,
            progress: Vec::new(),
            last_call: None,
        }
    }

    pub fn show(&mut self, event: Event, screen: &mut Screen) {
        if let Event::Status { text } = event {
            // The clock goes on while only the detail after the colon changes.
            let same = self.status.take().filter(|(old, _)| old.split(':').next() == text.split(':').next());
            self.status = Some((text, same.map_or_else(Instant::now, |(_, since)| since)));
            return;
        }
        if self.is_json {
            let is_ours = matches!(
                event,
                Event::Notice { .. } | Event::Warning { .. } | Event::Error { .. } | Event::Frame { .. }
            );
            let line = if is_ours { screen.secrets.mask_value(json!(event)) } else { json!(event) };
            screen.write(Stream::Out, (foreign::escape(&line.to_string()) + "\n").as_bytes());
            if !matches!(event, Event::Warning { .. }) {
                return;
            }
        }
        match event {
            Event::Text { text } => self.extend(false, &text, screen),
            Event::Reasoning { text } if self.shows_activity => self.extend(true, &text, screen),
            Event::Retract { text } => self.retract(&text, screen),
            Event::Reply { tool_calls: 0, .. }
                if self.holds_text && self.flow.as_ref().is_some_and(|flow| !flow.is_reasoning) =>
            {
                self.flow = None
            }
            Event::Reply { tool_calls, .. } => {
                self.end_flow(screen);
                self.last_call = (tool_calls > 0).then(String::new);
            }
            Event::Answer { text, .. } => {
                self.end_flow(screen);
                let is_from_tools = self.answer_mode == AnswerMode::Tools && self.last_call.is_some();
                if self.holds_text || is_from_tools {
                    screen.print(&text);
                }
            }
            Event::Progress { tool, progress, total, message } if self.shows_activity => {
                self.progress(tool, progress, total, message, screen)
            }
            other => self.activity(other, screen),
        }
    }

    fn activity(&mut self, event: Event, screen: &mut Screen) {
        let (style, lead, text) = match event {
            Event::Warning { text } => (WARNING, "! ", text),
            Event::Frame { server, text } => (DIM, "", foreign::escape(&format!("{server} {text}"))),
            _ if !self.shows_activity => return,
            Event::Notice { text } => (DIM, "", text),
            Event::Attached { name, bytes } => {
                (DIM, "+ ", format!("attached {} ({})", foreign::one_line(&name), byte_size(bytes)))
            }
            Event::ToolCall { id, name, arguments, auto_approved, .. } => {
                self.last_call = Some(id);
                (
                    ACCENT,
                    "→ ",
                    format!(
                        "{name} {}{}",
                        self.arguments(&arguments),
                        if auto_approved { " (autoApprove)" } else { "" }
                    ),
                )
            }
            Event::ToolResult { id, name, text, is_error } => {
                self.progress.retain(|(tool, _)| !name.ends_with(tool));
                if self.answer_mode == AnswerMode::Tools && !is_error {
                    return;
                }
                let name = if self.last_call.replace(String::new()) == Some(id) {
                    String::new()
                } else {
                    format!("{name}: ")
                };
                let (style, lead) = if is_error { (ERROR, "✗ ") } else { (DIM, "← ") };
                (style, lead, name + &self.excerpt(&screen.secrets.mask(&text)))
            }
            _ => return,
        };
        self.end_flow(screen);
        screen.queue(Stream::Err, screen.format(Stream::Err, style, lead, &text));
    }

    fn arguments(&self, arguments: &Value) -> String {
        foreign::escape(&shorten(
            &arguments.to_string(),
            if self.shows_whole { usize::MAX } else { RESULT_BYTES },
        ))
    }

    fn excerpt(&self, text: &str) -> String {
        let start = crate::text::prefix(text, RESULT_BYTES)
            .split_inclusive('\n')
            .take(RESULT_LINES)
            .collect::<String>();
        if self.shows_whole || start.len() >= text.trim_end().len() {
            return text.trim_end().into();
        }
        format!(
            "{}…\n({}, {} in all; -v shows them)",
            start.trim_end(),
            count(text.lines().count(), "line"),
            byte_size(text.len())
        )
    }

    fn progress(
        &mut self,
        tool: String,
        done: f64,
        total: Option<f64>,
        message: Option<String>,
        screen: &mut Screen,
    ) {
        const CELLS: usize = 12;
        let amount = match total.filter(|total| *total > 0.0) {
            Some(total) => {
                let filled = ((done / total).clamp(0.0, 1.0) * CELLS as f64) as usize;
                format!("[{}{}] {done}/{total}", "█".repeat(filled), "░".repeat(CELLS - filled))
            }
            None => done.to_string(),
        };
        let line = foreign::one_line(&format!("{amount} {tool} {}", message.unwrap_or_default()));
        let known = self.progress.iter().position(|(name, _)| *name == tool);
        // In a log, a line is worth printing only where the bar or the message has moved.
        let without_digits = |line: &str| line.replace(|c: char| c.is_ascii_digit() || c == '.', "");
        if !screen.is_rich(Stream::Err)
            && known.is_none_or(|at| without_digits(&self.progress[at].1) != without_digits(&line))
        {
            screen.queue(Stream::Err, [format!("  {line}")]);
        }
        match known {
            Some(at) => self.progress[at].1 = line,
            None => self.progress.push((tool, line)),
        }
    }

    fn extend(&mut self, is_reasoning: bool, text: &str, screen: &mut Screen) {
        if self.flow.as_ref().is_some_and(|flow| flow.is_reasoning != is_reasoning) {
            self.end_flow(screen);
        }
        let flow = self.flow.get_or_insert_with(|| Flow {
            is_reasoning,
            cleaner: Cleaner::default(),
            unseen: String::new(),
            markdown: MarkdownStream::default(),
            ends_line: true,
            has_printed: false,
        });
        flow.unseen += &flow.cleaner.clean(text);
    }

    /// What is already in the scrollback cannot be taken back, so it is labelled instead.
    fn retract(&mut self, reasoning: &str, screen: &mut Screen) {
        if self.flow.as_ref().is_some_and(|flow| !flow.is_reasoning && flow.has_printed) {
            self.end_flow(screen);
            let label =
                screen.format(Stream::Err, DIM, "", "(That was the model's thinking. Its answer follows.)");
            return screen.queue(Stream::Err, label);
        }
        self.flow.take_if(|flow| !flow.is_reasoning);
        if self.shows_activity {
            self.extend(true, reasoning, screen);
        }
    }

    /// Passes on what has arrived, and returns the lines that may still change.
    fn advance(&mut self, screen: &mut Screen) -> Vec<String> {
        let Some(flow) = self.flow.as_mut().filter(|flow| flow.is_reasoning || !self.holds_text) else {
            return Vec::new();
        };
        let stream = if flow.is_reasoning { Stream::Err } else { Stream::Out };
        let (layout, text) = (screen.layout(stream), std::mem::take(&mut flow.unseen));
        if !screen.is_rich(stream) {
            if !text.is_empty() {
                flow.ends_line = text.ends_with('\n');
                flow.has_printed = true;
                screen.write(stream, text.as_bytes());
            }
            return Vec::new();
        }
        let layout = Layout {
            has_colour: layout.has_colour && !flow.is_reasoning,
            width: layout.width.map(|width| width - usize::from(flow.is_reasoning).min(width / 4) * 2),
        };
        let (finished, tail) = (flow.markdown.push(&text, layout), flow.markdown.tail(layout));
        flow.has_printed |= !finished.is_empty();
        screen.queue(stream, flow.decorate(finished, screen));
        flow.decorate(tail, screen)
    }

    fn end_flow(&mut self, screen: &mut Screen) {
        let tail = self.advance(screen);
        let Some(mut flow) = self.flow.take() else { return };
        let stream = if flow.is_reasoning { Stream::Err } else { Stream::Out };
        if flow.is_reasoning && screen.is_rich(stream) {
            screen.queue(stream, tail);
        } else if !flow.is_reasoning && self.holds_text {
            if self.shows_activity {
                screen.queue(Stream::Err, screen.format(Stream::Err, DIM, "", &flow.unseen));
            }
        } else if screen.is_rich(stream) {
            screen.queue(stream, std::mem::take(&mut flow.markdown).finish(screen.layout(stream)));
        } else if !flow.ends_line {
            screen.write(stream, b"\n");
        }
    }

    pub fn paint(&mut self, screen: &mut Screen) {
        let mut live = self.advance(screen);
        let is_writing = self.flow.as_ref().is_some_and(|flow| flow.is_reasoning || !self.holds_text);
        if let Some((text, since)) =
            self.status.as_ref().filter(|_| screen.is_rich(Stream::Err) && !is_writing)
        {
            let (layout, waited) = (screen.layout(Stream::Err), since.elapsed());
            let spinner = SPINNER[(waited.as_millis() / 100) as usize % SPINNER.len()];
            let seconds =
                if waited.as_secs() < 2 { String::new() } else { format!("{} s ", waited.as_secs()) };
            let status = format!("{spinner} {seconds}{}", foreign::one_line(&screen.secrets.mask(text)));
            let lines = [status].into_iter().chain(self.progress.iter().map(|(_, line)| format!("  {line}")));
            live.extend(lines.map(|line| layout.style(DIM, &layout.fit(&line))));
        }
        screen.paint(live);
    }

    /// Leaves nothing live, before a question or the prompt.
    pub fn pause(&mut self, screen: &mut Screen) {
        self.end_flow(screen);
        screen.paint(Vec::new());
    }

    pub fn finish(&mut self, screen: &mut Screen) {
        self.pause(screen);
        self.status = None;
        self.progress.clear();
    }
}

impl Flow {
    fn decorate(&self, lines: Vec<String>, screen: &Screen) -> Vec<String> {
        if !self.is_reasoning {
            return lines;
        }
        let layout = screen.layout(Stream::Err);
        lines.iter().map(|line| layout.style(DIM, &format!("┆ {line}"))).collect()
    }
}
