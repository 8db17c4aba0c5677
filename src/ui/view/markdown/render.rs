//! Whole Markdown blocks as terminal lines.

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
        lines: Vec::new(),
        text: String::new(),
        styles: Vec::new(),
        margins: Vec::new(),
        numbers: Vec::new(),
        links: Vec::new(),
        code: None,
        table: None,
    };
    let parser = Parser::new_ext(markdown, DIALECT);
    // The text that refers to these may be printed already, so they are shown rather than resolved only.
    let mut definitions: Vec<_> = parser
        .reference_definitions()
        .iter()
        .map(|(label, to)| (to.span.start, format!("[{label}]: {}\n", to.dest)))
        .collect();
    definitions.sort();
    crate::text::markdown::events(markdown, parser).for_each(|event| renderer.event(event));
    if !definitions.is_empty() {
        renderer.gap();
        definitions
            .iter()
            .for_each(|(_, definition)| renderer.styled(DIM, definition));
    }
    renderer.flush();
    renderer.lines
}

/// The rule above or below a block of code. The code itself has no margin, so that it can be copied.
pub fn code_boundary(info: &str, room: usize, layout: Layout) -> String {
    let language = foreign::clean(info.split_whitespace().next().unwrap_or_default());
    let label = if language.is_empty() {
        language
    } else {
        format!("── {} ", prefix(&language, 20))
    };
    let rest = room.min(40).saturating_sub(display_width(&label));
    layout.style(DIM, &(label + &"─".repeat(rest)))
}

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
    table: Option<(Vec<Alignment>, Vec<Vec<String>>)>,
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
                self.push(&self.layout.style(DIM, &"─".repeat(self.room().min(40))));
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
                self.emphasise(if level == HeadingLevel::H1 {
                    Effects::BOLD | Effects::UNDERLINE
                } else {
                    Effects::BOLD
                });
            }
            Tag::BlockQuote(_) => {
                self.gap();
                self.margins.push(Margin {
                    first: None,
                    rest: self.layout.style(DIM, "│ "),
                });
            }
            Tag::CodeBlock(kind) => {
                self.gap();
                let info = if let CodeBlockKind::Fenced(info) = &kind {
                    info
                } else {
                    ""
                };
                self.push(&code_boundary(info, self.room(), self.layout));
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
                let number = self
                    .numbers
                    .last_mut()
                    .and_then(Option::as_mut)
                    .map(|next| std::mem::replace(next, *next + 1));
                let marker = number.map_or("• ".into(), |number| format!("{number}. "));
                self.margins.push(Margin {
                    rest: " ".repeat(display_width(&marker)),
                    first: Some(marker),
                });
            }
            Tag::Table(alignments) => {
                self.gap();
                self.table = Some((alignments, Vec::new()));
            }
            Tag::TableHead | Tag::TableRow => self
                .table
                .iter_mut()
                .for_each(|(_, rows)| rows.push(Vec::new())),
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
            TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough | TagEnd::Heading(_) => {
                self.styles.truncate(self.styles.len().saturating_sub(1))
            }
            TagEnd::Item | TagEnd::BlockQuote(_) => {
                self.flush();
                if self
                    .margins
                    .last()
                    .is_some_and(|margin| margin.first.is_some())
                {
                    self.push("");
                }
                self.margins.pop();
            }
            TagEnd::List(_) => self.numbers.truncate(self.numbers.len().saturating_sub(1)),
            TagEnd::Link | TagEnd::Image => {
                let shown = foreign::clean(
                    &self.text[self
                        .text
                        .floor_char_boundary(self.text.len().saturating_sub(4096))..],
                );
                if let Some(url) = self.links.pop().filter(|url| !shown.ends_with(url)) {
                    self.styled(DIM, &format!(" ({url})"));
                }
            }
            TagEnd::TableCell => {
                let cell = std::mem::take(&mut self.text);
                self.table
                    .iter_mut()
                    .filter_map(|(_, rows)| rows.last_mut())
                    .for_each(|row| row.push(cell.clone()));
            }
            TagEnd::Table => self.finish_table(),
            TagEnd::CodeBlock => {
                let Some(mut highlighter) = self.code.take() else {
                    return;
                };
                for line in std::mem::take(&mut self.text).lines() {
                    self.push(&highlighter.line(line, self.layout, self.colouring));
                }
                self.push(&code_boundary("", self.room(), self.layout));
            }
            _ => {}
        }
        if matches!(
            tag,
            TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::HtmlBlock
        ) {
            self.flush();
        }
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
        self.margins
            .iter()
            .map(|margin| display_width(&margin.rest))
            .sum()
    }

    fn room(&self) -> usize {
        self.layout
            .width
            .unwrap_or(80)
            .saturating_sub(self.indent())
            .max(8)
    }

    fn push(&mut self, line: &str) {
        // Margins that would fill the screen are left out.
        let margins = self
            .margins
            .iter_mut()
            .take(12)
            .map(|margin| margin.first.take().unwrap_or_else(|| margin.rest.clone()));
        let margin: String = margins.collect();
        self.lines.push(format!("{margin}{line}").trim_end().into());
    }

    fn flush(&mut self) {
        let text = std::mem::take(&mut self.text);
        if !text.is_empty() {
            self.layout
                .wrap(text.trim_end(), self.indent())
                .iter()
                .for_each(|line| self.push(line));
        }
    }

    /// A blank line between blocks, but not before the first, nor after an item's marker.
    fn gap(&mut self) {
        self.flush();
        let open = self
            .margins
            .iter()
            .take_while(|margin| margin.first.is_none())
            .take(12);
        let blank = open
            .map(|margin| margin.rest.as_str())
            .collect::<String>()
            .trim_end()
            .to_owned();
        if self
            .lines
            .last()
            .is_some_and(|last| !last.is_empty() && *last != blank)
        {
            self.lines.push(blank);
        }
    }

    fn finish_table(&mut self) {
        let Some((alignments, rows)) = self.table.take() else {
            return;
        };
        let mut rows = rows.into_iter();
        let mut table = Table::new();
        table
            .load_style(presets::UTF8_FULL_CONDENSED)
            .set_content_arrangement(ContentArrangement::Dynamic);
        table
            .set_width(self.room().try_into().unwrap_or(u16::MAX))
            .set_header(rows.next().unwrap_or_default())
            .add_rows(rows);
        for (column, alignment) in table.column_iter_mut().zip(alignments) {
            column.set_cell_alignment(match alignment {
                Alignment::Right => CellAlignment::Right,
                Alignment::Center => CellAlignment::Center,
                Alignment::Left | Alignment::None => CellAlignment::Left,
            });
        }
        table.lines().for_each(|line| self.push(&line));
    }
}
