//! From a tool's name as a model wrote it to the name of the tool that it means.

use crate::llm::wire::ToolSpec;

/// The namespaces in which models were shown tools during their training.
const PREFIXES: [&str; 6] = [
    "functions.",
    "functions:",
    "function.",
    "tools.",
    "default_api.",
    "default_api:",
];

/// The offered tool that `written` can only mean, if there is one.
pub fn offered<'t>(written: &str, tools: &'t [ToolSpec]) -> Option<&'t str> {
    let names = || tools.iter().map(|tool| tool.name.as_str());
    let bare = bare(written);
    if let Some(exact) = names().find(|name| *name == bare) {
        return Some(exact);
    }
    let plain = |name: &str| name.to_lowercase().replace(['-', '_'], "");
    let mut alike = names().filter(|name| plain(name) == plain(bare));
    alike.next().filter(|_| alike.next().is_none())
}

/// As [`offered`], but any other name is kept, since a tool can be called without being on offer.
pub fn resolve(written: &str, tools: &[ToolSpec]) -> String {
    offered(written, tools)
        .unwrap_or_else(|| bare(written))
        .into()
}

/// The name without the template's tokens, its namespace, or the number that Kimi puts after it.
fn bare(written: &str) -> &str {
    let mut name = written.trim().trim_start_matches("[TOOL_CALLS]");
    while let Some((_, after_token)) = name
        .strip_prefix('<')
        .and_then(|token| token.split_once('>'))
    {
        name = after_token.trim_start();
    }
    name = name
        .split(['<', '[', '(', '\n'])
        .next()
        .unwrap_or(name)
        .trim_matches([' ', '"', '\'', '`']);
    name = PREFIXES
        .iter()
        .find_map(|prefix| name.strip_prefix(prefix))
        .unwrap_or(name);
    // Llama 3.1 calls its built-in tools so.
    name = name.strip_suffix(".call").unwrap_or(name);
    match name.rsplit_once(':') {
        Some((name, number)) if number.parse::<u32>().is_ok() => name,
        _ => name,
    }
}
