//! A list that is narrowed by typing. The editor shows it beneath the line, and the arrows move in it.

use crate::text::foreign;
use crate::ui::screen::Layout;

/// The most items on the screen at once.
const ROWS: usize = 10;

/// The state of one choice from a list.
pub struct Picker {
    labels: Vec<String>,
    filter: String,
    /// The indexes of the labels that match the filter.
    matches: Vec<usize>,
    /// An index into `matches`.
    selected: usize,
}

impl Picker {
    pub fn new(labels: &[String]) -> Self {
        Self {
            labels: labels
                .iter()
                .map(|label| foreign::one_line(label))
                .collect(),
            filter: String::new(),
            matches: (0..labels.len()).collect(),
            selected: 0,
        }
    }

    /// Keeps the labels that hold every typed word. One that is typed out in full comes first.
    pub fn narrow(&mut self, typed: &str) {
        let filter = typed.trim().to_lowercase();
        if filter == self.filter {
            return;
        }
        let lower_case = |index: &usize| self.labels[*index].to_lowercase();
        let has_all_words = |index: &usize| {
            filter
                .split_whitespace()
                .all(|word| lower_case(index).contains(word))
        };
        self.matches = (0..self.labels.len()).filter(has_all_words).collect();
        self.matches
            .sort_by_key(|index| lower_case(index) != filter);
        self.filter = filter;
        self.selected = 0;
    }

    pub fn move_by(&mut self, rows: isize) {
        self.selected = self
            .selected
            .saturating_add_signed(rows)
            .min(self.matches.len().saturating_sub(1));
    }

    /// The index of the selected label, unless nothing matches.
    pub fn choice(&self) -> Option<usize> {
        self.matches.get(self.selected).copied()
    }

    /// The rows to show, each with a line break before it.
    pub fn render(&self, layout: Layout) -> String {
        let first = (self.selected + 1).saturating_sub(ROWS);
        let row = |(position, index): (usize, &usize)| {
            let mark = if position == self.selected { '>' } else { ' ' };
            format!("{mark} {}", self.labels[*index])
        };
        let rows = self
            .matches
            .iter()
            .enumerate()
            .skip(first)
            .take(ROWS)
            .map(row);
        let footer = format!(
            "  ({} of {}; type to filter, ↑↓ and Enter)",
            self.matches.len(),
            self.labels.len()
        );
        rows.chain([footer])
            .map(|row| format!("\n{}", layout.fit(&row)))
            .collect()
    }
}
