//! The live line that says what is being waited for, and how far the turn has got.

use std::time::Instant;

use itertools::Itertools;
use textwrap::core::display_width;

use crate::host::Gauge;
use crate::text::foreign::one_line;
use crate::ui::screen::{DIM, Layout};
use crate::ui::{Screen, Stream};

const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
/// On a narrower screen the figures have fewer words.
const NARROW: usize = 70;

pub struct StatusLine {
    pub words: String,
    since: Instant,
}

impl StatusLine {
    pub fn new(words: String) -> Self {
        let since = Instant::now();
        Self { words, since }
    }

    /// The words give way to the figures.
    pub fn row(&self, gauge: Gauge, screen: &Screen) -> String {
        let (layout, waited) = (screen.layout(Stream::Err), self.since.elapsed());
        let width = layout.width.unwrap_or(NARROW);
        let spinner = SPINNER[(waited.as_millis() / 100) as usize % SPINNER.len()];
        let time = match waited.as_secs() {
            seconds @ ..60 => format!("{seconds} s"),
            seconds => format!("{}:{:02}", seconds / 60, seconds % 60),
        };
        let fullness = gauge
            .tokens
            .map(|tokens| match (gauge.window, width < NARROW) {
                (Some(window), true) => format!("{}%", tokens * 100 / window),
                (Some(window), false) => format!("{}% of the window", tokens * 100 / window),
                (None, true) => format!("{:.1}k", tokens as f64 / 1e3),
                (None, false) => format!("{:.1}k tokens", tokens as f64 / 1e3),
            });
        let cost = gauge.dollars.map(|dollars| match dollars < 0.1 {
            true => format!("${dollars:.3}"),
            false => format!("${dollars:.2}"),
        });
        let figures = [Some(time), fullness, cost]
            .into_iter()
            .flatten()
            .join(" · ");
        let room = Layout {
            width: Some(width.saturating_sub(display_width(&figures) + " · ".chars().count())),
            ..layout
        };
        let words = room.fit(&format!(
            "{spinner} {}",
            one_line(&screen.secrets.mask_and_clean(&self.words))
        ));
        layout.style(DIM, &layout.fit(&format!("{words} · {figures}")))
    }
}
