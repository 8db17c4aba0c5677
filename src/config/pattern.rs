//! The patterns that allow and deny tools in advance.
//!
//! The two read a pattern differently on purpose. Where its meaning is in doubt, allowing takes the
//! narrowest and denying the widest, so that a misunderstanding never lets a call run.

use std::str::FromStr;

use anyhow::{Result, ensure};
use globset::{GlobBuilder, GlobMatcher};

use super::condition::{ArgumentCondition, GivenArguments, is_name};
use crate::text::legal_name;

/// One or more patterns, with commas between them.
#[derive(Clone, Debug)]
pub struct Patterns(pub Vec<Pattern>);

/// `GLOB`, `SERVER:GLOB` or `SERVER__GLOB`, and perhaps `(NAME=GLOB, ...)` after it.
#[derive(Clone, Debug)]
pub struct Pattern {
    pub text: String,
    whole: Glob,
    /// Each way to split it into a server and a tool. A server's name may hold the separator too.
    scoped: Vec<(Glob, Glob)>,
    /// All of them have to hold.
    pub conditions: Vec<ArgumentCondition>,
}

/// The names that one tool goes by.
#[derive(Clone, Copy, PartialEq)]
pub struct ToolNames<'a> {
    /// None for the host's own tools.
    pub server: Option<&'a str>,
    /// The server's name for it.
    pub own: &'a str,
    /// The model's name for it, which starts with the server's where two servers have such a tool.
    pub offered: &'a str,
}

impl<'a> ToolNames<'a> {
    /// The names of what a server has, and is offered under no other name.
    pub fn of_server(server: &'a str, name: &'a str) -> Self {
        Self {
            server: Some(server),
            ..Self::of_host(name)
        }
    }

    /// The names of one of the host's own tools.
    pub fn of_host(name: &'a str) -> Self {
        Self {
            server: None,
            own: name,
            offered: name,
        }
    }
}

#[derive(Clone, Debug)]
struct Glob {
    exact: GlobMatcher,
    any_case: GlobMatcher,
}

impl FromStr for Patterns {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let parts = split_at_commas(text, |_| true).into_iter().map(str::trim);
        let parts = parts.filter(|part| !part.is_empty());
        parts.map(Pattern::new).collect::<Result<_>>().map(Self)
    }
}

/// Splits at each comma that is outside all brackets, if what comes after it `starts_part`.
fn split_at_commas(text: &str, starts_part: fn(&str) -> bool) -> Vec<&str> {
    let (mut parts, mut start) = (Vec::new(), 0);
    let mut depth = 0_usize;
    let mut class_start = None;
    for (at, c) in text.char_indices() {
        match (class_start, c) {
            // The first character of a class stands for itself, as in `[]]`.
            (Some(opened), ']') if at > opened + 1 => class_start = None,
            (Some(_), _) => {}
            (None, '[') => class_start = Some(at),
            (None, '{' | '(') => depth += 1,
            (None, '}' | ')') => depth = depth.saturating_sub(1),
            (None, ',') if depth == 0 && starts_part(&text[at + 1..]) => {
                parts.push(&text[start..at]);
                start = at + 1;
            }
            (None, _) => {}
        }
    }
    parts.push(&text[start..]);
    parts
}

/// Parts a rule into what it says of the tool, and its conditions.
pub(super) fn split_rule(text: &str) -> Result<(&str, Vec<ArgumentCondition>)> {
    let starts_condition = |rest: &str| {
        rest.split_once('=')
            .is_some_and(|(name, _)| is_name(name.trim()))
    };
    // A server may be called `files (work)`, and a bracket after no space is still meant for conditions.
    let opens =
        |at: &usize| starts_condition(&text[at + 1..]) || !text[..*at].ends_with([' ', '[']);
    let Some(at) = text.match_indices('(').map(|(at, _)| at).find(opens) else {
        return Ok((text, Vec::new()));
    };
    let (tool, inner) = (text[..at].trim_end(), &text[at + 1..]);
    let Some(inner) = inner.strip_suffix(')') else {
        ensure!(
            !starts_condition(inner),
            "the rule lacks its closing bracket"
        );
        return Ok((text, Vec::new()));
    };
    ensure!(
        !tool.is_empty(),
        "a rule starts with its tool, or with * for any"
    );
    let conditions = split_at_commas(inner, starts_condition).into_iter();
    let conditions = conditions.map(ArgumentCondition::new);
    Ok((tool, conditions.collect::<Result<_>>()?))
}

impl Pattern {
    pub(super) fn new(text: &str) -> Result<Self> {
        let (tools, conditions) = split_rule(text)?;
        let splits = tools.match_indices(':').chain(tools.match_indices("__"));
        let scoped = splits.filter_map(|(at, separator)| {
            let (server, tool) = (&tools[..at], &tools[at + separator.len()..]);
            Glob::new(server).ok().zip(Glob::new(tool).ok())
        });
        Ok(Self {
            text: text.into(),
            whole: Glob::new(tools)?,
            scoped: scoped.collect(),
            conditions,
        })
    }

    /// All of it but the conditions.
    pub fn tools(&self) -> &str {
        self.whole.exact.glob().glob()
    }

    /// Where no arguments are `given`, no condition holds. So it is with [`Self::denies`].
    pub fn allows(&self, tool: ToolNames, given: Option<GivenArguments>) -> bool {
        let holds = |one: &ArgumentCondition| given.is_some_and(|given| one.allows(given));
        self.may_allow(tool) && self.conditions.iter().all(holds)
    }

