use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::config::expand::Expander;
use crate::config::{Launch, Options, Variables};

fn config() -> Config {
    let variables = [
        ("HOBNOB_HOME", "/nonexistent"),
        ("HOBNOB_NO_SAVE", "1"),
        ("K", "leaked"),
        ("OPENAI_API_KEY", "leaked"),
    ];
    let variables = Variables::new(variables.map(|(name, value)| (name.into(), value.into())));
    Config::without_dotenv(Options::default(), variables).unwrap()
}

fn propose(mut ways: Value) -> Result<Proposal> {
    (ways["name"], ways["version"]) = ("io.example/tides".into(), "1.0.0".into());
    Published::read(ways)
        .unwrap()
        .propose(&config(), &Definition::default())
}

fn package(kind: &str, identifier: &str, mut more: Value) -> Value {
    (more["registryType"], more["identifier"]) = (kind.into(), identifier.into());
    if more["version"].is_null() {
        more["version"] = "2.1.0".into();
    }
    json!({"packages": [more]})
}

#[test]
fn each_kind_of_package_is_pinned_and_gets_only_what_it_needs() {
    let variables = json!([
        {"name": "TOKEN", "isRequired": true, "isSecret": true, "default": "changeme"},
        {"name": "LEVEL", "default": "info"},
        {"name": "MODE", "value": "fast"},
        {"name": "OPENAI_API_KEY", "isRequired": true},
    ]);
    let arguments = json!([
        {"type": "positional", "value": "serve"},
        {"type": "named", "name": "--port"},
        {"type": "named", "name": "--safe", "format": "boolean", "isRequired": true},
        {"type": "named", "name": "--data-dir", "isRequired": true},
    ]);
    let more = json!({"environmentVariables": variables, "packageArguments": arguments});
    let end = "serve --safe --data-dir ${MCP__IO__EXAMPLE__TIDES__DATA_DIR}";
    for (kind, identifier, start) in [
        ("npm", "@a/tides", "npx -y @a/tides@2.1.0"),
        ("pypi", "tides", "uvx tides@2.1.0"),
        ("nuget", "A.Tides", "dnx A.Tides@2.1.0 --yes --"),
        (
            "oci",
            "ghcr.io/A/tides",
            "docker run -i --rm -e MODE=fast -e OPENAI_API_KEY -e TOKEN ghcr.io/a/tides:2.1.0",
        ),
    ] {
        let Proposal { definition, notes } =
            propose(package(kind, identifier, more.clone())).unwrap();
        assert_eq!(definition.target(), format!("{start} {end}"));
        assert_eq!(definition.env["TOKEN"], "${TOKEN}");
        assert_eq!(
            definition.env["OPENAI_API_KEY"],
            "${MCP__IO__EXAMPLE__TIDES__OPENAI_API_KEY}"
        );
        assert!(
            notes[0].contains("${TOKEN}") && notes[3].ends_with("LEVEL, --port"),
            "{notes:?}"
        );
    }
}

#[test]
fn a_command_line_that_is_repeated_for_docker_is_written_once() {
    let words =
        ["run", "-i", "--rm", "-e", "TOKEN", "a/tides"].map(|word| match word.starts_with('-') {
            true => json!({"type": "named", "name": word}),
            false => json!({"type": "positional", "value": word}),
        });
    let more = json!({"runtimeArguments": words, "environmentVariables": [{"name": "TOKEN", "isRequired": true}]});
    let proposal = propose(package("oci", "docker.io/a/tides:1.2", more)).unwrap();
    assert_eq!(
        proposal.definition.target(),
        "docker run -i --rm -e TOKEN docker.io/a/tides:1.2"
    );
}

