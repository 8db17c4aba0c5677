//! Real models on llama.cpp and Ollama. Most tests use SmolLM2-135M, which is quick, but too small to call a
//! tool without an example. SmolLM2-1.7B needs none.

use super::*;

/// So small a model never ends a summary by itself, and what it repeats differs between machines. It may write
/// lines with no full stop, or one endless sentence, so the servers stop it at any of these.
const SUMMARY_ENDS: [&str; 3] = [".", ",", "\n"];

/// Asked to stop when dropped. Killed outright, it would leave its runner behind.
struct Ollama(Running);

impl Drop for Ollama {
    fn drop(&mut self) {
        let Self(server) = self;
        server.signal(rustix::process::Signal::TERM);
        let _ = server.0.wait();
    }
}

fn llama_desk(options: &[&str]) -> (Desk, Running) {
    let (mut desk, port) = (real_desk(), free_port());
    let mut server = Command::new(installed("llama/bin/llama-server"));
    server.args([
        "--model",
        &installed("model/smol.gguf"),
        "--ctx-size",
        "4096",
        "--port",
        &port,
    ]);
    let server = listening(
        server.args(options).args([
            "--jinja",
            "--chat-template-file",
            &fixture("real/chat-template.jinja"),
        ]),
        &port,
    );
    assert!(eventually(|| fetch(
        &format!("http://127.0.0.1:{port}/health"),
        &[]
    )
    .0 == 200));
    desk.set("OPENAI_BASE_URL", &format!("http://127.0.0.1:{port}/v1"));
    (desk, server)
}

fn write_long_history(desk: &Desk) {
    let exchange = |n| {
        [
            json!({"role": "user", "content": format!("Day {n}: {}", "we walked along the river. ".repeat(30))}),
            json!({"role": "assistant", "content": "Nice."}),
        ]
    };
    desk.write(
        "past.json",
        (0..26).flat_map(exchange).collect::<Value>().to_string(),
    );
}

fn events(desk: &Desk, args: &[&str]) -> Vec<Value> {
    let run = desk.run(
        &[
            &["ask", "--json", "--temperature", "0", "--max-tokens", "48"],
            args,
        ]
        .concat(),
    );
    // A small model may talk on until it is cut short.
    let status = if run.out.contains(r#""incomplete":"token_limit""#) {
        4
    } else {
        0
    };
    let events: Vec<Value> = run.exits(status).out.lines().map(parse).collect();
    assert!(
        events
            .iter()
            .filter(|event| event["type"] == "text")
            .count()
            > 1,
        "it did not stream: {events:?}"
    );
    assert!(
        events.last().unwrap()["usage"]["output_tokens"].as_u64() > Some(0),
        "{events:?}"
    );
    events
}

#[test]
#[ignore = "second tier"]
fn each_format_completes_a_tool_round() {
    let (mut desk, _server) = llama_desk(&[]);
    let example = |city: &str, zone: &str, time: &str| {
        let function =
            json!({"name": "get_current_time", "arguments": json!({"timezone": zone}).to_string()});
        [
            json!({"role": "user", "content": format!("What time is it in {city}?")}),
            json!({"role": "assistant", "tool_calls": [{"id": city, "function": function}]}),
            json!({"role": "tool", "tool_call_id": city, "content": json!({"timezone": zone, "datetime": format!("2026-05-04T{time}:00")}).to_string()}),
            json!({"role": "assistant", "content": format!("It is {time} in {city}.")}),
        ]
    };
    desk.write(
        "past.json",
        json!(
            [
                example("Oslo", "Europe/Oslo", "14:10"),
                example("Lima", "America/Lima", "07:11")
            ]
            .concat()
        )
        .to_string(),
    );
    desk.servers(json!({"time": bundled(&["time"])}));
    for format in ["chat", "responses", "messages"] {
        let events = events(
            &desk,
            &[
                "--api",
                format,
                "--messages",
                "past.json",
                "What time is it in Paris?",
            ],
        );
        let result = events
            .iter()
            .find(|event| event["type"] == "tool_result")
            .unwrap_or_else(|| panic!("{format}: {events:?}"));
        assert_eq!(
            parse(result["text"].as_str().unwrap())["timezone"],
            "Europe/Paris"
        );
    }
}

#[test]
#[ignore = "second tier"]
fn a_real_overflow_is_recovered_from() {
    let stops = SUMMARY_ENDS.map(|end| ["--reverse-prompt", end]);
    let (desk, _server) = llama_desk(stops.as_flattened());
    write_long_history(&desk);
    has(
        &json!(events(
            &desk,
            &["--messages", "past.json", "Where did we walk?"]
        ))
        .to_string(),
        "Compacted from",
    );
    has(&desk.ok(&["trace"]), "exceeds the available context size");
}