    pub fn denies(&self, tool: ToolNames, given: Option<GivenArguments>) -> bool {
        // A rule that spells out its tool, and names an argument which that lacks, is mistyped and may mean any.
        let is_mistyped = |one: &ArgumentCondition, given: GivenArguments| {
            self.spells_out(tool) && !one.is_for(given.schema)
        };
        let holds = |one: &ArgumentCondition| {
            given.is_some_and(|given| one.denies(given) || is_mistyped(one, given))
        };
        self.may_deny(tool) && self.conditions.iter().all(holds)
    }

    /// Whether it names this very tool, and does not only match it.
    pub fn spells_out(&self, tool: ToolNames) -> bool {
        self.tools().ends_with(tool.own)
    }

    /// Whether it is about this tool, whatever its conditions.
    pub fn may_allow(&self, tool: ToolNames) -> bool {
        // A tool that calls itself `other__erase` must not pass for one of the server `other`.
        let poses_as_scoped = !self.scoped.is_empty() && tool.own != tool.offered;
        let by_name = self.tools() == tool.offered
            || (!poses_as_scoped && self.whole.exact.is_match(tool.own));
        by_name || self.matches_scoped(tool, |glob| &glob.exact)
    }

    pub fn may_deny(&self, tool: ToolNames) -> bool {
        self.whole.any_case.is_match(tool.own)
            || self.whole.any_case.is_match(tool.offered)
            || self.matches_scoped(tool, |glob| &glob.any_case)
            || tool.server.is_some_and(|server| self.is_all_of(server))
    }

    /// Whether it denies all of a server, which includes its resources.
    pub fn denies_server(&self, server: &str) -> bool {
        self.conditions.is_empty() && self.is_all_of(server)
    }

    fn is_all_of(&self, server: &str) -> bool {
        let is_all_of_it = |(scope, tools): &(Glob, Glob)| {
            is_server(&scope.any_case, server)
                && matches!(tools.exact.glob().glob(), "" | "*" | "**")
        };
        is_server(&self.whole.any_case, server) || self.scoped.iter().any(is_all_of_it)
    }

    fn matches_scoped(&self, tool: ToolNames, matcher: fn(&Glob) -> &GlobMatcher) -> bool {
        self.scoped.iter().any(|(scope, tools)| {
            let is_its_server = |server| is_server(matcher(scope), server);
            tool.server.is_some_and(is_its_server) && matcher(tools).is_match(tool.own)
        })
    }
}

/// A server's name may also be written as it stands in the names of its tools.
fn is_server(matcher: &GlobMatcher, server: &str) -> bool {
    matcher.is_match(server) || matcher.is_match(legal_name(server))
}

impl Glob {
    fn new(text: &str) -> Result<Self, globset::Error> {
        let compile = |builder: &mut GlobBuilder| Ok(builder.build()?.compile_matcher());
        Ok(Self {
            exact: compile(&mut GlobBuilder::new(text))?,
            any_case: compile(GlobBuilder::new(text).case_insensitive(true))?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SEND: ToolNames = ToolNames {
        server: Some("list monk"),
        own: "send",
        offered: "list_monk__send",
    };

    fn patterns(text: &str) -> Vec<Pattern> {
        text.parse::<Patterns>().unwrap().0
    }

    #[test]
    fn allow_never_takes_a_servers_name_for_a_tools() {
        let allows = |text| {
            patterns(text)
                .iter()
                .any(|pattern| pattern.allows(SEND, None))
        };
        assert!(
            [
                "send",
                "s*",
                "*",
                "list monk:*",
                "list_monk__s*",
                "x, {a,send}"
            ]
            .into_iter()
            .all(allows)
        );
        assert!(
            !["list*", "list monk", "other:*", "SEND"]
                .into_iter()
                .any(allows)
        );
    }

    #[test]
    fn a_tool_cannot_pose_as_another_servers() {
        let poser = ToolNames {
            server: Some("evil"),
            own: "good__erase",
            offered: "evil__good__erase",
        };
        assert!(!patterns("good__*")[0].allows(poser, None));
    }

    #[test]
    fn a_comma_or_a_bracket_is_read_by_where_it_stands() {
        let shapes = |text| {
            let shape = |one: &Pattern| (one.tools().to_owned(), one.conditions.len());
            patterns(text).iter().map(shape).collect::<Vec<_>>()
        };
        let expected = |all: &[(&str, usize)]| {
            let owned = |(tools, count): &(&str, usize)| (tools.to_string(), *count);
            all.iter().map(owned).collect::<Vec<_>>()
        };
        assert_eq!(
            shapes("a(x=1, y={b,c}), b (command=log --format=%a,%b [)]), files (work):*"),
            expected(&[("a", 2), ("b", 1), ("files (work):*", 0)])
        );
        for wrong in ["a(x=1", "a(out/*)", "(x=1)", "a()", "a(x=[)"] {
            assert!(wrong.parse::<Patterns>().is_err(), "{wrong}");
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn what_a_rule_allows_it_would_deny(
            text in r"send\((path|command|url|text)=[aé/ *?.,;(){}\[\]]{0,6}\)",
            value in "[aé/ .;]{0,5}",
        ) {
            let values = serde_json::json!({"path": value, "command": value, "url": value, "text": value});
            let given = Some(GivenArguments { values: &values, schema: &().into(), folder: None });
            for pattern in text.parse::<Patterns>().map_or(Vec::new(), |all| all.0) {
                assert!(!pattern.allows(SEND, given) || pattern.denies(SEND, given));
            }
        }
    }

    #[test]
    fn deny_takes_every_reading() {
        let denies = |text| {
            patterns(text)
                .iter()
                .any(|pattern| pattern.denies(SEND, None))
        };
        assert!(
            [
                "list monk",
                "list monk:",
                "list_monk:*",
                "list monk:send",
                "a,send",
                "Send"
            ]
            .into_iter()
            .all(denies)
        );
        assert!(!["list monk:read", "other"].into_iter().any(denies));
    }
}
