//! Reading a URI against an RFC 6570 template. Crates expand such templates, but none matches a URI to one.

use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};

const OUTSIDE_UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');
const OUTSIDE_RESERVED: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'%')
    .add(b'<')
    .add(b'>')
    .add(b'\\')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

/// One variable, with all the text that stands between it and the one before.
struct TemplateVariable<'a> {
    lead: String,
    name: &'a str,
    /// Whether `/`, `?` and the like stand for themselves in its value.
    keeps_reserved: bool,
}

/// The variable at the end of a URI that is still being typed.
pub struct OpenVariable<'a> {
    pub name: &'a str,
    pub value: &'a str,
    /// The variables before it, with their values.
    pub earlier: Vec<(String, String)>,
    keeps_reserved: bool,
}

impl OpenVariable<'_> {
    /// A value as it stands in the URI at this place.
    pub fn escape(&self, value: &str) -> String {
        utf8_percent_encode(
            value,
            if self.keeps_reserved {
                OUTSIDE_RESERVED
            } else {
                OUTSIDE_UNRESERVED
            },
        )
        .to_string()
    }
}

/// A value as it stands in a URI for a plain `{variable}`.
pub fn escape_variable(value: &str) -> String {
    utf8_percent_encode(value, OUTSIDE_UNRESERVED).to_string()
}

fn variables(template: &str) -> Vec<TemplateVariable<'_>> {
    let mut variables = Vec::new();
    for (literal, expression) in template
        .split('}')
        .filter_map(|piece| piece.split_once('{'))
    {
        let names = expression.trim_start_matches(['+', '#', '.', '/', ';', '?', '&']);
        let operator = &expression[..expression.len() - names.len()];
        let (first, later) = match operator {
            "" | "+" => ("", ","),
            "#" => ("#", ","),
            "?" => ("?", "&"),
            other => (other, other),
        };
        for (index, written) in names.split(',').enumerate() {
            let name = written.split(['*', ':']).next().unwrap_or(written);
            let mut lead = if index == 0 {
                format!("{literal}{first}")
            } else {
                later.into()
            };
            if ["?", "&", ";"].contains(&operator) {
                lead += &format!("{name}=");
            }
            variables.push(TemplateVariable {
                lead,
                name,
                keeps_reserved: ["+", "#"].contains(&operator) || written.ends_with('*'),
            });
        }
    }
    variables
}

/// Whether `uri` may fill the template: its literal parts stand in it, in order. Any expression may be empty.
pub fn matches(template: &str, uri: &str) -> bool {
    let mut literals = template.split(['{', '}']).step_by(2);
    let rest = uri.strip_prefix(literals.next().unwrap_or_default());
    let last = template.rsplit_once('}').map_or("", |(_, last)| last);
    let found = rest.and_then(|rest| {
        literals.try_fold(rest, |rest, literal| Some(rest.split_once(literal)?.1))
    });
    found.is_some() && uri.ends_with(last)
}

pub fn open_variable<'a>(template: &'a str, typed: &'a str) -> Option<OpenVariable<'a>> {
    let mut variables = variables(template).into_iter();
    let mut open = variables.next()?;
    let mut rest = typed.strip_prefix(&open.lead)?;
    let mut earlier = Vec::new();
    for next in variables {
        let Some((value, after)) = rest
            .split_once(&next.lead)
            .filter(|_| !next.lead.is_empty())
        else {
            break;
        };
        earlier.push((open.name.into(), value.into()));
        rest = after;
        open = next;
    }
    Some(OpenVariable {
        name: open.name,
        value: rest,
        earlier,
        keeps_reserved: open.keeps_reserved,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_operator_has_its_own_lead_and_escaping() {
        for (template, typed, name, escaped) in [
            ("n://{topic}", "n://a", "topic", "a%2Fb%20c"),
            ("file:///{+path}", "file:///a", "path", "a/b%20c"),
            (
                "n://{id}{?sort,page}",
                "n://1?sort=x&page=",
                "page",
                "a%2Fb%20c",
            ),
            (
                "n://repo{/owner,name}{#part}",
                "n://repo/o/n#",
                "part",
                "a/b%20c",
            ),
            ("n://{name}{.format}", "n://x.", "format", "a%2Fb%20c"),
        ] {
            let open = open_variable(template, typed).unwrap();
            assert_eq!((open.name, open.escape("a/b c").as_str()), (name, escaped));
            assert!(matches(template, typed));
        }
    }
}
