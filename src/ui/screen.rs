//! The only writer to stdout and stderr.
//!
//! Finished lines are printed once and belong to the terminal's scrollback. Below them are a few live lines,
//! never more than a screen, which are repainted in one write so that nothing flickers.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use anstyle::{AnsiColor, Style};
use textwrap::core::display_width;

use super::exit;
use super::hints::worded;
use crate::config::{Secrets, Variables};
use crate::platform::Terminal;
use crate::protocol::{Problem, ProblemKind};
use crate::text::foreign;

// Only the terminal's own palette, which its owner has made readable on their background.
pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const ACCENT: Style = AnsiColor::Cyan.on_default();
pub const WARNING: Style = AnsiColor::Magenta.on_default();
pub const ERROR: Style = AnsiColor::Red.on_default();

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Out,
    Err,
}

/// How text is laid out for one stream.
#[derive(Clone, Copy)]
pub struct Layout {
    /// `None` for a pipe, where lines are left whole.
    pub width: Option<usize>,
    pub has_colour: bool,
}

impl Layout {
    pub fn style(self, style: Style, text: &str) -> String {
        if self.has_colour && style != PLAIN && !text.is_empty() {
            format!("{style}{text}{style:#}")
        } else {
            text.into()
        }
    }

    pub fn wrap(self, text: &str, indent: usize) -> Vec<String> {
        let Some(width) = self.width else {
            return text.lines().map(String::from).collect();
        };
        let options = textwrap::Options::new(width.saturating_sub(indent).max(8))
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        textwrap::wrap(&text.replace('\t', "    "), options)
            .into_iter()
            .map(String::from)
            .collect()
    }

    /// Cuts a line to one row.
    pub fn fit(self, line: &str) -> String {
        let Some(width) = self.width.filter(|width| display_width(line) >= *width) else {
            return line.into();
        };
        let mut used = 0;
        let fitting = line.chars().take_while(|c| {
            used += unicode_width::UnicodeWidthChar::width(*c).unwrap_or(0);
            used + 2 <= width
        });
        fitting.chain(['…']).collect()
    }
}

/// Both streams, and the terminal behind them if there is one.
pub struct Screen {
    pub terminal: Option<Arc<Terminal>>,
    pub secrets: Secrets,
    out: Device,
    err: Device,
    is_dumb: bool,
    wants_colour: bool,
    /// Finished lines that wait for the next paint.
    queued: String,
    live: Vec<String>,
}

/// Where one stream goes.
struct Device {
    writer: Box<dyn Write>,
    is_terminal: bool,
}

impl Screen {
    pub fn new(variables: &Variables, secrets: Secrets) -> Self {
        Self {
            terminal: Terminal::open().map(Arc::new),
            secrets,
            out: Device {
                writer: Box::new(io::stdout()),
                is_terminal: io::stdout().is_terminal(),
            },
            err: Device {
                writer: Box::new(io::stderr()),
                is_terminal: io::stderr().is_terminal(),
            },
            is_dumb: variables.real("TERM") == Some("dumb"),
            wants_colour: variables.real("NO_COLOR").is_none(),
            queued: String::new(),
            live: Vec::new(),
        }
    }

    /// A screen whose streams are two files, as when both are redirected.
    #[cfg(test)]
    pub fn into_files(out: std::fs::File, err: std::fs::File) -> Self {
        let device = |file| Device {
            writer: Box::new(file),
            is_terminal: false,
        };
        Self {
            terminal: None,
            out: device(out),
            err: device(err),
            ..Self::new(&Variables::from_process(), Secrets::default())
        }
    }

    pub fn is_terminal(&self, stream: Stream) -> bool {
        match stream {
            Stream::Out => self.out.is_terminal,
            Stream::Err => self.err.is_terminal,
        }
    }

    /// Whether the cursor can be moved there.
    pub fn is_rich(&self, stream: Stream) -> bool {
        self.is_terminal(stream) && !self.is_dumb
    }

    fn size(&self) -> (usize, usize) {
        terminal_size::terminal_size().map_or((80, 24), |(width, height)| {
            (width.0.into(), height.0.into())
        })
    }

    pub fn layout(&self, stream: Stream) -> Layout {
        Layout {
            width: self.is_terminal(stream).then(|| self.size().0),
            has_colour: self.is_rich(stream) && self.wants_colour,
        }
    }

    /// Takes lines that are already safe. They appear with the next [`Self::paint`].
    pub fn queue(&mut self, stream: Stream, lines: impl IntoIterator<Item = String>) {
        let text: String = lines.into_iter().map(|line| line + "\n").collect();
        if self.is_rich(stream) {
            self.queued += &text;
        } else if !text.is_empty() {
            self.write(stream, text.as_bytes());
        }
    }

