//! Text that is still arriving: a reply, or the reasoning before it.

use std::time::Instant;

use super::markdown::MarkdownStream;
use crate::config::Detail;
use crate::text::{Cleaner, foreign, prefix};
use crate::ui::screen::{DIM, Layout};
use crate::ui::{Screen, Stream};

const REASONING_MARGIN: &str = "┆ ";
/// How much of the reasoning is on the screen while it goes on.
const REASONING_ROWS: usize = 4;

/// One stretch of such text.
pub struct Flow {
    pub voice: Voice,
    cleaner: Cleaner,
    /// What has not been rendered, or for a pipe, written.
    pub unseen: String,
    markdown: MarkdownStream,
    is_mid_line: bool,
    /// Whether any of it is beyond repainting.
    pub has_printed: bool,
    /// Whether it shrinks to one line once it is finished, where the screen allows that.
    folds: bool,
    began: Instant,
}

/// Which of the two it is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Voice {
    Reply,
    Reasoning,
}

impl Flow {
    pub fn new(voice: Voice, detail: Detail) -> Self {
        Self {
            voice,
            cleaner: Cleaner::default(),
            unseen: String::new(),
            markdown: MarkdownStream::default(),
            is_mid_line: false,
            has_printed: false,
            folds: voice == Voice::Reasoning && detail < Detail::WholeResults,
            began: Instant::now(),
        }
    }

    pub fn push(&mut self, text: &str) {
        self.unseen += &self.cleaner.clean(text);
    }

    fn is_folded(&self, screen: &Screen) -> bool {
        self.folds && screen.is_rich(self.stream())
    }

    /// The latest rows of reasoning that will be folded. None of it is printed for good.
    fn latest_rows(&self, screen: &Screen) -> Vec<String> {
        const ENOUGH_BYTES: usize = 2_000;
        let text = self.unseen.trim_end();
        // Starting at a line keeps the wrapping still as more comes.
        let earliest = text.floor_char_boundary(text.len().saturating_sub(ENOUGH_BYTES));
        let start = text[..earliest]
            .rfind('\n')
            .filter(|start| earliest - start < ENOUGH_BYTES * 4);
        let mut rows = self
            .layout(screen)
            .wrap(&text[start.map_or(earliest, |start| start + 1)..], 0);
        rows.drain(..rows.len().saturating_sub(REASONING_ROWS));
        self.with_margin(rows, screen)
    }

    fn folded_line(&self, screen: &Screen) -> Vec<String> {
        let seconds = self.began.elapsed().as_secs();
        let time = if seconds < 2 {
            String::new()
        } else {
            format!(" for {seconds} s")
        };
        let line = format!(
            "Thought{time}: {}",
            foreign::one_line(prefix(&self.unseen, 500))
        );
        self.with_margin(vec![self.layout(screen).fit(&line)], screen)
    }

    fn stream(&self) -> Stream {
        match self.voice {
            Voice::Reply => Stream::Out,
            Voice::Reasoning => Stream::Err,
        }
    }

    /// Reasoning has a margin, and no colour of its own.
    fn layout(&self, screen: &Screen) -> Layout {
        let layout = screen.layout(self.stream());
        match self.voice {
            Voice::Reply => layout,
            Voice::Reasoning => {
                let width = layout.width.map(|width| {
                    width
                        .saturating_sub(REASONING_MARGIN.chars().count())
                        .max(1)
                });
                Layout {
                    has_colour: false,
                    width,
                }
            }
        }
    }

    /// Passes on what has arrived, and returns the lines that may still change.
    pub fn advance(&mut self, screen: &mut Screen) -> Vec<String> {
        if self.is_folded(screen) {
            return self.latest_rows(screen);
        }
        let text = std::mem::take(&mut self.unseen);
        if !screen.is_rich(self.stream()) {
            if !text.is_empty() {
                self.is_mid_line = !text.ends_with('\n');
                self.has_printed = true;
                screen.write(self.stream(), text.as_bytes());
            }
            return Vec::new();
        }
        let layout = self.layout(screen);
        let finished = self.markdown.push(&text, layout);
        self.has_printed |= !finished.is_empty();
        screen.queue(self.stream(), self.with_margin(finished, screen));
        let tail = self.markdown.tail(layout);
        self.with_margin(tail, screen)
    }

    pub fn finish(mut self, screen: &mut Screen) {
        if self.is_folded(screen) {
            return screen.queue(self.stream(), self.folded_line(screen));
        }
        self.advance(screen);
        if screen.is_rich(self.stream()) {
            let rest = std::mem::take(&mut self.markdown).finish(self.layout(screen));
            screen.queue(self.stream(), self.with_margin(rest, screen));
        } else if self.is_mid_line {
            screen.write(self.stream(), b"\n");
        }
    }

    fn with_margin(&self, lines: Vec<String>, screen: &Screen) -> Vec<String> {
        if self.voice == Voice::Reply {
            return lines;
        }
        let layout = screen.layout(Stream::Err);
        lines
            .iter()
            .map(|line| layout.style(DIM, &format!("{REASONING_MARGIN}{line}")))
            .collect()
    }
}
