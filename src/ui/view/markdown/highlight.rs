//! Colouring code, a line at a time.

use std::sync::LazyLock;

use anstyle::{Ansi256Color, Style};
use syntect::easy::HighlightLines;
use syntect::highlighting::Theme;
use syntect::parsing::SyntaxSet;
use two_face::theme::EmbeddedThemeName;

use crate::ui::screen::Layout;

// Loaded by the first code block, so that starting costs nothing.
static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_no_newlines);
static THEME: LazyLock<Theme> = LazyLock::new(|| {
    two_face::theme::extra()
        .get(EmbeddedThemeName::Ansi)
        .clone()
});

/// The grammars take quadratic time on a longer one.
const MAX_LINE: usize = 1_000;

/// Colouring costs many times what all other rendering does. A longer answer has the rest of its code left plain.
const MAX_COLOURED: usize = 100_000;

/// Whether code is coloured at some place in an answer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Colouring {
    On,
    Off,
}

impl Colouring {
    pub fn after(bytes_of_answer: usize) -> Self {
        if bytes_of_answer <= MAX_COLOURED {
            Self::On
        } else {
            Self::Off
        }
    }
}

pub struct Highlighter(Option<HighlightLines<'static>>);

impl Highlighter {
    /// `info` is what follows the opening fence.
    pub fn new(info: &str, layout: Layout) -> Self {
        let language = info
            .trim()
            .split([' ', ','])
            .next()
            .filter(|language| layout.has_colour && !language.is_empty());
        let syntax = language.and_then(|language| SYNTAXES.find_syntax_by_token(language));
        Self(syntax.map(|syntax| HighlightLines::new(syntax, &THEME)))
    }

    pub fn line(&mut self, line: &str, layout: Layout, colouring: Colouring) -> String {
        let line = line.replace('\t', "    ");
        let spans = self
            .0
            .as_mut()
            .filter(|_| colouring == Colouring::On && line.len() <= MAX_LINE)
            .and_then(|lines| lines.highlight_line(&line, &SYNTAXES).ok());
        let Some(spans) = spans else { return line };
        let coloured = spans.into_iter().map(|(style, text)| {
            // This theme marks an entry of the terminal's palette by an alpha of 0, with its number as red.
            let colour = (style.foreground.a == 0)
                .then(|| Ansi256Color(style.foreground.r).into_ansi())
                .flatten();
            layout.style(Style::new().fg_color(colour.map(Into::into)), text)
        });
        coloured.collect()
    }
}
