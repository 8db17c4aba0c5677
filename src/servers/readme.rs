//! Finding the sections of a README that answer a question.

use anyhow::{Result, bail};
use itertools::Itertools;
use pulldown_cmark::{Event, Parser, Tag};

use crate::text::{Index, Weighting, first_line, prefix, shorten};

const MAX_SECTIONS: usize = 3;
const MAX_SECTION: usize = 6_000;

struct Section<'a> {
    /// With the headings that it stands under, as in `Install > macOS`.
    heading: String,
    body: &'a str,
}

/// The best sections with their headings. Where none matches, the error has the headings to choose from.
pub fn relevant(readme: &str, query: &str) -> Result<String> {
    let sections = sections(readme);
    // A section's own heading says most about it.
    let document = |Section { heading, body }: &Section| {
        let own = heading.rsplit(" > ").next().unwrap_or_default();
        format!("{heading} {own} {own} {body}")
    };
    let index = Index::new(sections.iter().map(document).collect(), Weighting::USUAL);
    let best = index.rank(query).take(MAX_SECTIONS).map(|at| &sections[at]);
    let mut shown = best.map(|Section { heading, body }| format!("## {heading}\n\n{body}"));
    let text = shown.join("\n\n");
    if text.is_empty() {
        let headings = sections.iter().map(|section| &section.heading).join("; ");
        let headings = shorten(&headings, MAX_SECTION);
        bail!("No section of the README matches. Its headings are: {headings}");
    }
    Ok(text)
}

fn sections(readme: &str) -> Vec<Section<'_>> {
    let (mut sections, mut trail, mut start) = (Vec::new(), Vec::<(_, &str)>::new(), 0);
    let events = Parser::new(readme).into_offset_iter();
    let headings = events.filter_map(|(event, range)| match event {
        Event::Start(Tag::Heading { level, .. }) => Some((Some(level), range)),
        _ => None,
    });
    for (level, range) in headings.chain([(None, readme.len()..readme.len())]) {
        let body = readme[start..range.start.max(start)].trim();
        let heading = match trail[..] {
            [] => "Introduction".into(),
            _ => trail.iter().map(|(_, title)| title).join(" > "),
        };
        // A heading with nothing beneath it, such as "Licence: MIT", may be the answer by itself.
        let stands_alone = trail.last().is_some_and(|(own, _)| level <= *own);
        if !body.is_empty() || stands_alone {
            let parts = parts(body);
            for (index, body) in parts.iter().enumerate() {
                let heading = match parts.len() {
                    1 => heading.clone(),
                    all => format!("{heading} (part {} of {all})", index + 1),
                };
                sections.push(Section { heading, body });
            }
        }
        trail.retain(|(above, _)| *above < level);
        start = range.end;
        let title = first_line(&readme[range]).trim_start_matches('#');
        trail.push((level, title.trim_end_matches(" #").trim()));
    }
    sections
}

/// A long section is searched in parts, so that the part which is shown is the one that matches.
fn parts(mut body: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    while body.len() > MAX_SECTION {
        let most = prefix(body, MAX_SECTION);
        let (part, rest) = body.split_at(most.rfind('\n').map_or(most.len(), |at| at + 1));
        parts.push(part.trim_end());
        body = rest;
    }
    parts.push(body);
    parts
}

#[cfg(test)]
mod tests {
    const README: &str = "Badges\n\nTool\n====\n\nIt hums.\n\n## Installing\n\n```sh\n# not a heading\nmake\n```\n\n## Licence\n\nMIT";

    #[test]
    fn a_match_is_shown_wherever_it_stands() {
        let readme = format!(
            "# Options\n\n{}zebra\n\n# Licence: MIT",
            "filler\n".repeat(1_000)
        );
        let found = super::relevant(&readme, "zebra").unwrap();
        assert!(found.starts_with("## Options (part 2 of 2)") && found.ends_with("zebra"));
        assert!(super::relevant(&readme, "licence").unwrap().contains("MIT"));
    }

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
                .to_string()
                .ends_with("Introduction; Tool; Tool > Installing; Tool > Licence")
        );
    }
}
