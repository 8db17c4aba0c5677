//! The trace as one page, with no script and nothing to fetch.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::diagram::Diagram;
use super::{TracedStep, TracedTurn};
use crate::conversation::Trace;
use crate::text::foreign::{self, escape_html};

const HEAD: &str = r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
"#;

pub fn write(trace: &Trace, mut out: impl FnMut(&str)) {
    let title = format!("Conversation {}", escape_html(trace.id));
    let style = include_str!("page.css");
    out(&format!("{HEAD}<title>{title}</title>\n"));
    out(&format!("<style>\n{style}</style>\n<h1>{title}</h1>\n"));
    for (number, turn) in trace.shown_turns() {
        let (outcome, text) = turn.outcome();
        let (question, answer) = (escape_html(turn.question), markdown(text));
        let anchor = |step: usize| format!("turn{number}-step{}", step + 1);
        let diagram = Diagram::new(turn).svg(anchor);
        out(&format!("<section>\n<h2>Turn {number}</h2>\n"));
        out(&format!("<p>{}</p>\n", turn.facts()));
        out(&format!("<h3>Question</h3>\n<pre>{question}</pre>\n"));
        out(&format!("<h3>{outcome}</h3>\n"));
        out(&format!("<div class=\"answer\">{answer}</div>\n"));
        out(&format!("<figure>{diagram}</figure>\n"));
        for (index, step) in turn.steps.iter().enumerate() {
            let bars = bar("time", TracedStep::milliseconds, step, turn)
                + &bar("tokens", TracedStep::tokens, step, turn);
            let heading = escape_html(&step.heading());
            out(&format!("<details>\n<summary>{heading}{bars}</summary>\n"));
            // A browser opens the details to show a link's target inside them.
            out(&format!("<div id=\"{}\">\n", anchor(index)));
            for body in trace.bodies(step) {
                let text = escape_html(&body.text);
                out(&format!("<h4>{}</h4>\n<pre>{text}</pre>\n", body.title));
            }
            out("</div>\n</details>\n");
        }
        out("</section>\n");
    }
    out("</html>\n");
}

/// A step's amount of something, beside the largest in its turn.
fn bar<'a>(
    what: &str,
    amount: fn(&TracedStep<'a>) -> u64,
    step: &TracedStep<'a>,
    turn: &TracedTurn<'a>,
) -> String {
    let largest = turn.steps.iter().map(amount).max().unwrap_or(0).max(1);
    let percent = u128::from(amount(step)) * 100 / u128::from(largest);
    format!(r#"<span class="bar {what}" title="{what}"><i style="width:{percent}%"></i></span>"#)
}

/// The model's Markdown as HTML. Its own HTML is shown as text, and its links and images as their addresses.
fn markdown(text: &str) -> String {
    let text = foreign::escape(text);
    let mut addresses = Vec::new();
    let parser = Parser::new_ext(
        &text,
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH,
    );
    let harmless = crate::text::markdown::events(&text, parser).map(|event| match event {
        Event::Html(code) | Event::InlineHtml(code) => Event::Text(code),
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
            addresses.push(dest_url);
            Event::Text("".into())
        }
        Event::End(TagEnd::Link | TagEnd::Image) => {
            Event::Text(format!(" ({})", addresses.pop().as_deref().unwrap_or_default()).into())
        }
        other => other,
    });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, harmless);
    html
}
