//! The rows at the foot of the terminal that are repainted, with the cursor beneath them.

use textwrap::core::display_width;

use super::screen::size;

/// They are shared with the thread that takes them away before the process is stopped.
#[derive(Default)]
pub struct LiveRows {
    shown: Vec<String>,
    /// Whether a shell has had the terminal, and has not been noticed yet.
    pub was_suspended: bool,
}

impl LiveRows {
    /// The bytes that put `finished` lines, and then `live` ones, in place of the present rows.
    pub fn frame(&mut self, finished: &str, mut live: Vec<String>) -> String {
        if finished.is_empty() && live == self.shown {
            return String::new();
        }
        // Counted at today's width: after a resize the terminal has wrapped the old lines anew.
        let (width, height) = size();
        let mut used = 0;
        if let Some(last_hidden) = live.iter().rposition(|line| {
            used += rows_of(line, width);
            used >= height
        }) {
            live.drain(..=last_hidden);
        }
        let stays = |(new, old): &(&String, &String)| finished.is_empty() && new == old;
        let unchanged = live.iter().zip(&self.shown).take_while(stays).count();
        let stale = self.shown[unchanged..]
            .iter()
            .map(|line| rows_of(line, width));
        let mut frame = erasure(stale.sum()) + finished;
        frame.extend(live[unchanged..].iter().flat_map(|line| [line, "\n"]));
        self.shown = live;
        frame
    }
}

fn rows_of(line: &str, width: usize) -> usize {
    display_width(line).div_ceil(width).max(1)
}

/// The bytes that erase so many rows above the cursor.
pub fn erasure(rows: usize) -> String {
    match rows {
        0 => String::new(),
        // Erasing from the second row: from the top left corner, tmux would copy the screen to scrollback.
        _ => format!("\r\x1b[{rows}A\x1b[2K\x1b[B\x1b[J\x1b[A"),
    }
}
