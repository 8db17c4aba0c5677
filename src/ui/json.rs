//! The events of `ask --json`, one to a line.

use super::{Screen, Stream};
use crate::event::Event;
use crate::foreign;

/// Writes an event to stdout. A status only fills a wait, and is left out.
pub fn write_event(event: &Event, screen: &mut Screen) {
    if matches!(event, Event::Status { .. }) {
        return;
    }
    let mut line = serde_json::to_string(event).expect("events have only string keys");
    // What the model and the tools said is the output that was asked for, and stays exact.
    if matches!(
        event,
        Event::Notice { .. } | Event::Warning { .. } | Event::Error { .. } | Event::Frame { .. }
    ) {
        line = screen.secrets.mask_json(line);
    }
    screen.write(Stream::Out, (foreign::escape(&line) + "\n").as_bytes());
}
