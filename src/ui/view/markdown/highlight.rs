//! Colouring code, a line at a time.

use std::sync::LazyLock;

use anstyle::{Ansi256Color, Style};
use syntect::easy::HighlightLines;
use syntect::highlighting::{Color, Style as Span, Theme};
use syntect::parsing::SyntaxSet;
use two_face::theme::EmbeddedThemeName;

use crate::ui::screen::Layout;

// Loaded by the first code block, so that starting costs nothing.
static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_no_newlines);
static THEME: LazyLock<Theme> =
    LazyLock::new(|| two_face::theme::extra()[EmbeddedThemeName::Ansi].clone());

/// The grammars take quadratic time on a longer one.
const MAX_LINE: usize = 1_000;

/// Whether code is coloured at some place in an answer.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Colouring {
    #[default]
    On,
    Off,
}

pub struct Highlighter(Option<HighlightLines<'static>>);

impl Highlighter {
    /// `info` is what follows the opening fence.
    pub fn new(info: &str, layout: Layout) -> Self {
        let language = info.trim().split([' ', ',']).next().unwrap_or_default();
        if !layout.has_colour || language.is_empty() {
            return Self(None);
        }
        let syntax = SYNTAXES.find_syntax_by_token(language);
        Self(syntax.map(|syntax| HighlightLines::new(syntax, &THEME)))
    }

    pub fn line(&mut self, line: &str, layout: Layout, colouring: Colouring) -> String {
        let line = line.replace('\t', "    ");
        if let Some(lines) = &mut self.0
            && colouring == Colouring::On
            && line.len() <= MAX_LINE
            && let Ok(spans) = lines.highlight_line(&line, &SYNTAXES)
        {
            let paint =
                |(style, text): (Span, _)| layout.style(from_palette(style.foreground), text);
            return spans.into_iter().map(paint).collect();
        }
        line
    }
}

/// This theme marks an entry of the terminal's palette by an alpha of 0, with its number as red.
fn from_palette(colour: Color) -> Style {
    match Ansi256Color(colour.r).into_ansi() {
        Some(entry) if colour.a == 0 => entry.on_default(),
        _ => Style::new(),
    }
}
