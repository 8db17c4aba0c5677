//! The progress of work on files, which has no events for the view to show.

use std::time::{Duration, Instant};

use super::screen::DIM;
use super::view::amount;
use super::{Screen, Stream};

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
            let layout = screen.layout(Stream::Err);
            let line = format!(
                "{} {}",
                self.what,
                amount(done as f64, Some(self.total as f64))
            );
            screen.paint(vec![layout.style(DIM, &layout.fit(&line))]);
        }
    }
}
