//! The command line that runs one version of a published package.

use std::sync::LazyLock;

use anyhow::{Result, bail, ensure};
use regex::Regex;
use serde_json::Value;

use super::Proposal;
use super::inputs::{Filler, Undeclared, escaped};
use crate::config::Definition;
use crate::json::Lenient;
use crate::text::pattern;

/// Neither an option, a path, a URL nor a Git repository, all of which the runners would take too.
static NAME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(@[A-Za-z0-9_.-]+/)?[A-Za-z0-9][A-Za-z0-9_.-]*$"));
static VERSION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^v?[0-9]+(\.[0-9]+)+([.+-]?[A-Za-z][A-Za-z0-9.+-]+|[+-][0-9][A-Za-z0-9.+-]*)?$")
});
static IMAGE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[A-Za-z0-9][A-Za-z0-9_./:@-]*$"));
/// The options of `docker run` that real descriptions use. Each takes a value, which the user is shown.
const DOCKER_OPTIONS: [&str; 12] = [
    "-e",
    "--env",
    "-v",
    "--volume",
    "--mount",
    "-p",
    "--publish",
    "-u",
    "--user",
    "-w",
    "--workdir",
    "--platform",
];

#[derive(Clone, Copy, PartialEq)]
enum Runner {
    Npx,
    Uvx,
    Dnx,
    Docker,
}

pub fn propose(package: &Value, mut filler: Filler) -> Result<Proposal> {
    let (runner, command, usual_source) = match package["registryType"].text() {
        "npm" => (Runner::Npx, "npx", "registry.npmjs.org"),
        "pypi" => (Runner::Uvx, "uvx", "pypi.org"),
        "nuget" => (Runner::Dnx, "dnx", "api.nuget.org"),
        "oci" => (Runner::Docker, "docker", "docker.io"),
        _ => bail!("hobnob runs only those of npm, pypi, nuget and oci"),
    };
    let transport = package["transport"]["type"].nonempty().unwrap_or("stdio");
    ensure!(
        transport == "stdio",
        "it serves HTTP, so you would start it yourself and add its URL"
    );
    let runtime = package["runtimeHint"].text();
    ensure!(
        !["bun", "bunx", "deno"].contains(&runtime),
        "it is written for {runtime}, and hobnob would run it with {command}"
    );
    let mut name = package["identifier"].text().to_owned();
    if let Some(source) = package["registryBaseUrl"].nonempty() {
        let source = source.trim_start_matches("https://").trim_end_matches('/');
        if runner == Runner::Docker && source != usual_source && !name.starts_with(source) {
            name = format!("{source}/{name}");
        }
        // The usual source may have somebody else's package of that name.
        let is_usual = source.split('/').next() == Some(usual_source);
        ensure!(
            is_usual || runner == Runner::Docker,
            "it comes from {source}, and {command} would look elsewhere"
        );
    }
    let version = package["version"].text();
    let pinned = match runner {
        Runner::Docker => pinned_image(&name, version)?,
        _ => pinned_package(&name, version, runner)?,
    };

    let mut definition = Definition {
        command: Some(command.into()),
        ..Definition::default()
    };
    let of_runner = runner_words(package, runner, &name, &mut filler)?;
    let args = &mut definition.args;
    match runner {
        Runner::Npx => args.push("-y".into()),
        Runner::Docker => args.extend(["run", "-i", "--rm"].map(String::from)),
        Runner::Uvx | Runner::Dnx => {}
    }
    args.extend(of_runner);
    for input in package["environmentVariables"].items() {
        let Some((name, value)) = filler.variable(input)? else {
            continue;
        };
        let is_fixed = !value.replace("$${", "").contains("${");
        if runner == Runner::Docker && is_fixed {
            args.extend(["-e".into(), format!("{name}={value}")]);
            continue;
        }
        ensure!(
            !steers(runner, &name),
            "it sets {name} for {command}, which could change what is run"
        );
        definition.env.insert(name, value);
    }
    if runner == Runner::Docker {
        let given = filler.given.env.keys();
        for name in definition.env.keys().chain(given) {
            if !args.contains(name) {
                args.extend(["-e".into(), name.clone()]);
            }
        }
    }
    args.push(pinned);
    if runner == Runner::Dnx {
        args.extend(["--yes", "--"].map(String::from));
    }
    for input in package["packageArguments"].items() {
        let is_given = |word: &String| word.split('=').next() == input["name"].nonempty();
        if input["type"] == "positional" || !filler.given.args.iter().any(is_given) {
            args.extend(words_of(input, Undeclared::Text, &mut filler)?);
        }
    }
    filler.finish(definition)
}

