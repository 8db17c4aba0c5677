//! Reading a URI against an RFC 6570 template.
//!
//! iri-string only expands templates. So what stands between the variables is found by expanding each to a mark.

use iri_string::spec::UriSpec;
use iri_string::template::simple_context::SimpleContext;
use iri_string::template::{UriTemplateStr, UriTemplateString};
use itertools::Itertools;
use serde_json::{Map, Value};

/// A value that no real URI has, and its form in one.
const MARK: (&str, &str) = ("\0", "%00");

/// Servers put hyphens in the names of variables, which the RFC allows only in this form.
const HYPHEN: (&str, &str) = ("-", "%2D");

/// The variable at the end of a URI that is still being typed.
pub struct OpenVariable<'a> {
    pub name: String,
    pub value: &'a str,
    /// The variables before it, with their values.
    pub earlier: Map<String, Value>,
    template: UriTemplateString,
}

impl OpenVariable<'_> {
    /// A value as it stands in the URI at this place.
    pub fn escape(&self, value: &str) -> String {
        let marked = format!("{0}{value}{0}", MARK.0);
        let pieces = pieces_around(
            &self.template,
            [&*self.name.replace(HYPHEN.0, HYPHEN.1)],
            &marked,
        );
        pieces.into_iter().nth(1).unwrap_or_default()
    }
}

/// A value as it stands in a URI for a plain `{variable}`.
pub fn escape_variable(value: &str) -> String {
    iri_string::percent_encode::PercentEncodedForUri::unreserve(value).to_string()
}

/// The template with `value` for each of `names`, split at each mark.
fn pieces_around<'a>(
    template: &UriTemplateStr,
    names: impl IntoIterator<Item = &'a str>,
    value: &str,
) -> Vec<String> {
    let mut context = SimpleContext::new();
    for name in names {
        context.insert(name, value);
    }
    let expanded = template.expand::<UriSpec, _>(&context);
    let uri = expanded.map(|uri| uri.to_string()).unwrap_or_default();
    let uri = uri.replace(HYPHEN.1, HYPHEN.0);
    uri.split(MARK.1).map(String::from).collect()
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

pub fn open_variable<'a>(template: &str, typed: &'a str) -> Option<OpenVariable<'a>> {
    let template = UriTemplateString::try_from(template.replace(HYPHEN.0, HYPHEN.1)).ok()?;
    let names = || template.variables().map(|name| name.as_str());
    let as_written = names()
        .map(|name| name.replace(HYPHEN.1, HYPHEN.0))
        .collect_vec();
    let mut variables = as_written
        .into_iter()
        .zip(pieces_around(&template, names(), MARK.0));
    let (mut name, lead) = variables.next()?;
    let mut rest = typed.strip_prefix(&lead)?;
    let mut earlier = Map::new();
    for (next, lead) in variables {
        if lead.is_empty() {
            break;
        }
        let Some((value, after)) = rest.split_once(&lead) else {
            break;
        };
        earlier.insert(name, value.into());
        (name, rest) = (next, after);
    }
    Some(OpenVariable {
        name,
        value: rest,
        earlier,
        template,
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
            assert_eq!(
                (&*open.name, open.escape("a/b c").as_str()),
                (name, escaped)
            );
            assert!(matches(template, typed));
        }
    }

    #[test]
    fn a_variable_may_have_a_hyphen_in_its_name() {
        let open = open_variable("my-app://{team-id}/{user-id}", "my-app://a-b/al").unwrap();
        assert_eq!((&*open.name, open.value), ("user-id", "al"));
        assert_eq!(open.earlier["team-id"], "a-b");
        assert_eq!(open.escape("a-b c"), "a-b%20c");
    }
}
