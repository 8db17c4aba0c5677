//! Printing lists, and the progress of making a long one.

use std::time::{Duration, Instant};

use itertools::Itertools;
use serde_json::Value;

use super::amount;
use crate::config::Form;
use crate::host::{Chat, List, Row};
use crate::text::foreign::one_line;
use crate::text::shorten;
use crate::ui::hints::worded;
use crate::ui::screen::{BOLD, DIM};
use crate::ui::{PLAIN, Screen, Stream};

/// Prints a list as it stands now.
pub fn show(screen: &mut Screen, chat: &Chat, list: List) {
    let what = match list {
        List::Servers | List::Server(_) => "servers",
        List::Tools => "tools",
        List::Resources => "resources",
        List::Prompts => "prompts",
        List::Skills => "skills",
        List::Agents => "agents",
    };
    let form = chat.config().options.output.form;
    print(screen, chat.list(list, worded), what, form);
}

/// Prints rows. `what` they are is said if there are none.
pub fn print(screen: &mut Screen, rows: Vec<Row>, what: &str, form: Form) {
    if form == Form::Json {
        let array: Value = rows.into_iter().map(|row| row.json).collect();
        return screen.json_text(&screen.secrets.mask_json(format!("{array:#}")));
    }
    if rows.is_empty() {
        return screen.hint(&format!("There are no {what}."));
    }
    let layout = screen.layout(Stream::Out);
    // Word by word, so that no style runs on past the end of a row.
    let styled = |style, text: &str| {
        one_line(text)
            .split(' ')
            .map(|word| layout.style(style, word))
            .join(" ")
    };
    let mut lines = Vec::new();
    for row in rows {
        let heading = format!("{} {}", styled(BOLD, &row.name), styled(DIM, &row.facts));
        lines.push(layout.wrap(&heading, 4).join("\n    "));
        if !row.description.trim().is_empty() {
            let description = one_line(&row.description);
            lines.extend(screen.format(Stream::Out, PLAIN, "  ", &shorten(&description, 400)));
        }
    }
    screen.show_lines(Stream::Out, lines);
}

/// Work that ends sooner is not worth a line.
const NOTICEABLE: Duration = Duration::from_millis(300);

/// Work that has a known number of steps.
pub struct Progress {
    what: &'static str,
    total: usize,
    began: Instant,
}

impl Progress {
    pub fn begin(what: &'static str, total: usize) -> Self {
        Self {
            what,
            total,
            began: Instant::now(),
        }
    }

    /// Paints a live line at a terminal. Whatever is written next takes its place.
    pub fn show(&self, done: usize, screen: &mut Screen) {
        if screen.is_rich(Stream::Err) && self.began.elapsed() > NOTICEABLE {
            let bar = amount(done as f64, Some(self.total as f64));
            let line = format!("{} {bar}", self.what);
            screen.paint(vec![screen.layout(Stream::Err).dim_row(&line)]);
        }
    }
}