    pub fn paint(&mut self, mut live: Vec<String>) {
        let Some(stream) = [Stream::Out, Stream::Err]
            .into_iter()
            .find(|stream| self.is_rich(*stream))
        else {
            return;
        };
        if self.queued.is_empty() && live == self.live {
            return;
        }
        // Counted at today's width: after a resize the terminal has wrapped the old lines anew.
        let (width, height) = self.size();
        let rows = |line: &String| display_width(line).div_ceil(width).max(1);
        let mut room = height.saturating_sub(1);
        let fitting = live
            .iter()
            .rev()
            .map_while(|line| room.checked_sub(rows(line)).map(|left| room = left))
            .count();
        live.drain(..live.len() - fitting);

        let unchanged = if self.queued.is_empty() {
            live.iter()
                .zip(&self.live)
                .take_while(|(new, old)| new == old)
                .count()
        } else {
            0
        };
        let mut frame = match self.live[unchanged..].iter().map(rows).sum() {
            0_usize => String::new(),
            // Erasing from the second row: from the top left corner, tmux would copy the screen to scrollback.
            stale => format!("\r\x1b[{stale}A\x1b[2K\x1b[B\x1b[J\x1b[A"),
        };
        frame += &std::mem::take(&mut self.queued);
        frame.extend(live[unchanged..].iter().flat_map(|line| [line, "\n"]));
        self.live = live;
        self.send(stream, frame.as_bytes());
    }

    /// Writes what is already safe, at once.
    pub fn write(&mut self, stream: Stream, bytes: &[u8]) {
        self.paint(Vec::new());
        self.send(stream, bytes);
    }

    fn send(&mut self, stream: Stream, bytes: &[u8]) {
        let writer = match stream {
            Stream::Out => &mut self.out.writer,
            Stream::Err => &mut self.err.writer,
        };
        let outcome =
            exit::blocking_write(|| writer.write_all(bytes).and_then(|()| writer.flush()));
        // Nobody can be told that stderr has failed.
        let (Err(error), Stream::Out) = (outcome, stream) else {
            return;
        };
        if error.kind() == io::ErrorKind::BrokenPipe {
            exit::leave(0, self.terminal.as_deref());
        }
        let _ = writeln!(self.err.writer, "error: cannot write the output: {error}");
        exit::leave(1, self.terminal.as_deref());
    }

    /// Foreign text as safe lines: masked, cleaned, wrapped, and indented after the first.
    pub fn format(&self, stream: Stream, style: Style, lead: &str, text: &str) -> Vec<String> {
        self.format_unmasked(stream, style, lead, &self.secrets.mask(text))
    }

    fn format_unmasked(&self, stream: Stream, style: Style, lead: &str, text: &str) -> Vec<String> {
        let (layout, indent) = (self.layout(stream), display_width(lead));
        let lines = layout
            .wrap(&foreign::clean(text), indent)
            .into_iter()
            .enumerate();
        let line = |(index, line)| {
            layout.style(
                style,
                format!("{:indent$}{line}", if index == 0 { lead } else { "" }).trim_end(),
            )
        };
        lines.map(line).collect()
    }

    pub fn show(&mut self, stream: Stream, style: Style, lead: &str, text: &str) {
        self.queue(stream, self.format(stream, style, lead, text));
        self.paint(Vec::new());
    }

    /// A command's own words, on stdout.
    pub fn say(&mut self, text: &str) {
        self.show(Stream::Out, PLAIN, "", text);
    }

    pub fn hint(&mut self, text: &str) {
        self.show(Stream::Err, DIM, "", text);
    }

    pub fn warn(&mut self, text: &str) {
        self.show(Stream::Err, WARNING, "! ", text);
    }

    pub fn error(&mut self, problem: Problem) {
        let kind = problem.kind;
        let text = format!("error: {}", worded(problem)).replace('\n', "\n  ");
        let text = match kind {
            ProblemKind::Untrusted => text.as_str().into(),
            _ => self.secrets.mask(&text),
        };
        self.queue(
            Stream::Err,
            self.format_unmasked(Stream::Err, ERROR, "", &text),
        );
        self.paint(Vec::new());
    }

    /// Foreign text on stdout with its lines left whole, for copying.
    pub fn print(&mut self, text: &str) {
        let text = foreign::clean(text);
        self.write(
            Stream::Out,
            if text.ends_with('\n') {
                text
            } else {
                text + "\n"
            }
            .as_bytes(),
        );
    }

    /// Data that was asked for. It stays exact unless it is going to the terminal.
    pub fn data(&mut self, text: &str) {
        if self.is_terminal(Stream::Out) {
            return self.print(text);
        }
        self.write(Stream::Out, text.as_bytes());
        if !text.ends_with('\n') {
            self.write(Stream::Out, b"\n");
        }
    }

    pub fn json(&mut self, value: &impl serde::Serialize) {
        self.json_text(&serde_json::to_string_pretty(value).unwrap_or_default());
    }

    /// JSON that is already serialised. Escaping keeps its meaning, and makes it safe to show.
    pub fn json_text(&mut self, json: &str) {
        self.write(Stream::Out, (foreign::escape(json) + "\n").as_bytes());
    }
}

/// Where `RUST_LOG` output goes. It quotes what servers sent, so it is masked and cleaned too.
pub struct LogWriter(pub Secrets);

impl Write for LogWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        io::stderr()
            .write_all(foreign::clean(&self.0.mask(&String::from_utf8_lossy(bytes))).as_bytes())?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
