//! What is on offer for the text before the cursor, at the prompt and during a turn alike.

use itertools::Itertools;

use crate::text::foreign::{self, one_line};
use crate::ui::screen::Layout;

/// The most rows of a menu.
const ROWS: usize = 8;
/// A longer usage pushes its own description to the right, and not those of the others.
const WIDEST_FORM: usize = 28;
/// On a narrower screen a command is shown without its usage.
const NARROW: usize = 64;

#[derive(Default)]
pub struct Suggestions {
    /// Where the text starts that a candidate would replace.
    pub start: usize,
    pub candidates: Vec<String>,
    /// How the command that has been typed is used.
    pub usage: Option<String>,
    /// While the name of a command is being typed, those that it may become.
    pub menu: Vec<MenuItem>,
}

pub struct MenuItem {
    pub name: String,
    pub usage: String,
    pub about: String,
}

impl Suggestions {
    /// What Tab makes of the typed `word`: the only candidate, or what all start with if that still holds the word.
    pub fn completed(&self, word: &str) -> String {
        let mut candidates = self.candidates.iter().map(String::as_str);
        let first = candidates.next().unwrap_or(word);
        let shared = candidates.fold(first, |shared, other| {
            let same = shared
                .chars()
                .zip(other.chars())
                .take_while(|(a, b)| a == b);
            &shared[..same.map(|(c, _)| c.len_utf8()).sum()]
        });
        let keeps_word = plain(shared).contains(plain(word).trim_start_matches('@'));
        match self.candidates.len() == 1 || keeps_word {
            true => shared.into(),
            false => word.into(),
        }
    }

    /// The menu, or else the candidates, as rows that fit.
    pub fn rows(&self, layout: Layout) -> Vec<String> {
        let is_narrow = layout.width.is_some_and(|width| width < NARROW);
        let form = |item: &MenuItem| match is_narrow {
            true => one_line(&item.name),
            false => one_line(&format!("{} {}", item.name, item.usage)),
        };
        let forms = self
            .menu
            .iter()
            .take(ROWS)
            .map(|item| form(item).chars().count());
        let column = forms.max().unwrap_or(0).min(WIDEST_FORM);
        let item_row =
            |item: &MenuItem| format!("{:column$}  {}", form(item), one_line(&item.about));
        let mut rows = match self.menu.is_empty() {
            true => self.candidates.clone(),
            false => self.menu.iter().map(item_row).collect_vec(),
        };
        if rows.len() > ROWS {
            let more = rows.split_off(ROWS).len();
            rows.push(format!("and {more} more; type to narrow"));
        }
        rows.iter()
            .map(|row| layout.fit(&format!("  {row}")))
            .collect()
    }
}

/// A word as it is compared with what was typed.
pub fn plain(text: &str) -> String {
    text.replace(['"', '\''], "").to_lowercase()
}

pub fn is_printable(text: &str) -> bool {
    foreign::escape(text) == text && !text.contains(['\n', '\t'])
}
