//! The tools that an agent file lists, in the spelling of any host. A list only ever takes tools away.

use globset::{GlobBuilder, GlobMatcher};
use serde_json::Value;

use super::ToolNames;
use crate::json::Lenient;

/// Our names, each with those that Claude Code, Gemini CLI and opencode have for the same tool.
const ALIASES: [(&str, &[&str]); 9] = [
    ("read_file", &["Read", "read_many_files"]),
    ("write_file", &["Write"]),
    ("edit_file", &["Edit", "MultiEdit", "replace"]),
    ("list_files", &["Glob", "LS", "list_directory"]),
    (
        "search_files",
        &["Grep", "grep_search", "search_file_content"],
    ),
    ("run_command", &["Bash", "run_shell_command"]),
    ("load_skill", &["Skill", "activate_skill"]),
    ("read_resource", &["ReadMcpResourceTool"]),
    ("delegate", &["Task", "Agent"]),
];

pub struct AgentTools {
    /// `None` leaves it all of them.
    listed: Option<Vec<ListedTool>>,
    refused: Vec<ListedTool>,
}

struct ListedTool {
    written: String,
    /// Without what follows in brackets. `None` if it cannot be read.
    glob: Option<GlobMatcher>,
}

impl AgentTools {
    /// Each value is a list, a text with commas, or an object whose `false` fields refuse a tool.
    pub fn new(listed: &[Value], refused: &[Value]) -> Self {
        let as_list = |value: &Value| {
            let switched_on = value.entries().filter(|(_, value)| **value == true);
            match value {
                Value::Object(_) if value["*"] == false => {
                    Some(switched_on.map(|(name, _)| ListedTool::new(name)).collect())
                }
                Value::Object(_) => None,
                list => Some(entries(list)),
            }
        };
        let is_off = |(name, value): &(&String, &Value)| **value != true && *name != "*";
        let switched_off = listed.iter().flat_map(Value::entries).filter(is_off);
        let switched_off = switched_off.map(|(name, _)| ListedTool::new(name));
        Self {
            listed: listed
                .iter()
                .filter_map(as_list)
                .reduce(|all, more| all.into_iter().chain(more).collect()),
            refused: switched_off
                .chain(refused.iter().flat_map(entries))
                .collect(),
        }
    }

    pub fn has(&self, tool: ToolNames) -> bool {
        let mut listed = self.listed.iter().flatten();
        (self.listed.is_none() || listed.any(|entry| entry.gives(tool))) && !self.refuses(tool)
    }

    pub fn refuses(&self, tool: ToolNames) -> bool {
        self.refused.iter().any(|entry| entry.is_about(tool))
    }

    /// The entries that mean none of the `tools`.
    pub fn idle<'a>(&self, tools: impl Iterator<Item = ToolNames<'a>> + Clone) -> Vec<&str> {
        let listed = self.listed.iter().flatten();
        let listed = listed.filter(|entry| !tools.clone().any(|tool| entry.gives(tool)));
        let refused = self.refused.iter();
        let refused = refused.filter(|entry| !tools.clone().any(|tool| entry.is_about(tool)));
        listed.chain(refused).map(|entry| &*entry.written).collect()
    }
}

/// Frontmatter that is not YAML is read as text, in which a list still has its brackets or dashes.
fn entries(value: &Value) -> Vec<ListedTool> {
    let text = match value {
        Value::Array(items) => return items.iter().flat_map(entries).collect(),
        Value::Object(fields) => return fields.keys().map(|name| ListedTool::new(name)).collect(),
        other => other.to_plain(),
    };
    if text.eq_ignore_ascii_case("all tools") || text.eq_ignore_ascii_case("all") {
        return vec![ListedTool::new("*")];
    }
    let mut depth = 0_usize;
    let words = text.split(|c: char| {
        depth = (depth + usize::from(c == '(')).saturating_sub(usize::from(c == ')'));
        depth == 0 && (c == ',' || c.is_whitespace())
    });
    let words = words.map(|word| word.trim_matches(['[', ']', '"', '\'', '-']));
    words
        .filter(|word| !word.is_empty())
        .map(ListedTool::new)
        .collect()
}

impl ListedTool {
    fn new(written: &str) -> Self {
        let name = written.split('(').next().unwrap_or_default();
        let glob = GlobBuilder::new(name).case_insensitive(true).build();
        Self {
            written: written.into(),
            glob: glob.ok().map(|glob| glob.compile_matcher()),
        }
    }

    /// `Bash(git:*)` means only some calls, by another host's rules. To give the whole tool would widen it.
    fn gives(&self, tool: ToolNames) -> bool {
        !self.written.contains('(') && self.is_about(tool)
    }

    fn is_about(&self, tool: ToolNames) -> bool {
        let ToolNames {
            server,
            own,
            offered,
        } = tool;
        let mut names = vec![own.to_owned(), offered.into()];
        let aliases = ALIASES.iter().filter(|(ours, _)| *ours == own);
        names.extend(
            aliases
                .flat_map(|(_, theirs)| *theirs)
                .map(|name| name.to_string()),
        );
        if let Some(server) = server {
            names.extend([":", "__", "/"].map(|gap| format!("{server}{gap}{own}")));
            names.extend(["_", "__"].map(|gap| format!("mcp{gap}{server}{gap}{own}")));
            names.push(format!("mcp__{server}"));
        }
        let glob = self.glob.as_ref();
        glob.is_some_and(|glob| names.iter().any(|name| glob.is_match(name)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn kept(listed: &[Value], refused: &[Value]) -> String {
        let tools = AgentTools::new(listed, refused);
        let all = ["read_file", "write_file", "run_command"].into_iter();
        let kept = all.filter(|name| tools.has(ToolNames::of_server("box", name)));
        kept.map(|name| &name[..2]).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn each_hosts_spelling_keeps_the_same_tools() {
        for list in [
            json!("read_file, write_file"),
            json!("Read Write WebFetch"),
            json!(["mcp__box__read_file", "mcp_box_write_file"]),
            json!("[\"box:*_file\"]"),
            json!("- Read - Write - Bash(git add:*, git diff)"),
            json!({"bash": false, "read": true}),
            json!({"*": false, "read": true, "write": true}),
        ] {
            assert_eq!(kept(std::slice::from_ref(&list), &[]), "re wr", "{list}");
        }
        assert_eq!(kept(&[json!("mcp__box")], &[json!("Bash(rm:*)")]), "re wr");
    }

    #[test]
    fn only_a_missing_list_means_all() {
        assert_eq!(kept(&[], &[]), "re wr ru");
        assert_eq!(kept(&[json!([])], &[]), "");
        assert_eq!(kept(&[json!("nothing{")], &[]), "");
    }
}
