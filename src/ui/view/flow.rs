//! Text that is still arriving: a reply, or the reasoning before it.

use std::mem::take;
use std::time::Instant;

use super::markdown::MarkdownStream;
use crate::config::Detail;
use crate::text::{Cleaner, foreign, prefix};
use crate::ui::screen::{DIM, Layout};
use crate::ui::{Screen, Stream};

const REASONING_MARGIN: &str = "┆ ";
/// How much of the reasoning is on the screen while it goes on.
const REASONING_ROWS: usize = 4;

/// One stretch of text in one voice.
pub struct Flow {
    pub voice: Voice,
    cleaner: Cleaner,
    /// What has not been passed on to the screen.
    pub unseen: String,
    manner: Manner,
    /// Whether any of the text is beyond repainting.
    pub has_printed: bool,
}

/// How a flow reaches the screen.
enum Manner {
    /// Only the latest rows of the reasoning are shown, and at its end it shrinks to one line.
    Folded {
        began: Instant,
    },
    Markdown(Box<MarkdownStream>),
    /// Where the cursor cannot be moved, the text is written as it comes.
    Verbatim {
        is_mid_line: bool,
    },
}

/// What the model's text is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Voice {
    Reply,
    Reasoning,
}

impl Voice {
    fn stream(self) -> Stream {
        match self {
            Self::Reply => Stream::Out,
            Self::Reasoning => Stream::Err,
        }
    }

    /// Reasoning has a margin, and no colour of its own.
    fn layout(self, screen: &Screen) -> Layout {
        let mut layout = screen.layout(self.stream());
        if self == Self::Reasoning {
            let margin = REASONING_MARGIN.chars().count();
            layout.width = layout.width.map(|all| all.saturating_sub(margin).max(1));
            layout.has_colour = false;
        }
        layout
    }

    fn with_margin(self, lines: Vec<String>, screen: &Screen) -> Vec<String> {
        if self == Self::Reply {
            return lines;
        }
        let layout = screen.layout(Stream::Err);
        let mark = |line| layout.style(DIM, &format!("{REASONING_MARGIN}{line}"));
        lines.iter().map(mark).collect()
    }
}

impl Flow {
    pub fn new(voice: Voice, detail: Detail, screen: &Screen) -> Self {
        let began = Instant::now();
        let manner = match voice {
            _ if !screen.is_rich(voice.stream()) => Manner::Verbatim { is_mid_line: false },
            Voice::Reasoning if detail < Detail::WholeResults => Manner::Folded { began },
            _ => Manner::Markdown(Box::default()),
        };
        Self {
            voice,
            cleaner: Cleaner::default(),
            unseen: String::new(),
            manner,
            has_printed: false,
        }
    }

    pub fn push(&mut self, text: &str) {
        self.unseen += &self.cleaner.clean(text);
    }

    /// Passes on what has arrived, and returns the lines that may still change.
    pub fn advance(&mut self, screen: &mut Screen) -> Vec<String> {
        let (voice, layout) = (self.voice, self.voice.layout(screen));
        let live = match &mut self.manner {
            Manner::Folded { .. } => latest_rows(self.unseen.trim_end(), layout),
            Manner::Markdown(markdown) => {
                let finished = markdown.push(&take(&mut self.unseen), layout);
                self.has_printed |= !finished.is_empty();
                screen.queue(voice.stream(), voice.with_margin(finished, screen));
                markdown.tail()
            }
            Manner::Verbatim { .. } if self.unseen.is_empty() => Vec::new(),
            Manner::Verbatim { is_mid_line } => {
                *is_mid_line = !self.unseen.ends_with('\n');
                self.has_printed = true;
                screen.write(voice.stream(), take(&mut self.unseen).as_bytes());
                Vec::new()
            }
        };
        voice.with_margin(live, screen)
    }

    pub fn finish(mut self, screen: &mut Screen) {
        self.advance(screen);
        let (voice, layout) = (self.voice, self.voice.layout(screen));
        let rest = match self.manner {
            Manner::Folded { began } => {
                let start = foreign::one_line(prefix(&self.unseen, 500));
                vec![layout.fit(&match began.elapsed().as_secs() {
                    0..2 => format!("Thought: {start}"),
                    seconds => format!("Thought for {seconds} s: {start}"),
                })]
            }
            Manner::Markdown(markdown) => markdown.finish(layout),
            Manner::Verbatim { is_mid_line: true } => return screen.write(voice.stream(), b"\n"),
            Manner::Verbatim { .. } => return,
        };
        screen.queue(voice.stream(), voice.with_margin(rest, screen));
    }
}

/// The last few rows of `text`, for which only its end is wrapped.
fn latest_rows(text: &str, layout: Layout) -> Vec<String> {
    const ENOUGH_BYTES: usize = 2_000;
    let earliest = text.floor_char_boundary(text.len().saturating_sub(ENOUGH_BYTES));
    // Starting at a line keeps the wrapping still as more comes.
    let start = match text[..earliest].rfind('\n') {
        Some(end) if earliest - end < ENOUGH_BYTES * 4 => end + 1,
        _ => earliest,
    };
    let mut rows = layout.wrap(&text[start..], 0);
    rows.split_off(rows.len().saturating_sub(REASONING_ROWS))
}
