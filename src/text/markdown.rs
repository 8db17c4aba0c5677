//! Reading the Markdown that models write.

use pulldown_cmark::{Event, Parser, Tag, TagEnd};

/// The parser's events, with a single tilde as text. Models write it for "about" and for the home folder.
pub fn events<'t>(text: &'t str, parser: Parser<'t>) -> impl Iterator<Item = Event<'t>> {
    parser.into_offset_iter().map(|(event, span)| match event {
        Event::Start(Tag::Strikethrough) | Event::End(TagEnd::Strikethrough)
            if !text[span.start..].starts_with("~~") =>
        {
            Event::Text("~".into())
        }
        event => event,
    })
}
