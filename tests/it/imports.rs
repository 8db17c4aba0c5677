//! Imports go one way: between the layers, and between any two files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex::Regex;

/// Each may import only from those in later rows. The single files in `src/` are below them all.
const LAYERS: [&[&str]; 9] = [
    &["app"],
    &["ui", "servers"],
    &["workbench"],
    &["host"],
    &["agent"],
    &["tools"],
    &["llm", "mcp", "conversation"],
    &["config"],
    &["platform"],
];

/// Each module's path, with its code up to its tests and without comments.
fn modules(folder: &Path, prefix: &str, found: &mut BTreeMap<String, String>) {
    for path in folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        let name = path.file_stem().unwrap().to_str().unwrap();
        if path.is_dir() {
            modules(&path, &format!("{prefix}::{name}"), found);
        } else if path.extension().is_some_and(|ending| ending == "rs") {
            let source = std::fs::read_to_string(&path).unwrap();
            let lines = source.lines().take_while(|line| *line != "#[cfg(test)]");
            let code: Vec<&str> = lines
                .filter(|line| !line.trim_start().starts_with("//"))
                .collect();
            // One of these two is the module `os`.
            let name = if ["unix", "windows"].contains(&name) {
                "os"
            } else {
                name
            };
            let module = if name == "mod" {
                prefix.into()
            } else {
                format!("{prefix}::{name}")
            };
            *found.entry(module).or_default() += &code.join("\n");
        }
    }
}

/// Every pair of a module and another that it names.
fn imports() -> BTreeSet<(String, String)> {
    let mut all = BTreeMap::new();
    modules(
        &Path::new(env!("CARGO_MANIFEST_DIR")).join("src"),
        "crate",
        &mut all,
    );
    let mention = Regex::new(r"\b((?:[a-z_]+::)+)(?:\{([^}]*)\}|([A-Za-z_]+))").unwrap();
    let mut pairs = BTreeSet::new();
    for (module, code) in &all {
        let parent = module.rsplit_once("::").unwrap().0;
        for found in mention.captures_iter(code) {
            let prefix = match found[1].strip_prefix("super") {
                Some(rest) => format!("{parent}{rest}"),
                None if found[1].starts_with("crate") => found[1].into(),
                None => format!("{module}::{}", &found[1]),
            };
            for item in found.get(2).or(found.get(3)).unwrap().as_str().split(',') {
                let path = format!("{prefix}{}::", item.trim());
                let owner = all
                    .keys()
                    .rfind(|other| path.starts_with(&format!("{other}::")));
                pairs.extend(
                    owner
                        .filter(|owner| *owner != module)
                        .map(|owner| (module.clone(), owner.clone())),
                );
            }
        }
    }
    assert!(pairs.contains(&("crate::agent::turn".into(), "crate::agent::inbox".into())));
    pairs
}

#[test]
fn no_layer_imports_from_one_above_or_beside_it() {
    let top = |module: &str| module.split("::").nth(1).unwrap().to_owned();
    let depth = |module: &str| {
        LAYERS
            .iter()
            .position(|row| row.contains(&top(module).as_str()))
    };
    let goes_wrong = |(from, to): &(String, String)| match (depth(from), depth(to)) {
        (Some(upper), Some(lower)) => top(from) != top(to) && upper >= lower,
        (None, Some(_)) => top(to) != "platform",
        (_, None) => false,
    };
    let wrong: Vec<_> = imports().into_iter().filter(goes_wrong).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}
