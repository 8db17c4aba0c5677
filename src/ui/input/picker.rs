//! A list that is narrowed by typing. The editor shows it beneath the line, and the arrows move in it.

use itertools::Itertools;

use crate::text::foreign::one_line;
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
            labels: labels.iter().map(|label| one_line(label)).collect(),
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
        let labels: Vec<String> = self.labels.iter().map(|one| one.to_lowercase()).collect();
        let has_all_words =
            |label: &String| filter.split_whitespace().all(|word| label.contains(word));
        self.matches = labels.iter().positions(has_all_words).collect();
        self.matches.sort_by_key(|index| labels[*index] != filter);
        self.filter = filter;
        self.selected = 0;
    }

    pub fn move_by(&mut self, rows: isize) {
        let last = self.matches.len().saturating_sub(1);
        self.selected = self.selected.saturating_add_signed(rows).min(last);
    }

    /// The index of the selected label, unless nothing matches.
    pub fn choice(&self) -> Option<usize> {
        self.matches.get(self.selected).copied()
    }

    /// The rows to show, each with a line break before it.
    pub fn render(&self, layout: Layout) -> String {
        let first = (self.selected + 1).saturating_sub(ROWS);
        let mut rows = Vec::new();
        for (position, index) in self.matches.iter().enumerate().skip(first).take(ROWS) {
            let mark = if position == self.selected { '>' } else { ' ' };
            rows.push(format!("{mark} {}", self.labels[*index]));
        }
        let share = format!("{} of {}", self.matches.len(), self.labels.len());
        rows.push(format!("  ({share}; type to filter, ↑↓ and Enter)"));
        let below = |row: &String| format!("\n{}", layout.fit(row));
        rows.iter().map(below).collect()
    }
}