#[test]
#[ignore = "second tier"]
fn ollama_is_found_and_its_window_is_kept() {
    let (mut desk, port) = (real_desk(), free_port());
    let address = format!("127.0.0.1:{port}");
    let mut ollama = Command::new(installed("ollama/bin/ollama"));
    ollama
        .arg("serve")
        .env("HOME", installed("model"))
        .env("OLLAMA_HOST", &address)
        .env("OLLAMA_CONTEXT_LENGTH", "3000")
        .env("OLLAMA_NO_CLOUD", "1");
    let _server = Ollama(listening(&mut ollama, &port));
    let stops = SUMMARY_ENDS.map(|end| format!("PARAMETER stop \"{end}\"\n"));
    let recipe = desk.write("Modelfile", format!("FROM smol\n{}", stops.concat()));
    let mut create = Command::new(installed("ollama/bin/ollama"));
    create
        .args(["create", "smol", "--file", &recipe])
        .env("OLLAMA_HOST", &address)
        .env("HOME", &desk.home);
    assert!(create.output().unwrap().status.success());
    write_long_history(&desk);
    desk.unset(&["HOBNOB_MODEL", "OPENAI_API_KEY"])
        .set("OLLAMA_HOST", &address)
        .servers(json!({"time": bundled(&["time"])}));
    let found = json!(events(
        &desk,
        &["--messages", "past.json", "Where did we walk?"]
    ))
    .to_string();
    [
        "Using ollama:smol",
        "window of 3000 tokens",
        "Compacted from",
        "described in the system prompt",
    ]
    .iter()
    .for_each(|words| has(&found, words));
    // A greeting could end at a comma after one word, which would not show that it streams.
    let question = "What is the capital of France?";
    let url = format!("http://{address}/v1");
    let by_url = events(&desk, &["--base-url", &url, "--model", "smol", question]);
    has(&json!(by_url).to_string(), "window of 3000 tokens");
}

#[test]
#[ignore = "second tier"]
fn a_local_model_is_started_and_stopped() {
    let mut desk = real_desk();
    let model = desk.folder.join("mine.gguf");
    std::os::unix::fs::symlink(installed("model/smol.gguf"), &model).unwrap();
    desk.set("PATH", "")
        .run(&["ask", "--model", "local:mine.gguf", "hi"])
        .exits(1)
        .says("not installed");
    events(
        desk.set("PATH", &installed("llama/bin")),
        &["--model", "local:mine.gguf", "Say hello."],
    );
    let serves_it = |process: std::fs::DirEntry| {
        std::fs::read_to_string(process.path().join("cmdline"))
            .is_ok_and(|line| line.contains(model.to_str().unwrap()))
    };
    assert!(eventually(|| !std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .any(serves_it)));
    desk.write("broken.gguf", "not a model");
    desk.run(&["ask", "--model", "local:broken.gguf", "hi"])
        .exits(1)
        .says("could not load broken.gguf");
}

#[test]
#[ignore = "second tier"]
fn a_model_with_no_place_for_tools_uses_the_shipped_ones_unaided() {
    let mut desk = real_desk();
    std::fs::remove_file(desk.folder.join("servers_config.json")).unwrap();
    desk.unset(&["SERVER_CONFIG_FILE"])
        .set("PATH", &installed("llama/bin"));
    let model = format!("local:{}", installed("larger-model/smol.gguf"));
    let events = events(&desk, &["--model", &model, "What time is it in New York?"]);

    let result = events
        .iter()
        .find(|event| event["type"] == "tool_result")
        .expect("a tool was called");
    let result = parse(result["text"].as_str().unwrap());
    assert_eq!(result["timezone"], "America/New_York");
    // The model words it in its own way, but cannot know the day or the minute without the result.
    let minute = &result["datetime"].as_str().unwrap()[13..16];
    let answer = events.last().unwrap()["text"].as_str().unwrap();
    assert!(
        answer.contains(minute) || answer.contains(result["day_of_week"].as_str().unwrap()),
        "{answer}"
    );
}

#[test]
#[ignore = "second tier"]
fn a_local_model_gets_a_window_unless_one_is_set() {
    let mut desk = real_desk();
    let wrapper = format!(
        "#!/bin/sh\necho \"$@\" >arguments\nexec {} \"$@\"\n",
        installed("llama/bin/llama-server")
    );
    let program = desk.write("bin/llama-server", wrapper);
    std::fs::set_permissions(program, std::os::unix::fs::PermissionsExt::from_mode(0o700)).unwrap();
    let model = format!("local:{}", installed("model/smol.gguf"));
    let path = desk.folder.join("bin").display().to_string();
    events(desk.set("PATH", &path), &["--model", &model, "Say hello."]);
    has(&desk.read("arguments"), "--ctx-size 16384");
    events(
        desk.set("LLAMA_ARG_CTX_SIZE", "2048"),
        &["--model", &model, "Say hello."],
    );
    lacks(&desk.read("arguments"), "--ctx-size");
}
