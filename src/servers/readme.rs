//! Finding the sections of a README that answer a question.

use pulldown_cmark::{Event, Parser, Tag};

use crate::search::{Index, Weighting};
use crate::text::shorten;

const MAX_SECTIONS: usize = 3;
const MAX_SECTION: usize = 6_000;

struct Section<'a> {
    /// With the headings that it stands under, as in `Install > macOS`.
    heading: String,
    body: &'a str,
}

/// The best sections with their headings or, where none matches, the headings to choose from.
pub fn relevant(readme: &str, query: &str) -> Result<String, String> {
    let sections = sections(readme);
    // A section's own heading says most about it.
    let document = |Section { heading, body }: &Section| {
        format!(
            "{heading} {0} {0} {body}",
            heading.rsplit(" > ").next().unwrap_or_default()
        )
    };
    let index = Index::new(sections.iter().map(document).collect(), Weighting::USUAL);
    let ranked: Vec<usize> = index.rank(query).take(MAX_SECTIONS).collect();
    if ranked.is_empty() {
        let headings: Vec<&str> = sections.iter().map(|section| &*section.heading).collect();
        return Err(format!(
            "No section of the README matches. Its headings are: {}",
            shorten(&headings.join("; "), MAX_SECTION)
        ));
    }
    let shown = ranked.iter().map(|index| {
        format!(
            "## {}\n\n{}",
            sections[*index].heading,
            shorten(sections[*index].body, MAX_SECTION)
        )
    });
    Ok(shown.collect::<Vec<_>>().join("\n\n"))
}

fn sections(readme: &str) -> Vec<Section<'_>> {
    let (mut sections, mut trail, mut start) = (Vec::new(), Vec::<(_, &str)>::new(), 0);
    let headings =
        Parser::new(readme)
            .into_offset_iter()
            .filter_map(|(event, range)| match event {
                Event::Start(Tag::Heading { level, .. }) => Some((Some(level), range)),
                _ => None,
            });
    for (level, range) in headings.chain([(None, readme.len()..readme.len())]) {
        let body = readme[start..range.start.max(start)].trim();
        if !body.is_empty() {
            let titles: Vec<&str> = trail.iter().map(|(_, title)| *title).collect();
            sections.push(Section {
                heading: if titles.is_empty() {
                    "Introduction".into()
                } else {
                    titles.join(" > ")
                },
                body,
            });
        }
        trail.retain(|(above, _)| *above < level);
        trail.push((
            level,
            crate::text::first_line(&readme[range.clone()])
                .trim_start_matches('#')
                .trim_end_matches(" #")
                .trim(),
        ));
        start = range.end;
    }
    sections
}

#[cfg(test)]
mod tests {
    const README: &str = "Badges\n\nTool\n====\n\nIt hums.\n\n## Installing\n\n```sh\n# not a heading\nmake\n```\n\n## Licence\n\nMIT";

    #[test]
    fn the_matching_section_comes_with_its_headings() {
        let found = super::relevant(README, "How do I install it?").unwrap();
        assert_eq!(
            found,
            "## Tool > Installing\n\n```sh\n# not a heading\nmake\n```"
        );
        assert!(
            super::relevant(README, "zebra")
                .unwrap_err()
                .ends_with("Introduction; Tool; Tool > Installing; Tool > Licence")
        );
    }
}
