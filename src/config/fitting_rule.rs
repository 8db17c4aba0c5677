//! The rule that an approval offers, for the calls that are like the one in question.

use super::condition::{ArgumentKind, escaped, origin_of};
use super::{GivenArguments, Pattern, ToolNames};
use crate::json::Lenient;
use crate::text::command;

/// A longer rule would not be read before it is accepted.
const MAX_LENGTH: usize = 160;
/// Whatever follows one of these, it only looks, builds or tests. `git clean -n` says nothing for `git clean -f`.
const ROUTINE: [&str; 16] = [
    "git status",
    "git diff",
    "git log",
    "git show",
    "git blame",
    "cargo build",
    "cargo check",
    "cargo clippy",
    "cargo test",
    "go build",
    "go test",
    "go vet",
    "npm test",
    "pnpm test",
    "yarn test",
    "pytest",
];

impl Pattern {
    /// It names each command, path and address among the arguments. None if there is none.
    pub fn fitting(tool: ToolNames, given: GivenArguments) -> Option<Self> {
        let mut conditions = Vec::new();
        for (name, value) in given.values.entries() {
            let glob = match ArgumentKind::of(name) {
                ArgumentKind::Command => like_command(value.as_str()?),
                ArgumentKind::Path => like_path(value.as_str()?),
                ArgumentKind::Address => format!("{}/*", escaped(origin_of(value.as_str()?))),
                ArgumentKind::Other => continue,
            };
            conditions.push(format!("{name}={glob}"));
        }
        let (server, name) = (escaped(tool.server?), escaped(tool.own));
        let text = format!("{server}:{name}({})", conditions.join(", "));
        if conditions.is_empty() || text.len() > MAX_LENGTH || text.contains('\n') {
            return None;
        }
        let pattern = Self::new(&text).ok()?;
        pattern.allows(tool, Some(given)).then_some(pattern)
    }
}

fn like_command(line: &str) -> String {
    let starts = |lead: &&&str| line == **lead || line.starts_with(&format!("{lead} "));
    match ROUTINE.iter().find(starts) {
        Some(lead) if command::is_single(line) => format!("{lead} *"),
        _ => escaped(line),
    }
}

fn like_path(path: &str) -> String {
    match path.rsplit_once('/') {
        Some((folder, _)) if !matches!(folder, "" | "." | "~") => format!("{}/*", escaped(folder)),
        _ => escaped(path),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn offered(values: Value) -> Option<String> {
        let given = GivenArguments {
            values: &values,
            schema: &Value::Null,
            folder: None,
        };
        Some(Pattern::fitting(ToolNames::of_server("s", "t"), given)?.text)
    }

    #[test]
    fn a_rule_is_wide_only_where_the_words_say_what_it_covers() {
        let cases = [
            (
                json!({"command": "cargo test parser"}),
                "command=cargo test *",
            ),
            (json!({"command": "git clean -n"}), "command=git clean -n"),
            (
                json!({"command": "git -c a=b log"}),
                "command=git -c a=b log",
            ),
            (json!({"command": "rm build *.o"}), "command=rm build [*].o"),
            (
                json!({"command": "make all && ./a"}),
                "command=make all && ./a",
            ),
            (json!({"path": "src/a.rs", "content": "x"}), "path=src/*"),
            (
                json!({"source": "a,b", "destination": "x/a"}),
                "source=a[,]b, destination=x/*",
            ),
        ];
        for (values, conditions) in cases {
            assert_eq!(offered(values), Some(format!("s:t({conditions})")));
        }
        assert_eq!(offered(json!({"text": "tea"})), None);
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn the_rule_for_a_whole_command_covers_no_other(line in r"x[a*?\[\]{}(),=\\ !-]{0,8}y", at in 1..9_usize) {
            let pattern = Pattern::new(&offered(json!({"command": line})).unwrap()).unwrap();
            let mut other = line.clone();
            other.insert(at.min(line.len()), 'b');
            let values = json!({"command": other});
            let given = GivenArguments { values: &values, schema: &Value::Null, folder: None };
            assert!(!pattern.allows(ToolNames::of_server("s", "t"), Some(given)));
        }
    }
}
