//! How a helper's events look: as one live row, or as a line for each call where nothing can be repainted.

use super::View;
use crate::config::Detail;
use crate::protocol::{Event, HelperName};
use crate::text::count;
use crate::text::foreign::one_line;
use crate::ui::screen::DIM;
use crate::ui::{PLAIN, Screen, Stream, WARNING};

/// How far one helper has got.
pub struct HelperRow {
    pub call_id: String,
    label: String,
    calls: usize,
    doing: String,
}

impl HelperRow {
    pub fn text(&self) -> String {
        let (label, calls) = (&self.label, count(self.calls, "call"));
        one_line(&format!("{label} · {calls} · {}", self.doing))
    }
}

impl View {
    pub fn show_helpers(&mut self, event: Event, helper: &HelperName, screen: &mut Screen) {
        let marked = |text: &str| format!("{}: {text}", helper.label);
        let has_lines = self.detail >= Detail::WholeResults || !screen.is_rich(Stream::Err);
        match event {
            Event::Warning { text, .. } => self.line(WARNING, "! ", &marked(&text), screen),
            Event::ForUser { text, .. } => self.line(PLAIN, "For you: ", &marked(&text), screen),
            _ if self.detail == Detail::Quiet => {}
            Event::Status { text, .. } => self.row_of(helper).doing = text,
            Event::Notice { text, .. } if has_lines => self.line(DIM, "  ", &marked(&text), screen),
            Event::ToolCall {
                name, arguments, ..
            }
            | Event::ScriptCall {
                name, arguments, ..
            } => {
                self.row_of(helper).calls += 1;
                if has_lines {
                    self.call(
                        &format!("  ↳ {}", marked("")),
                        &name,
                        &arguments,
                        "",
                        screen,
                    );
                }
            }
            Event::ToolResult { text, is_error, .. } if self.detail >= Detail::WholeResults => {
                self.result("  ", &marked(""), &text, is_error, screen);
            }
            _ => {}
        }
    }

    fn row_of(&mut self, helper: &HelperName) -> &mut HelperRow {
        let known = self
            .helpers
            .iter()
            .position(|row| row.call_id == helper.call_id);
        let position = known.unwrap_or(self.helpers.len());
        if known.is_none() {
            self.helpers.push(HelperRow {
                call_id: helper.call_id.clone(),
                label: helper.label.clone(),
                calls: 0,
                doing: String::new(),
            });
        }
        &mut self.helpers[position]
    }
}
