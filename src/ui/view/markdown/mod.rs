//! Markdown as it streams in. Whatever later text cannot change is rendered once and let go, so the work
//! grows with the length of the answer and not with its square.

mod highlight;
mod render;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

use crate::text::prefix;
use crate::ui::screen::Layout;
use highlight::{Colouring, Highlighter};
use render::{DIALECT, code_boundary, render};

/// A block that grows past this is printed in parts.
const MAX_PENDING: usize = 16_000;
const SLICE: usize = 4_000;

#[derive(Default)]
pub struct MarkdownStream {
    /// The bytes of the answer so far.
    length: usize,
    pending: String,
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

/// The blocks at the top level, by where their first line starts.
#[derive(Default)]
struct Outline {
    first_fence: Option<usize>,
    last_block: usize,
    ends_in_table: bool,
    /// Where the last block is a list: its first number, and its items.
    list: Option<(Option<u64>, Vec<usize>)>,
}

impl MarkdownStream {
    /// Returns the lines that are now finished.
    pub fn push(&mut self, mut text: &str, layout: Layout) -> Vec<String> {
        let mut lines = Vec::new();
        while !text.is_empty() {
            let slice = prefix(text, SLICE);
            self.pending.push_str(slice);
            self.length += slice.len();
            text = &text[slice.len()..];
            while self.settle(layout, &mut lines) {}
        }
        lines
    }

    /// How the unfinished rest looks for now.
    pub fn tail(&self, layout: Layout) -> Vec<String> {
        let lines = match &self.fence {
            Some(fence) if fence.marker.starts_with(self.pending.trim()) => Vec::new(),
            Some(_) => vec![self.pending.replace('\t', "    ")],
            None => render(
                &self.pending,
                layout,
                self.next_number,
                Colouring::after(self.length),
            ),
        };
        (self.needs_gap && !lines.is_empty())
            .then(String::new)
            .into_iter()
            .chain(lines)
            .collect()
    }

    pub fn finish(mut self, layout: Layout) -> Vec<String> {
        let mut lines = if self.pending.is_empty() {
            Vec::new()
        } else {
            self.push("\n", layout)
        };
        lines.extend(self.tail(layout));
        lines.extend(self.fence.map(|_| boundary("", layout)));
        lines
    }

    /// Finishes something, if it can.
    fn settle(&mut self, layout: Layout, lines: &mut Vec<String>) -> bool {
        if self.fence.is_some() {
            return self.settle_code(layout, lines);
        }
        // An unfinished line could still become anything.
        let whole_lines = self.pending.rfind('\n').map_or(0, |end| end + 1);
        let outline = outline(&self.pending[..whole_lines]);
        match outline {
            Outline {
                first_fence: Some(0),
                ..
            } => self.open_fence(layout, lines),
            Outline {
                first_fence: Some(end),
                ..
            }
            | Outline {
                last_block: end @ 1..,
                ..
            } => self.release(end, true, layout, lines),
            Outline {
                list: Some((first, items)),
                ..
            } if items.len() > 1 => {
                let (finished, end) = (items.len() - 1, items[items.len() - 1]);
                let next_number =
                    first.map(|first| self.next_number.unwrap_or(first) + finished as u64);
                self.release(end, self.pending[..end].ends_with("\n\n"), layout, lines);
                self.next_number = next_number;
            }
            _ if self.pending.len() > MAX_PENDING => {
                let heading: String = self.pending.split_inclusive('\n').take(2).collect();
                let is_table = outline.ends_in_table && heading.len() < whole_lines.min(SLICE);
                let last_space = self
                    .pending
                    .rfind(' ')
                    .map_or(self.pending.len(), |space| space + 1);
                self.release(
                    if whole_lines > 0 {
                        whole_lines
                    } else {
                        last_space
                    },
                    false,
                    layout,
                    lines,
                );
                if is_table {
                    self.pending.insert_str(0, &heading);
                }
            }
            _ => return false,
        }
        true
    }

    fn release(&mut self, end: usize, wants_gap: bool, layout: Layout, lines: &mut Vec<String>) {
        let rendered = render(
            &self.pending[..end],
            layout,
            self.next_number.take(),
            Colouring::after(self.length),
        );
        self.pending.drain(..end);
        if !rendered.is_empty() {
            lines.extend(std::mem::replace(&mut self.needs_gap, wants_gap).then(String::new));
            lines.extend(rendered);
        }
    }

    fn open_fence(&mut self, layout: Layout, lines: &mut Vec<String>) {
        let line: String = self
            .pending
            .drain(..self.pending.find('\n').map_or(0, |end| end + 1))
            .collect();
        let opening = line.trim_start();
        let info = opening.trim_start_matches(if opening.starts_with('`') { '`' } else { '~' });
        let marker = opening[..opening.len() - info.len()].into();
        lines.extend(std::mem::take(&mut self.needs_gap).then(String::new));
        lines.push(boundary(info, layout));
        self.fence = Some(Fence {
            marker,
            indent: line.len() - opening.len(),
            highlighter: Highlighter::new(info, layout),
        });
    }

    /// Code is neither wrapped nor indented, so that it can be copied.
    fn settle_code(&mut self, layout: Layout, lines: &mut Vec<String>) -> bool {
        let too_long = (self.pending.len() > MAX_PENDING).then_some(self.pending.len());
        let (Some(fence), Some(end)) = (
            &mut self.fence,
            self.pending.find('\n').map(|end| end + 1).or(too_long),
        ) else {
            return false;
        };
        let line: String = self.pending.drain(..end).collect();
        let spaces = line.len() - line.trim_start_matches(' ').len();
        let after_marker = line.trim().strip_prefix(&fence.marker);
        if spaces < 4
            && after_marker.is_some_and(|rest| rest.chars().all(|c| fence.marker.starts_with(c)))
        {
            self.fence = None;
            self.needs_gap = true;
            lines.push(boundary("", layout));
        } else {
            lines.push(fence.highlighter.line(
                line[spaces.min(fence.indent)..].trim_end(),
                layout,
                Colouring::after(self.length),
            ));
        }
        true
    }
}

fn boundary(info: &str, layout: Layout) -> String {
    code_boundary(info, layout.width.unwrap_or(80).max(8), layout)
}

fn outline(markdown: &str) -> Outline {
    let (mut outline, mut depth) = (Outline::default(), 0);
    for (event, range) in Parser::new_ext(markdown, DIALECT).into_offset_iter() {
        let line_start = || markdown[..range.start].rfind('\n').map_or(0, |end| end + 1);
        match (&event, depth, &mut outline.list) {
            (Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))), 0, _) => {
                return Outline {
                    first_fence: Some(line_start()),
                    ..outline
                };
            }
            (Event::Start(Tag::List(first)), 0, _) => {
                outline = Outline {
                    last_block: line_start(),
                    list: Some((*first, Vec::new())),
                    ..Outline::default()
                }
            }
            (event, 0, _) => {
                let ends_in_table = matches!(event, Event::Start(Tag::Table(_)));
                outline = Outline {
                    last_block: line_start(),
                    ends_in_table,
                    ..Outline::default()
                };
            }
            (Event::Start(Tag::Item), 1, Some((_, items)))
                if items.last() != Some(&line_start()) =>
            {
                items.push(line_start())
            }
            _ => {}
        }
        depth +=
            i32::from(matches!(event, Event::Start(_))) - i32::from(matches!(event, Event::End(_)));
    }
    outline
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
