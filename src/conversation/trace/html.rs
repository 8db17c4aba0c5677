//! The trace as one page, with no script and nothing to fetch.

use super::Trace;
use super::diagram::Diagram;
use crate::foreign::escape_html;

const HEAD: &str = r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
"#;

pub fn write(trace: &Trace, mut out: impl FnMut(&str)) {
    let title = format!("Conversation {}", escape_html(trace.id));
    out(&format!(
        "{HEAD}<title>{title}</title>\n<style>\n{}</style>\n<h1>{title}</h1>\n",
        include_str!("page.css")
    ));
    for (index, turn) in trace.turns.iter().enumerate() {
        let (outcome, text) = turn.outcome();
        out(&format!(
            "<section>\n<h2>Turn {}</h2>\n<p>{}</p>\n",
            index + 1,
            turn.facts()
        ));
        out(&format!(
            "<h3>Question</h3>\n<pre>{}</pre>\n<h3>{outcome}</h3>\n<pre>{}</pre>\n",
            escape_html(turn.question),
            escape_html(text)
        ));
        out(&format!("<figure>{}</figure>\n", Diagram::new(turn).svg()));
        for step in &turn.steps {
            out(&format!(
                "<details>\n<summary>{}</summary>\n",
                escape_html(&step.heading())
            ));
            for body in trace.bodies(step) {
                out(&format!(
                    "<h4>{}</h4>\n<pre>{}</pre>\n",
                    body.title,
                    escape_html(&body.text)
                ));
            }
            out("</details>\n");
        }
        out("</section>\n");
    }
    out("</html>\n");
}
