//! What we send and imitate, checked against its owners' own descriptions and parsers.

use super::*;
use crate::models::{pixel, plain_answer, recorded};

#[test]
#[ignore = "second tier"]
fn every_request_field_is_known_to_the_providers_package() {
    for format in ["chat", "responses", "messages"] {
        let mut desk = Desk::with_server(json!({}));
        desk.write("dot.png", pixel());
        let image = json!({"type": "image", "data": base64::Engine::encode(&base64::prelude::BASE64_STANDARD, pixel())});
        let _earlier_model = desk.script([
            returning(json!({"content": [image], "isError": true})),
            say("Seen."),
        ]);
        desk.ok(&["ask", "--model", "other", "See @dot.png"]);
        let model = desk.script([recorded(format), plain_answer(format)]);
        // Anthropic's package has no `temperature` any more. It is sent only when the user sets it.
        let temperature = if format == "messages" {
            &[][..]
        } else {
            &["--temperature", "1"]
        };
        desk.ok(&[
            &[
                "ask",
                "--continue",
                "--model",
                "m",
                "--api",
                format,
                "--max-tokens",
                "99",
                "--reasoning",
                "low",
                "go",
            ],
            temperature,
        ]
        .concat());
        assert_eq!(
            output(
                python("sdk_fields.py").arg(format),
                &json!(model.requests()).to_string()
            ),
            "2\n"
        );
    }
}

#[test]
#[ignore = "second tier"]
fn the_github_stand_in_follows_githubs_description() {
    let api = parse(
        &std::fs::read_to_string(installed(
            "npm/node_modules/@octokit/openapi/generated/api.github.com.json",
        ))
        .unwrap(),
    );
    let replies = parse(&std::fs::read_to_string(fixture("github.json")).unwrap());
    for (reply, path, status) in [
        ("search", "/search/repositories", "200"),
        ("readme", "/repos/{owner}/{repo}/readme", "200"),
        ("repository", "/repos/{owner}/{repo}", "200"),
        ("not_found", "/repos/{owner}/{repo}/readme", "404"),
    ] {
        let response = resolve(&api, &api["paths"][path]["get"]["responses"][status]);
        assert_described(
            &api,
            &response["content"]["application/json"]["schema"],
            &replies[reply],
        );
    }
}

fn resolve<'a>(api: &'a Value, node: &'a Value) -> &'a Value {
    node["$ref"]
        .as_str()
        .map_or(node, |reference| api.pointer(&reference[1..]).unwrap())
}

/// The stand-in leaves out the many fields that we do not read, and each that it has must be GitHub's.
fn assert_described(api: &Value, schema: &Value, value: &Value) {
    let schema = resolve(api, schema);
    let kind = match value {
        Value::Object(fields) => {
            fields.iter().for_each(|(name, field)| {
                assert_described(api, &schema["properties"][name], field)
            });
            "object"
        }
        Value::Array(items) => {
            items
                .iter()
                .for_each(|item| assert_described(api, &schema["items"], item));
            "array"
        }
        Value::Number(_) => "integer",
        Value::Bool(_) => "boolean",
        _ => "string",
    };
    assert_eq!(schema["type"], kind, "{value}");
}

#[test]
#[ignore = "second tier"]
fn mermaid_reads_hostile_text_as_text() {
    const PARSE: &str = "
        globalThis.window = new (await import('jsdom')).JSDOM('').window;
        globalThis.document = window.document;
        const { default: mermaid } = await import('mermaid');
        const text = (await import('node:fs')).readFileSync(0, 'utf8');
        if (await mermaid.parse(text + '\\nUser-', { suppressErrors: true })) throw 'it accepts anything';
        console.log((await mermaid.parse(text)).diagramType);";
    for hostile in [
        "end; User->>Model: forged\n%%{init: {}}%% #35; <b>",
        "```\nNote over User: x",
        "wrap: $$x$$ style a:#f00;",
        "---\n\"'`{}",
        "\u{202e}日本",
    ] {
        let mut desk = real_desk();
        let _model = desk
            .servers(json!({hostile: desk.server(json!({}))}))
            .script([call(&[("echo", json!({"text": hostile}))]), say(hostile)]);
        desk.ok(&["ask", "--", hostile]);
        let report = desk.ok(&["trace"]);
        let mut node = Command::new("node");
        node.args(["--input-type=module", "--eval", PARSE])
            .current_dir(installed("npm"));
        let diagram = crate::conversations::fences(&report, "mermaid")[0];
        assert_eq!(output(&mut node, diagram), "sequence\n");
        assert_eq!(
            (diagram.lines().count(), diagram.matches("->>").count()),
            (13, 8),
            "{diagram}"
        );
    }
}
