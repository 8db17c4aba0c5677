//! How calls and their results look: one row each, or whole where the user has asked for detail.

use anstyle::Style;
use serde_json::Value;

use super::gist::Gist;
use super::{View, arguments};
use crate::config::Detail;
use crate::text::foreign::one_line;
use crate::ui::screen::{ACCENT, DIM};
use crate::ui::{ERROR, Screen, Stream};

impl View {
    /// `lead` stands before the tool's `name`, and `remark` at the end.
    pub(super) fn call(
        &mut self,
        lead: &str,
        name: &str,
        arguments: &Value,
        remark: &str,
        screen: &mut Screen,
    ) {
        self.end_flow(screen);
        let layout = screen.layout(Stream::Err);
        let heading = layout.fit(&format!("{lead}{}", one_line(name)));
        if self.detail >= Detail::WholeResults {
            let heading = layout.style(ACCENT, &(heading + remark));
            let lines = arguments::masked_lines(arguments, &screen.secrets, layout);
            return screen.queue(Stream::Err, [heading].into_iter().chain(lines));
        }
        let gist = Gist::after(&format!("{heading} {remark}"), layout, &screen.secrets);
        let rest = format!(" {}", gist.of_arguments(arguments))
            .trim_end()
            .to_owned();
        let row = layout.style(ACCENT, &heading) + &rest + &layout.style(DIM, remark);
        screen.queue(Stream::Err, [row]);
    }

    /// `indent` stands before the mark of a result or an error, and `label` after it.
    pub(super) fn result(
        &mut self,
        indent: &str,
        label: &str,
        text: &str,
        is_error: bool,
        screen: &mut Screen,
    ) {
        let (style, mark): (Style, _) = if is_error {
            (ERROR, '✗')
        } else {
            (DIM, '←')
        };
        let lead = format!("{indent}{mark} ");
        if self.detail >= Detail::WholeResults {
            return self.line(style, &lead, &format!("{label}{}", text.trim_end()), screen);
        }
        self.end_flow(screen);
        let (layout, lead) = (screen.layout(Stream::Err), lead + label);
        let gist = Gist::after(&lead, layout, &screen.secrets);
        let gist = if is_error {
            gist.of_error(text)
        } else {
            gist.of_result(text)
        };
        screen.queue(Stream::Err, [layout.style(style, &(lead + &gist))]);
    }
}