/// Whether the runner itself obeys this variable, and would then fetch or load something else.
fn steers(runner: Runner, variable: &str) -> bool {
    const NAMES: [&str; 5] = ["PATH", "HOME", "NODE_OPTIONS", "PYTHONPATH", "HTTPS_PROXY"];
    let own = match runner {
        Runner::Npx => "NPM_CONFIG_",
        Runner::Uvx => "UV_",
        Runner::Dnx => "NUGET_",
        Runner::Docker => "DOCKER_",
    };
    let name = variable.to_uppercase();
    let mut starts = [own, "PIP_", "XDG_", "LD_", "DYLD_"].into_iter();
    NAMES.contains(&&*name) || starts.any(|start| name.starts_with(start))
}

fn pinned_package(name: &str, version: &str, runner: Runner) -> Result<String> {
    ensure!(NAME.is_match(name), "{name:?} is not the name of a package");
    // To npm, `1.2` is a range.
    let is_whole = runner != Runner::Npx || version.split('.').count() >= 3;
    ensure!(
        VERSION.is_match(version) && is_whole,
        "its version {version:?} is not one that can be pinned"
    );
    Ok(format!("{name}@{version}"))
}

fn pinned_image(name: &str, version: &str) -> Result<String> {
    let has_tag = name
        .rsplit('/')
        .next()
        .is_some_and(|last| last.contains(':'));
    let image = match has_tag {
        true => name.to_owned(),
        false => format!("{name}:{version}"),
    };
    ensure!(
        IMAGE.is_match(&image),
        "{image:?} is not the name of an image"
    );
    let (repository, tag) = image.rsplit_once(':').unwrap_or_default();
    ensure!(
        tag.contains(|c: char| c.is_ascii_digit()),
        "its tag {tag:?} is not a version that can be pinned"
    );
    // Docker refuses capitals there, which GitHub allows in an owner's name.
    Ok(format!("{}:{tag}", repository.to_lowercase()))
}

/// What the description has for the runner, less what we write anyway. Many repeat the whole command line there.
fn runner_words(
    package: &Value,
    runner: Runner,
    name: &str,
    filler: &mut Filler,
) -> Result<Vec<String>> {
    let mut written = Vec::new();
    for input in package["runtimeArguments"].items() {
        // Such an option has its value in the next item, or takes none.
        let is_bare = ["value", "default", "format"]
            .iter()
            .all(|key| input[key].is_null());
        match input["name"].nonempty() {
            Some(option) if is_bare && runner == Runner::Docker => written.push(escaped(option)?),
            _ => written.extend(words_of(input, Undeclared::Needed, filler)?),
        }
    }
    let (mut words, mut kept) = (written.into_iter(), Vec::new());
    while let Some(word) = words.next() {
        let ours: &[&str] = match runner {
            Runner::Docker => &["run", "-i", "--interactive", "--rm"],
            _ => &["-y", "--yes"],
        };
        if runner == Runner::Docker && DOCKER_OPTIONS.contains(&word.as_str()) {
            let Some(value) = words.next().filter(|value| !value.starts_with('-')) else {
                bail!("it gives docker {word} with no value");
            };
            kept.extend([word, value]);
        } else if !ours.contains(&word.as_str()) && bare_name(&word) != bare_name(name) {
            bail!("it gives its runner {word:?}, which could change what is run");
        }
    }
    Ok(kept)
}

/// Without a version, a tag or Docker's usual registry.
fn bare_name(word: &str) -> &str {
    let word = word
        .trim_start_matches("docker.io/")
        .trim_start_matches('@');
    word.split([':', '@']).next().unwrap_or(word)
}

/// None for an argument that is optional.
fn words_of(input: &Value, undeclared: Undeclared, filler: &mut Filler) -> Result<Vec<String>> {
    let option = input["name"]
        .nonempty()
        .filter(|_| input["type"] != "positional");
    let Some(option) = option else {
        return Ok(Vec::from_iter(filler.argument(input, undeclared)?));
    };
    let is_switch = input["format"] == "boolean";
    let words = match input["value"].nonempty().or(input["default"].nonempty()) {
        Some("false") if is_switch => Vec::new(),
        _ if is_switch && (input["isRequired"] == true || input["value"] == "true") => {
            vec![escaped(option)?]
        }
        _ => match filler.argument(input, undeclared)? {
            Some(value) => vec![escaped(option)?, value],
            None => Vec::new(),
        },
    };
    ensure!(
        words.is_empty() || option.starts_with('-'),
        "it needs the option {option:?}, and does not say how many dashes that has"
    );
    Ok(words)
}
