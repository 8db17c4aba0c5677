//! Markdown as it streams in. Whatever later text cannot change is rendered once and let go, so the work
//! grows with the length of the answer and not with its square.

mod highlight;
mod render;

use std::mem::{replace, take};

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

use crate::text::prefix;
use crate::ui::screen::Layout;
use highlight::{Colouring, Highlighter};
use render::{DIALECT, code_boundary, render};

/// A block that grows past this is printed in parts.
const MAX_PENDING: usize = 16_000;
const SLICE: usize = 4_000;
/// Colouring costs many times what all other rendering does. A longer answer has the rest of its code left plain.
const MAX_COLOURED: usize = 100_000;

#[derive(Default)]
pub struct MarkdownStream {
    /// The bytes of the answer so far.
    length: usize,
    pending: String,
    /// The layout that came with the latest text.
    layout: Layout,
    /// The lines that the present push has finished.
    finished: Vec<String>,
    /// Inside a code block, whose lines are finished one by one.
    fence: Option<Fence>,
    needs_gap: bool,
    next_number: Option<u64>,
}

struct Fence {
    marker: String,
    indent: usize,
    highlighter: Highlighter,
}

/// The last block at the top level, or else the first fenced one.
#[derive(Default)]
struct Block {
    /// Where its first line starts.
    start: usize,
    kind: BlockKind,
}

#[derive(Default, PartialEq)]
enum BlockKind {
    Fenced,
    Table,
    /// With its first number, and where each item's first line starts.
    List(Option<u64>, Vec<usize>),
    #[default]
    Other,
}

impl MarkdownStream {
    /// Returns the lines that are now finished.
    pub fn push(&mut self, mut text: &str, layout: Layout) -> Vec<String> {
        self.layout = layout;
        while !text.is_empty() {
            let slice = prefix(text, SLICE);
            self.pending.push_str(slice);
            self.length += slice.len();
            text = &text[slice.len()..];
            while self.settle() {}
        }
        take(&mut self.finished)
    }

    /// How the unfinished rest looks for now.
    pub fn tail(&self) -> Vec<String> {
        let mut lines = match &self.fence {
            Some(fence) if fence.marker.starts_with(self.pending.trim()) => Vec::new(),
            Some(_) => vec![self.pending.replace('\t', "    ")],
            None => self.render(&self.pending),
        };
        if self.needs_gap && !lines.is_empty() {
            lines.insert(0, String::new());
        }
        lines
    }

    pub fn finish(mut self, layout: Layout) -> Vec<String> {
        let ending = if self.pending.is_empty() { "" } else { "\n" };
        let mut lines = self.push(ending, layout);
        lines.extend(self.tail());
        lines.extend(self.fence.map(|_| code_boundary("", 0, layout)));
        lines
    }

    fn colouring(&self) -> Colouring {
        match self.length {
            ..=MAX_COLOURED => Colouring::On,
            _ => Colouring::Off,
        }
    }

    fn render(&self, markdown: &str) -> Vec<String> {
        render(markdown, self.layout, self.next_number, self.colouring())
    }

    /// Finishes something, if it can.
    fn settle(&mut self) -> bool {
        if self.fence.is_some() {
            return self.settle_code();
        }
        // An unfinished line could still become anything.
        let whole_lines = line_start(&self.pending, self.pending.len());
        let block = open_block(&self.pending[..whole_lines]);
        match block.kind {
            _ if block.start > 0 => self.release(block.start, true),
            BlockKind::Fenced => self.open_fence(),
            BlockKind::List(first, items) if items.len() > 1 => {
                let (finished, end) = (items.len() - 1, items[items.len() - 1]);
                let next = first.map(|first| self.next_number.unwrap_or(first) + finished as u64);
                self.release(end, self.pending[..end].ends_with("\n\n"));
                self.next_number = next;
            }
            _ if self.pending.len() <= MAX_PENDING => return false,
            _ if whole_lines == 0 => {
                let last_word = self.pending.rfind(' ').map(|space| space + 1);
                self.release(last_word.unwrap_or(self.pending.len()), false);
            }
            kind => {
                let heading: String = self.pending.split_inclusive('\n').take(2).collect();
                self.release(whole_lines, false);
                if kind == BlockKind::Table && heading.len() < whole_lines.min(SLICE) {
                    self.pending.insert_str(0, &heading);
                }
            }
        }
        true
    }

    fn release(&mut self, end: usize, wants_gap: bool) {
        let lines = self.render(&self.pending[..end]);
        self.pending.drain(..end);
        self.next_number = None;
        if !lines.is_empty() {
            self.emit(lines, wants_gap);
        }
    }

    /// Finishes `lines`, after the gap that the block before them wanted.
    fn emit(&mut self, lines: Vec<String>, wants_gap: bool) {
        if replace(&mut self.needs_gap, wants_gap) {
            self.finished.push(String::new());
        }
        self.finished.extend(lines);
    }

