//! The shape of the code: imports go one way, and each type's name has one meaning.

use std::collections::BTreeMap;
use std::path::Path;

use regex::Regex;

/// Each may import only from those in later rows.
const LAYERS: [&[&str]; 10] = [
    &["app"],
    &["workbench", "servers"],
    &["ui"],
    &["host"],
    &["session"],
    &["tools"],
    &["llm", "mcp", "conversation"],
    &["config", "documents"],
    &["platform"],
    &["protocol", "json", "net", "text"],
];

/// Each file's path beneath `src`, with its code up to its tests and without comments.
fn sources() -> BTreeMap<String, String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut found = BTreeMap::new();
    let mut open = vec![root.clone()];
    while let Some(path) = open.pop() {
        if let Ok(entries) = path.read_dir() {
            open.extend(entries.map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|ending| ending == "rs")
            && !path.ends_with("tests.rs")
        {
            let source = std::fs::read_to_string(&path).unwrap();
            let lines = source.lines().take_while(|line| *line != "mod tests {");
            let code: Vec<&str> = lines
                .filter(|line| !line.trim_start().starts_with("//"))
                .collect();
            let name = path.strip_prefix(&root).unwrap().to_str().unwrap();
            found.insert(name.replace('\\', "/"), code.join("\n"));
        }
    }
    assert!(found.len() > 100);
    found
}

fn layer_of(file: &str) -> &str {
    file.split('/').next().unwrap()
}

/// Every pair of a file and another layer that it names.
fn imports() -> Vec<(String, String)> {
    let mention = Regex::new(r"\bcrate::(?:\{([^;]*)\}|([a-z]+))").unwrap();
    let mut pairs = Vec::new();
    for (file, code) in sources() {
        for found in mention.captures_iter(&code) {
            let layers = found.get(1).or(found.get(2)).unwrap().as_str().split(',');
            let others = layers.map(str::trim).filter(|to| *to != layer_of(&file));
            pairs.extend(others.map(|to| (file.clone(), to.to_owned())));
        }
    }
    assert!(pairs.contains(&("session/turn.rs".into(), "llm".into())));
    pairs
}

#[test]
fn no_layer_imports_from_one_above_or_beside_it() {
    let depth = |layer: &str| LAYERS.iter().position(|row| row.contains(&layer));
    let shared = Some(LAYERS.len() - 1);
    let goes_wrong = |(file, to): &(String, String)| match depth(layer_of(file)) {
        from if from == shared => depth(to) != shared && to != "platform",
        from => from >= depth(to),
    };
    let wrong: Vec<_> = imports().into_iter().filter(goes_wrong).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn no_two_types_have_one_name() {
    let definition = Regex::new(r"(?m)^(?:pub\S* )?(?:struct|enum|trait|type) (\w+)").unwrap();
    let mut homes: BTreeMap<String, Vec<String>> = BTreeMap::new();
    // The files for Windows have the same items as those for Unix.
    for (file, code) in sources()
        .iter()
        .filter(|(file, _)| !file.contains("windows"))
    {
        for found in definition.captures_iter(code) {
            homes.entry(found[1].into()).or_default().push(file.clone());
        }
    }
    assert!(homes.contains_key("Config"));
    homes.retain(|_, files| files.len() > 1);
    assert!(homes.is_empty(), "{homes:#?}");
}

#[test]
fn the_terminal_reaches_nothing_below_the_host() {
    let below = ["session", "tools", "llm", "mcp", "conversation"];
    let mut wrong = imports();
    wrong.retain(|(file, to)| layer_of(file) == "ui" && below.contains(&to.as_str()));
    assert!(wrong.is_empty(), "{wrong:#?}");
    // These fields of the host and of a chat are for the workbench.
    assert_eq!(
        layers_with(r"(host\.hub|chat\.session)\b"),
        ["app", "host", "workbench"]
    );
}

/// The layers whose code matches `pattern`.
fn layers_with(pattern: &str) -> Vec<String> {
    let pattern = Regex::new(pattern).unwrap();
    let mut matching = sources();
    matching.retain(|_, code| pattern.is_match(code));
    let mut layers: Vec<String> = matching.keys().map(|file| layer_of(file).into()).collect();
    layers.dedup();
    layers
}

#[test]
fn only_the_executor_can_make_a_request() {
    assert_eq!(layers_with(r"RequestScope::new"), ["tools"]);
}

#[test]
fn the_core_names_no_option_and_no_command() {
    let desk = crate::support::Desk::new();
    let reference = desk.pipe(&[], "/help").out + include_str!("../../docs/reference.md");
    let names = Regex::new(r"(?m)--[a-z][a-z-]+|^ */[a-z]+").unwrap();
    let names = names
        .find_iter(&reference)
        .map(|name| name.as_str().trim_start());
    let names: Vec<&str> = names.collect();
    assert!(names.contains(&"/undo") && names.contains(&"--deny"));
    let pattern = format!(r"[ `(]({})\b[^-/]|`hobnob [a-z]", names.join("|"));
    assert_eq!(layers_with(&pattern), ["app", "servers", "ui"]);
}
