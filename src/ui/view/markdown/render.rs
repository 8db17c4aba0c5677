//! Whole Markdown blocks as terminal lines.

use std::mem::take;

use anstyle::{Effects, Style};
use comfy_table::{CellAlignment, ContentArrangement, Table, presets};
use pulldown_cmark::{Alignment, CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use textwrap::core::display_width;

use super::highlight::{Colouring, Highlighter};
use crate::text::{foreign, prefix};
use crate::ui::PLAIN;
use crate::ui::screen::{ACCENT, DIM, Layout};

pub const DIALECT: Options = Options::ENABLE_TABLES
    .union(Options::ENABLE_STRIKETHROUGH)
    .union(Options::ENABLE_TASKLISTS);

/// `first_number` continues a numbered list whose earlier items are already printed.
pub fn render(
    markdown: &str,
    layout: Layout,
    first_number: Option<u64>,
    colouring: Colouring,
) -> Vec<String> {
    let mut renderer = Renderer {
        layout,
        colouring,
        first_number,
        ..Renderer::default()
    };
    let parser = Parser::new_ext(markdown, DIALECT);
    // The text that refers to these may be printed already, so they are shown rather than resolved only.
    let mut definitions: Vec<_> = parser
        .reference_definitions()
        .iter()
        .map(|(label, to)| (to.span.start, format!("[{label}]: {}\n", to.dest)))
        .collect();
    definitions.sort();
    for event in crate::text::markdown::events(markdown, parser) {
        renderer.event(event);
    }
    if !definitions.is_empty() {
        renderer.gap();
    }
    for (_, definition) in definitions {
        renderer.styled(DIM, &definition);
    }
    renderer.flush();
    renderer.lines
}

/// The rule above or below a block of code. The code itself has no margin, so that it can be copied.
pub fn code_boundary(info: &str, indent: usize, layout: Layout) -> String {
    let label = match &*foreign::clean(info.split_whitespace().next().unwrap_or_default()) {
        "" => String::new(),
        language => format!("── {} ", prefix(language, 20)),
    };
    let rest = room(indent, layout)
        .min(40)
        .saturating_sub(display_width(&label));
    layout.style(DIM, &(label + &"─".repeat(rest)))
}

fn room(indent: usize, layout: Layout) -> usize {
    layout.width.unwrap_or(80).saturating_sub(indent).max(8)
}

/// Margins beyond this many would fill the screen, and are left out.
const MAX_MARGINS: usize = 12;

#[derive(Default)]
struct Renderer {
    layout: Layout,
    colouring: Colouring,
    first_number: Option<u64>,
    lines: Vec<String>,
    /// The paragraph, cell or code being collected.
    text: String,
    styles: Vec<Style>,
    margins: Vec<Margin>,
    /// For each open list, its next number.
    numbers: Vec<Option<u64>>,
    links: Vec<String>,
    code: Option<Highlighter>,
    /// The alignments and the rows of the table being collected.
    alignments: Vec<Alignment>,
    rows: Vec<Vec<String>>,
}

/// What a list item or a quote puts before its lines.
struct Margin {
    first: Option<String>,
    rest: String,
}

impl Renderer {
    fn event(&mut self, event: Event) {
        match event {
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                self.styled(self.style(), &text)
            }
            Event::Code(code) if self.layout.has_colour => {
                self.styled(ACCENT | self.style().get_effects(), &code)
            }
            Event::Code(code) => self.styled(PLAIN, &format!("`{code}`")),
            Event::SoftBreak | Event::HardBreak => self.text.push('\n'),
            Event::TaskListMarker(is_done) => {
                self.text.push_str(if is_done { "[x] " } else { "[ ] " })
            }
            Event::Rule => {
                self.gap();
                self.boundary("");
            }
            _ => {}
        }
    }

    fn start(&mut self, tag: Tag) {
        match tag {
            Tag::Paragraph | Tag::HtmlBlock => self.gap(),
            Tag::Heading { level, .. } => {
                self.gap();
                if !self.layout.has_colour {
                    self.text = "#".repeat(level as usize) + " ";
                }
                let underline = Effects::new().set(Effects::UNDERLINE, level == HeadingLevel::H1);
                self.emphasise(Effects::BOLD | underline);
            }
            Tag::BlockQuote(_) => {
                self.gap();
                let rest = self.layout.style(DIM, "│ ");
                self.margins.push(Margin { first: None, rest });
            }
            Tag::CodeBlock(kind) => {
                self.gap();
                let info = match &kind {
                    CodeBlockKind::Fenced(info) => info,
                    CodeBlockKind::Indented => "",
                };
                self.boundary(info);
                self.code = Some(Highlighter::new(info, self.layout));
            }
            Tag::List(first) => {
                if self.numbers.is_empty() {
                    self.gap()
                } else {
                    self.flush()
                }
                self.numbers
                    .push(first.map(|first| self.first_number.take().unwrap_or(first)));
            }
            Tag::Item => {
                let mut marker = "• ".to_owned();
                if let Some(Some(number)) = self.numbers.last_mut() {
                    marker = format!("{number}. ");
                    *number += 1;
                }
                self.margins.push(Margin {
                    rest: " ".repeat(display_width(&marker)),
                    first: Some(marker),
                });
            }
            Tag::Table(alignments) => {
                self.gap();
                self.alignments = alignments;
            }
            Tag::TableHead | Tag::TableRow => self.rows.push(Vec::new()),
            Tag::Emphasis => self.emphasise(Effects::ITALIC),
            Tag::Strong => self.emphasise(Effects::BOLD),
            Tag::Strikethrough => self.emphasise(Effects::STRIKETHROUGH),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.links.push(dest_url.into_string())
            }
            _ => {}
        }
    }

    fn end(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::Paragraph | TagEnd::HtmlBlock => self.flush(),
            TagEnd::Heading(_) => {
                self.styles.pop();
                self.flush();
            }
            TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough => _ = self.styles.pop(),
            TagEnd::Item | TagEnd::BlockQuote(_) => {
                self.flush();
                if let Some(Margin { first: Some(_), .. }) = self.margins.last() {
                    self.push("");
                }
                self.margins.pop();
            }
            TagEnd::List(_) => _ = self.numbers.pop(),
            TagEnd::Link | TagEnd::Image => {
                let start = self.text.len().saturating_sub(4096);
                let shown = foreign::clean(&self.text[self.text.floor_char_boundary(start)..]);
                if let Some(url) = self.links.pop().filter(|url| !shown.ends_with(url)) {
                    self.styled(DIM, &format!(" ({url})"));
                }
            }
            TagEnd::TableCell if let Some(row) = self.rows.last_mut() => {
                row.push(take(&mut self.text))
            }
            TagEnd::Table => self.finish_table(),
            TagEnd::CodeBlock if let Some(mut highlighter) = self.code.take() => {
                for line in take(&mut self.text).lines() {
                    self.push(&highlighter.line(line, self.layout, self.colouring));
                }
                self.boundary("");
            }
            _ => {}
        }
    }

    fn boundary(&mut self, info: &str) {
        self.push(&code_boundary(info, self.indent(), self.layout));
    }

    fn style(&self) -> Style {
        self.styles.last().copied().unwrap_or_default()
    }

    fn emphasise(&mut self, effects: Effects) {
        self.styles.push(self.style() | effects);
    }

    /// Word by word, so that a line can be repainted alone. Cleaned again, since `&#27;` has become an escape.
    fn styled(&mut self, style: Style, text: &str) {
        let text = foreign::clean(text);
        if style == PLAIN {
            return self.text.push_str(&text);
        }
        for piece in text.split_inclusive([' ', '\n']) {
            let word = piece.trim_end_matches([' ', '\n']);
            self.text
                .extend([&self.layout.style(style, word), &piece[word.len()..]]);
        }
    }

    fn indent(&self) -> usize {
        let width = |margin: &Margin| display_width(&margin.rest);
        self.margins.iter().map(width).sum()
    }

    fn push(&mut self, line: &str) {
        let mut row = String::new();
        for margin in self.margins.iter_mut().take(MAX_MARGINS) {
            row += margin.first.take().as_ref().unwrap_or(&margin.rest);
        }
        self.lines.push((row + line).trim_end().into());
    }

    fn flush(&mut self) {
        let text = take(&mut self.text);
        if !text.is_empty() {
            for line in self.layout.wrap(text.trim_end(), self.indent()) {
                self.push(&line);
            }
        }
    }

    /// A blank line between blocks, but not before the first, nor after an item's marker.
    fn gap(&mut self) {
        self.flush();
        let margins = self.margins.iter().take(MAX_MARGINS);
        let open = margins.take_while(|margin| margin.first.is_none());
        let blank: String = open.map(|margin| margin.rest.as_str()).collect();
        let is_text = |line: &String| !line.is_empty() && line != blank.trim_end();
        if self.lines.last().is_some_and(is_text) {
            self.lines.push(blank.trim_end().into());
        }
    }

    fn finish_table(&mut self) {
        let mut rows = take(&mut self.rows).into_iter();
        let width = room(self.indent(), self.layout);
        let mut table = Table::new();
        table
            .load_style(presets::UTF8_FULL_CONDENSED)
            .set_content_arrangement(ContentArrangement::Dynamic)
            .set_width(width.try_into().unwrap_or(u16::MAX))
            .set_header(rows.next().unwrap_or_default())
            .add_rows(rows);
        for (column, alignment) in table.column_iter_mut().zip(&self.alignments) {
            column.set_cell_alignment(match alignment {
                Alignment::Right => CellAlignment::Right,
                Alignment::Center => CellAlignment::Center,
                Alignment::Left | Alignment::None => CellAlignment::Left,
            });
        }
        table.lines().for_each(|line| self.push(&line));
    }
}