    fn open_fence(&mut self) {
        let end = self.pending.find('\n').map_or(0, |end| end + 1);
        let line: String = self.pending.drain(..end).collect();
        let opening = line.trim_start();
        let info = opening.trim_start_matches(if opening.starts_with('`') { '`' } else { '~' });
        self.emit(vec![code_boundary(info, 0, self.layout)], false);
        self.fence = Some(Fence {
            marker: opening[..opening.len() - info.len()].into(),
            indent: line.len() - opening.len(),
            highlighter: Highlighter::new(info, self.layout),
        });
    }

    /// Code is neither wrapped nor indented, so that it can be copied.
    fn settle_code(&mut self) -> bool {
        let end = match self.pending.find('\n') {
            Some(end) => end + 1,
            None if self.pending.len() > MAX_PENDING => self.pending.len(),
            None => return false,
        };
        let (layout, colouring) = (self.layout, self.colouring());
        let fence = self.fence.as_mut().expect("a block of code is open");
        let line: String = self.pending.drain(..end).collect();
        let spaces = line.len() - line.trim_start_matches(' ').len();
        let is_marker = line.trim().chars().all(|c| fence.marker.starts_with(c));
        if spaces < 4 && is_marker && line.trim().len() >= fence.marker.len() {
            self.fence = None;
            self.emit(vec![code_boundary("", 0, layout)], true);
        } else {
            let code = line[spaces.min(fence.indent)..].trim_end();
            let code = fence.highlighter.line(code, layout, colouring);
            self.finished.push(code);
        }
        true
    }
}

fn line_start(text: &str, at: usize) -> usize {
    text[..at].rfind('\n').map_or(0, |end| end + 1)
}

fn open_block(markdown: &str) -> Block {
    let (mut block, mut depth) = (Block::default(), 0);
    for (event, range) in Parser::new_ext(markdown, DIALECT).into_offset_iter() {
        if depth == 0 {
            block.start = line_start(markdown, range.start);
            block.kind = match event {
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) => BlockKind::Fenced,
                Event::Start(Tag::Table(_)) => BlockKind::Table,
                Event::Start(Tag::List(first)) => BlockKind::List(first, Vec::new()),
                _ => BlockKind::Other,
            };
        }
        match (event, &mut block.kind) {
            (_, BlockKind::Fenced) => break,
            (Event::Start(tag), kind) => {
                if let (1, Tag::Item, BlockKind::List(_, items)) = (depth, tag, kind) {
                    let start = line_start(markdown, range.start);
                    items.extend((items.last() != Some(&start)).then_some(start));
                }
                depth += 1;
            }
            (Event::End(_), _) => depth -= 1,
            _ => {}
        }
    }
    block
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const LAYOUT: Layout = Layout {
        width: Some(40),
        has_colour: true,
    };

    fn streamed(pieces: impl Iterator<Item = String>) -> Vec<String> {
        let mut stream = MarkdownStream::default();
        let mut lines: Vec<String> = pieces
            .flat_map(|piece| stream.push(&piece, LAYOUT))
            .collect();
        lines.extend(stream.finish(LAYOUT));
        lines
    }

    #[test]
    fn an_entity_cannot_become_an_escape() {
        assert_eq!(
            streamed(["a&#27;b&#x202e;c".to_owned()].into_iter()),
            ["abc"]
        );
    }

    #[test]
    fn only_two_tildes_strike_out() {
        let line = r#"Move "~/a" to "~/b", or ~c~."#;
        assert_eq!(streamed([line.to_owned()].into_iter()), [line]);
        assert!(!streamed(["~~gone~~".to_owned()].into_iter())[0].contains('~'));
    }

    #[test]
    fn no_kind_of_block_piles_up() {
        for (start, unit) in [
            ("", "word "),
            ("", "x"),
            ("```\n", "code\n"),
            ("", "- item\n"),
            ("|a|b|\n|-|-|\n", "|1|2|\n"),
            ("", "> quote\n"),
        ] {
            let mut stream = MarkdownStream::default();
            stream.push(
                &(start.to_owned() + &unit.repeat(4 * MAX_PENDING / unit.len())),
                LAYOUT,
            );
            assert!(stream.pending.len() <= MAX_PENDING, "{unit}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn streaming_looks_like_rendering_at_once(size in 1..60_usize) {
            let answer = include_str!("../../../../tests/fixtures/answer.md");
            let characters: Vec<char> = answer.chars().collect();
            prop_assert_eq!(streamed(characters.chunks(size).map(String::from_iter)), render(answer, LAYOUT, None, Colouring::On));
        }

        #[test]
        fn no_word_is_lost(pieces in prop::collection::vec("(\n|\n\n|- |1\\. |> |```\n|  |\t|# |\\*|é){0,3}", 0..30)) {
            let lines = streamed(pieces.iter().map(|piece| format!("{piece}Q ")));
            prop_assert_eq!(lines.concat().matches('Q').count(), pieces.len());
        }
    }

    #[test]
    fn only_the_start_of_a_very_long_answer_is_coloured() {
        let code = "```rust\nlet x = 1;\n```\n\n";
        let answer = [code, &"Some words.\n\n".repeat(8_000), code].concat();
        let mut lines = streamed([answer].into_iter());
        lines.retain(|line| line.contains("let"));
        assert!(lines[0].contains('\x1b'));
        assert_eq!(lines[1], "let x = 1;");
    }
}
