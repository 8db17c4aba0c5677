//! The patterns that allow and deny tools in advance.
//!
//! The two read a pattern differently on purpose. Where its meaning is in doubt, allowing takes the
//! narrowest and denying the widest, so that a misunderstanding never lets a call run.

use std::str::FromStr;

use globset::{GlobBuilder, GlobMatcher};

use crate::text::legal_name;

/// One or more patterns, with commas between them.
#[derive(Clone, Debug)]
pub struct Patterns(pub Vec<Pattern>);

/// `GLOB`, `SERVER:GLOB` or `SERVER__GLOB`.
#[derive(Clone, Debug)]
pub struct Pattern {
    pub text: String,
    whole: Glob,
    /// Each way to split it into a server and a tool. A server's name may hold the separator too.
    scoped: Vec<(Glob, Glob)>,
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
    type Err = globset::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut depth = 0_usize;
        // A comma within braces belongs to the glob, as in `{read,list}_*`.
        let separates = |c: char| {
            depth = (depth + usize::from(c == '{')).saturating_sub(usize::from(c == '}'));
            c == ',' && depth == 0
        };
        let parts = text.split(separates).map(str::trim);
        let parts = parts.filter(|part| !part.is_empty());
        parts.map(Pattern::new).collect::<Result<_, _>>().map(Self)
    }
}

impl Pattern {
    fn new(text: &str) -> Result<Self, globset::Error> {
        let splits = text.match_indices(':').chain(text.match_indices("__"));
        let scoped = splits.filter_map(|(at, separator)| {
            let (server, tool) = (&text[..at], &text[at + separator.len()..]);
            Glob::new(server).ok().zip(Glob::new(tool).ok())
        });
        Ok(Self {
            text: text.into(),
            whole: Glob::new(text)?,
            scoped: scoped.collect(),
        })
    }

    pub fn allows(&self, tool: ToolNames) -> bool {
        // A tool that calls itself `other__erase` must not pass for one of the server `other`.
        let poses_as_scoped = !self.scoped.is_empty() && tool.own != tool.offered;
        let by_name =
            self.text == tool.offered || (!poses_as_scoped && self.whole.exact.is_match(tool.own));
        by_name || self.matches_scoped(tool, |glob| &glob.exact)
    }

    pub fn denies(&self, tool: ToolNames) -> bool {
        self.whole.any_case.is_match(tool.own)
            || self.whole.any_case.is_match(tool.offered)
            || self.matches_scoped(tool, |glob| &glob.any_case)
            || tool.server.is_some_and(|server| self.denies_server(server))
    }

    /// Whether it denies all of a server, which includes its resources.
    pub fn denies_server(&self, server: &str) -> bool {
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
        let allows = |text| patterns(text).iter().any(|pattern| pattern.allows(SEND));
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
        assert!(!patterns("good__*")[0].allows(poser));
    }

    #[test]
    fn deny_takes_every_reading() {
        let denies = |text| patterns(text).iter().any(|pattern| pattern.denies(SEND));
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
