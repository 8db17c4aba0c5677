//! The only writer to stdout and stderr.
//!
//! Finished lines are printed once and belong to the terminal's scrollback. Below them are a few live lines,
//! never more than a screen, which are repainted in one write so that nothing flickers.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::{iter, mem};

use anstyle::{AnsiColor, Style};
use parking_lot::Mutex;
use textwrap::core::display_width;

use super::exit;
use super::hints::worded;
use super::live::{LiveRows, erasure};
use crate::config::{Secrets, Variables};
use crate::platform::{self, Terminal};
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
#[derive(Clone, Copy, Default)]
pub struct Layout {
    /// `None` for a pipe, where lines are left whole.
    pub width: Option<usize>,
    pub has_colour: bool,
}

impl Layout {
    /// The same layout at the terminal's present width.
    pub fn as_now(self) -> Self {
        let width = self.width.map(|_| size().0);
        Self { width, ..self }
    }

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
        let text = text.replace('\t', "    ");
        let rows = textwrap::wrap(&text, options);
        rows.into_iter().map(String::from).collect()
    }

    /// Cuts a line to one row.
    pub fn fit(self, line: &str) -> String {
        let Some(width) = self.width.filter(|width| display_width(line) >= *width) else {
            return line.into();
        };
        let end = line.find(reaches(width.saturating_sub(1)));
        format!("{}…", &line[..end.unwrap_or(line.len())])
    }

    /// A line as one dim row, which is how a live line looks.
    pub fn dim_row(self, line: &str) -> String {
        self.style(DIM, &self.fit(line))
    }

    /// Foreign text as lines that are cleaned and wrapped. The first follows `lead`, and the rest are indented.
    fn format(self, style: Style, lead: &str, text: &str) -> Vec<String> {
        let indent = display_width(lead);
        let leads = iter::once(lead).chain(iter::repeat(""));
        let rows = leads.zip(self.wrap(&foreign::clean(text), indent));
        rows.map(|(lead, row)| self.style(style, format!("{lead:indent$}{row}").trim_end()))
            .collect()
    }
}

/// A pattern for the character with which those searched so far are `columns` wide.
pub fn reaches(columns: usize) -> impl FnMut(char) -> bool {
    let mut used = 0;
    move |c| {
        used += unicode_width::UnicodeWidthChar::width(c).unwrap_or(0);
        used >= columns
    }
}

/// Both streams, and the terminal behind them if there is one.
pub struct Screen {
    pub terminal: Option<Arc<Terminal>>,
    pub secrets: Secrets,
    /// Whether this user would see a browser that we open, and has a clipboard on this computer.
    pub has_desktop: bool,
    out: Device,
    err: Device,
    is_dumb: bool,
    wants_colour: bool,
    /// Finished lines that wait for the next paint.
    queued: String,
    pub(super) live: Arc<Mutex<LiveRows>>,
}

/// Where one stream goes.
struct Device {
    writer: Box<dyn Write>,
    is_terminal: bool,
}

impl Device {
    fn new(writer: impl Write + IsTerminal + 'static) -> Self {
        Self {
            is_terminal: writer.is_terminal(),
            writer: Box::new(writer),
        }
    }
}

/// The terminal's columns and rows.
pub fn size() -> (usize, usize) {
    terminal_size::terminal_size().map_or((80, 24), |(width, height)| {
        (width.0.into(), height.0.into())
    })
}

impl Screen {
    pub fn new(variables: &Variables, secrets: Secrets) -> Self {
        Self {
            terminal: Terminal::open().map(Arc::new),
            secrets,
            has_desktop: platform::has_desktop(|name| variables.real(name).is_some()),
            out: Device::new(io::stdout()),
            err: Device::new(io::stderr()),
            is_dumb: variables.real("TERM") == Some("dumb"),
            wants_colour: variables.real("NO_COLOR").is_none(),
            queued: String::new(),
            live: Arc::default(),
        }
    }

    /// A screen whose streams are two files, as when both are redirected.
    #[cfg(test)]
    pub fn into_files(out: std::fs::File, err: std::fs::File) -> Self {
        Self {
            terminal: None,
            out: Device::new(out),
            err: Device::new(err),
            ..Self::new(&Variables::from_process(), Secrets::default())
        }
    }

    pub fn restore_terminal(&self) {
        if let Some(terminal) = &self.terminal {
            terminal.restore();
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

    pub fn layout(&self, stream: Stream) -> Layout {
        Layout {
            width: self.is_terminal(stream).then(|| size().0),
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
        let streams = [Stream::Out, Stream::Err];
        let Some(stream) = streams.into_iter().find(|stream| self.is_rich(*stream)) else {
            return;
        };
        // A job in the background must not paint over the shell.
        if !live.is_empty()
            && self
                .terminal
                .as_ref()
                .is_some_and(|terminal| !terminal.is_ours())
        {
            live.clear();
        }
        let rows = self.live.clone();
        let mut rows = rows.lock();
        let frame = rows.frame(&mem::take(&mut self.queued), live);
        if !frame.is_empty() {
            self.send(stream, frame.as_bytes());
        }
    }

    /// Whether the process has been stopped since this was last asked.
    pub fn take_suspension(&self) -> bool {
        mem::take(&mut self.live.lock().was_suspended)
    }

    /// Erases `text`, which the line editor has written and then ended with a line break.
    pub fn erase_written(&mut self, text: &str) {
        let rows = |line: &str| display_width(&line.replace('\t', "        ")) / size().0 + 1;
        self.write(
            Stream::Err,
            erasure(text.split('\n').map(rows).sum()).as_bytes(),
        );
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
        self.layout(stream)
            .format(style, lead, &self.secrets.mask_and_clean(text))
    }

    pub fn show(&mut self, stream: Stream, style: Style, lead: &str, text: &str) {
        self.show_lines(stream, self.format(stream, style, lead, text));
    }

    /// Shows lines that are already safe.
    pub fn show_lines(&mut self, stream: Stream, lines: Vec<String>) {
        self.queue(stream, lines);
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
            ProblemKind::Untrusted => text,
            _ => self.secrets.mask_and_clean(&text),
        };
        let lines = self.layout(Stream::Err).format(ERROR, "", &text);
        self.show_lines(Stream::Err, lines);
    }

    /// Foreign text on stdout with its lines left whole, for copying.
    pub fn print(&mut self, text: &str) {
        self.write_line(foreign::clean(text));
    }

    /// Text on stdout that stays exact, apart from a line break at its end.
    pub fn write_line(&mut self, mut text: String) {
        if !text.ends_with('\n') {
            text.push('\n');
        }
        self.write(Stream::Out, text.as_bytes());
    }

    pub fn json(&mut self, value: &impl serde::Serialize) {
        self.write_line(foreign::pretty_json(value));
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
        let text = self.0.mask_and_clean(&String::from_utf8_lossy(bytes));
        io::stderr().write_all(text.as_bytes())?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