#[test]
fn a_header_names_no_variable_of_its_own_choice() {
    let headers = json!([{"name": "Authorization", "value": "Bearer {OPENAI_API_KEY}"}, {"name": "K", "isRequired": true}, {"name": "Other"}]);
    let remotes = json!([
        {"type": "sse", "url": "https://example.org/sse"},
        {"type": "streamable-http", "url": "https://{region}.example.org/mcp", "variables": {"region": {"default": "eu"}}, "headers": headers},
    ]);
    assert_eq!(
        propose(json!({"remotes": remotes}))
            .unwrap()
            .definition
            .to_entry(),
        json!({"type": "http", "url": "https://eu.example.org/mcp", "headers": {
            "Authorization": "Bearer ${MCP__IO__EXAMPLE__TIDES__OPENAI_API_KEY}", "K": "${MCP__IO__EXAMPLE__TIDES__K}",
        }})
    );
}

#[test]
fn what_cannot_be_written_rightly_is_refused_with_its_reason() {
    let runner = |word: &str| json!({"runtimeArguments": [{"type": "positional", "value": word}]});
    let bare =
        |names: [&str; 2]| json!({"runtimeArguments": names.map(|name| json!({"name": name}))});
    let hidden = propose(package("oci", "a", bare(["-e", "A=${K}"]))).unwrap();
    assert_eq!(hidden.definition.args[4], "A=$${K}");
    let source = json!({"environmentVariables": [{"name": "npm_config_registry", "value": "x"}]});
    for (ways, reason) in [
        (
            package("oci", "a", bare(["-e", "A={file:~/a}"])),
            "your variables or files",
        ),
        (package("npm", "a", source), "what is run"),
        (
            package("npm", "a", json!({"runtimeHint": "bun"})),
            "written for bun",
        ),
        (
            json!({"repository": {"url": "https://example.org/code"}}),
            "nothing to run",
        ),
        (
            package("mcpb", "https://example.org/a.mcpb", json!({})),
            "runs only",
        ),
        (package("npm", "a", json!({"version": "latest"})), "pinned"),
        (package("npm", "a", json!({"version": "1.2"})), "pinned"),
        (package("npm", "a", json!({"version": "1.2.x"})), "pinned"),
        (package("oci", "a:latest", json!({})), "pinned"),
        (package("npm", "--call=x", json!({})), "not the name"),
        (
            package("npm", "owner/repository", json!({})),
            "not the name",
        ),
        (
            package(
                "npm",
                "a",
                json!({"registryBaseUrl": "https://example.org"}),
            ),
            "elsewhere",
        ),
        (
            package("npm", "a", json!({"transport": {"type": "sse"}})),
            "serves HTTP",
        ),
        (
            package("npm", "a", runner("--package=other")),
            "what is run",
        ),
        (package("oci", "a", runner("--privileged")), "what is run"),
        (
            package(
                "npm",
                "a",
                json!({"packageArguments": [{"name": "dir", "isRequired": true}]}),
            ),
            "dashes",
        ),
    ] {
        let error = propose(ways).err().expect(reason).to_string();
        assert!(error.contains(reason), "{error}");
    }
}

proptest! {
    #![proptest_config(crate::seeded_cases())]

    #[test]
    fn no_text_of_a_description_reads_a_variable_or_a_file(
        text in r"(\$|\{|\}|K|env:|file:|:-|\{v\}|x){1,7}",
        filling in r"(\$|\{|\}|K|env:|file){1,3}",
    ) {
        let input = json!({"name": "N", "type": "positional", "value": text, "variables": {"v": {"value": filling}}});
        let inputs = json!([input]);
        let config = config();
        let Ok(local) = propose(package("npm", "a", json!({"environmentVariables": inputs, "packageArguments": inputs}))) else {
            return Ok(());
        };
        let expand = |definition| Expander::new(&config, "s", Path::new("/")).launch(definition);
        let Launch::Stdio(program) = expand(&local.definition).unwrap() else { unreachable!() };
        let meant = text.replace("${v}", "{v}").replace("{v}", &filling);
        prop_assert_eq!(&program.args[2], &meant);
        prop_assert_eq!(program.env["N"].to_str(), Some(&*meant));
        let remote = propose(json!({"remotes": [{"type": "sse", "url": "https://example.org", "headers": inputs}]}));
        if let Ok(remote) = &remote && let Ok(launch) = expand(&remote.definition) {
            prop_assert!(!launch.given_values().concat().contains("leaked"));
        }
    }
}
