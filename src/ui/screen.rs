//! The only writer to stdout and stderr.
//!
//! Finished lines are printed once and belong to the terminal's scrollback. Below them are a few live lines,
//! never more than a screen, which are repainted in one write so that nothing flickers.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use anstyle::{AnsiColor, Style};
use textwrap::core::display_width;

use crate::config::secrets::Secrets;
use crate::config::variables::Variables;
use crate::foreign;
use crate::platform::Terminal;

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
        let Some(width) = self.width else { return text.lines().map(String::from).collect() };
        let options = textwrap::Options::new(width.saturating_sub(indent).max(8))
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        textwrap::wrap(&text.replace('\t', "    "), options).into_iter().map(String::from).collect()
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

pub struct Screen {
    pub terminal: Option<Arc<Terminal>>,
    pub secrets: Secrets,
    is_terminal: [bool; 2],
    is_dumb: bool,
    wants_colour: bool,
    queued: String,
    live: Vec<String>,
}

impl Screen {
    pub fn new(variables: &Variables) -> Self {
        Self {
            terminal: Terminal::open().map(Arc::new),
            secrets: Secrets::default(),
            is_terminal: [io::stdout().is_terminal(), io::stderr().is_terminal()],
            is_dumb: variables.real("TERM") == Some("dumb"),
            wants_colour: variables.real("NO_COLOR").is_none(),
            queued: String::new(),
            live: Vec::new(),
        }
    }

    pub fn is_terminal(&self, stream: Stream) -> bool {
        self.is_terminal[stream as usize]
    }

    /// Whether the cursor can be moved there.
    pub fn is_rich(&self, stream: Stream) -> bool {
        self.is_terminal(stream) && !self.is_dumb
    }

    fn size(&self) -> (usize, usize) {
        terminal_size::terminal_size().map_or((80, 24), |(width, height)| (width.0.into(), height.0.into()))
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
        let Some(stream) = [Stream::Out, Stream::Err].into_iter().find(|stream| self.is_rich(*stream)) else {
            return;
        };
        if self.queued.is_empty() && live == self.live {
            return;
        }
        // Counted at today's width: after a resize the terminal has wrapped the old lines anew.
        let (width, height) = self.size();
        let rows = |line: &String| display_width(line).div_ceil(width).max(1);
        let mut room = height.saturating_sub(1);
        let fitting =
            live.iter().rev().map_while(|line| room.checked_sub(rows(line)).map(|left| room = left)).count();
        live.drain(..live.len() - fitting);

        let unchanged = if self.queued.is_empty() {
            live.iter().zip(&self.live).take_while(|(new, old)| new == old).count()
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

    fn send(&self, stream: Stream, bytes: &[u8]) {
        if stream == Stream::Err {
            let _ = io::stderr().write_all(bytes);
            return;
        }
        let mut out = io::stdout().lock();
        match out.write_all(bytes).and_then(|()| out.flush()) {
            Ok(()) => {}
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => self.exit(0),
            Err(error) => {
                let _ = writeln!(io::stderr(), "error: cannot write the output: {error}");
                self.exit(1);
            }
        }
    }

    /// The watcher ends the servers, and the log is already written, so nothing else needs tidying.
    fn exit(&self, status: i32) -> ! {
        self.terminal.iter().for_each(|terminal| terminal.restore());
        std::process::exit(status)
    }

    /// Foreign text as safe lines: masked, cleaned, wrapped, and indented after the first.
    pub fn format(&self, stream: Stream, style: Style, lead: &str, text: &str) -> Vec<String> {
        let (layout, indent) = (self.layout(stream), display_width(lead));
        let lines = layout.wrap(&foreign::clean(&self.secrets.mask(text)), indent).into_iter().enumerate();
        let line = |(index, line)| {
            layout.style(style, format!("{:indent$}{line}", if index == 0 { lead } else { "" }).trim_end())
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

    pub fn error(&mut self, error: &anyhow::Error) {
        self.show(Stream::Err, ERROR, "", &format!("error: {error:#}").replace('\n', "\n  "));
    }

    /// Foreign text on stdout with its lines left whole, for copying.
    pub fn print(&mut self, text: &str) {
        let text = foreign::clean(text);
        self.write(Stream::Out, if text.ends_with('\n') { text } else { text + "\n" }.as_bytes());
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
        self.write(Stream::Out, (foreign::pretty_json(value) + "\n").as_bytes());
    }
}

/// For a way out on which the editor may still hold the terminal.
pub fn release(terminal: Option<&Terminal>, is_rich: bool) {
    if let Some(terminal) = terminal {
        terminal.restore();
        let bracketed_paste_off = if is_rich { "\x1b[?2004l" } else { "" };
        let _ = writeln!(io::stderr(), "{bracketed_paste_off}");
    }
}

/// Where `RUST_LOG` output goes. It quotes what servers sent, so it is masked and cleaned too.
pub struct LogWriter(pub Secrets);

impl Write for LogWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        io::stderr().write_all(foreign::clean(&self.0.mask(&String::from_utf8_lossy(bytes))).as_bytes())?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
