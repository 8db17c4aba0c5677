//! From a tool's name as a model wrote it to the name of the tool that it means.

use std::sync::LazyLock;

use regex::Regex;

use crate::protocol::ToolSpec;
use crate::text::pattern;

/// The namespaces in which models were shown tools during their training.
const PREFIXES: [&str; 6] = [
    "functions.",
    "functions:",
    "function.",
    "tools.",
    "default_api.",
    "default_api:",
];

/// A name between a template's tokens. Whatever else follows a name may be an argument, and has to stay.
static AMONG_TOKENS: LazyLock<Regex> = LazyLock::new(|| {
    let token = r"<[|｜][^<>]*>|</?(?:tool_call|function)>|\[(?:TOOL_CALLS|ARGS)\]";
    let filler = "commentary|analysis|json|code";
    pattern(&format!(
        r#"^(?:{token}|[ \n"'`])*([a-zA-Z0-9_.:-]+)(?:\(\))?(?:(?:{token})(?:{filler}| )*|[ \n"'`])*$"#
    ))
});

/// The offered tool that `written` can only mean, if there is one.
pub fn offered<'t>(written: &str, tools: &'t [ToolSpec]) -> Option<&'t str> {
    meant_name(written, tools.iter().map(|tool| tool.name.as_str()))
}

/// The one of `names` that `written` can only mean: without its tokens, in another case, or with `_` for `-`.
pub fn meant_name<'n>(
    written: &str,
    names: impl Iterator<Item = &'n str> + Clone,
) -> Option<&'n str> {
    let bare = bare_name(written);
    let exact = |wanted: &str| names.clone().find(|name| *name == wanted);
    if let Some(exact) = exact(written).or_else(|| exact(bare)) {
        return Some(exact);
    }
    let plain = |name: &str| name.to_lowercase().replace('-', "_");
    let wanted = plain(bare);
    let mut alike = names.filter(|name| name.len() == wanted.len() && plain(name) == wanted);
    let first = alike.next()?;
    alike.all(|other| other == first).then_some(first)
}

/// The name without the template's tokens, its namespace, or the number that Kimi puts after it.
pub fn bare_name(written: &str) -> &str {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    if written.chars().all(is_plain) {
        return written;
    }
    let Some(name) = AMONG_TOKENS
        .captures(written)
        .and_then(|found| found.get(1))
    else {
        return written;
    };
    let name = name.as_str();
    let Some(name) = PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix)) else {
        // Llama 3.1 calls its built-in tools so.
        return name.strip_suffix(".call").unwrap_or(name);
    };
    match name.rsplit_once(':') {
        Some((name, number)) if number.parse::<u32>().is_ok() => name,
        _ => name,
    }
}
