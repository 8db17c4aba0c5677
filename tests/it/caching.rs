//! Each request is the one before with more at its end, and is marked and billed as its provider needs.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::models::pixel;
use crate::support::cache::{Bill, after_tools, front_tools, reply_in};
use crate::support::*;

const MODELS: [(&str, &str); 3] = [
    ("chat", "m"),
    ("responses", "gpt-6-luna"),
    ("messages", "claude-sonnet-5-6"),
];

/// Something that happens in a job.
#[derive(Clone, Debug)]
enum Happening {
    Finds(usize),
    Calls,
    GetsLongResult,
    ServerAddsTool,
    /// The model answers, and the conversation is resumed after this change.
    Pauses(Change),
}

#[derive(Clone, Copy, Debug)]
enum Change {
    None,
    Date,
    Rules,
    Description,
}

fn happening() -> impl Strategy<Value = Happening> {
    let changes = [
        Change::None,
        Change::Date,
        Change::Rules,
        Change::Description,
    ];
    prop_oneof![
        (0..6_usize).prop_map(Happening::Finds),
        Just(Happening::Calls),
        Just(Happening::GetsLongResult),
        Just(Happening::ServerAddsTool),
        proptest::sample::select(changes.to_vec()).prop_map(Happening::Pauses),
    ]
}

fn write_catalog(desk: &Desk, size: usize, edition: usize) -> String {
    let tools = (0..size).map(|number| {
        let mut tool = tool(&format!("job{number}"), json!({"type": "object"}));
        tool["description"] = format!("Does job {number}, in edition {edition}.").into();
        tool
    });
    desk.write("tools.json", tools.collect::<Value>().to_string())
}

/// The requests of a whole job.
fn run_job((api, name): (&str, &str), tools: usize, job: &[Happening]) -> Vec<Value> {
    let mut desk = Desk::new();
    let entry = desk.server(json!({"tools_file": write_catalog(&desk, tools, 0)}));
    desk.servers(json!({"a": entry}))
        .set("HOBNOB_MODEL", name)
        .set("HOBNOB_API", api);
    let call_for = |happening: &Happening| match happening {
        Happening::Finds(number) => Some(("find_tools", json!({"query": format!("job{number}")}))),
        Happening::Calls => Some(("echo", json!({}))),
        Happening::GetsLongResult => Some(("big", json!({"n": 5_000}))),
        Happening::ServerAddsTool => Some(("grow", json!({}))),
        Happening::Pauses(_) => None,
    };
    let calls = job.iter().map(call_for).chain([None]);
    let model = desk.script(calls.map(|call| reply_in(api, call)).collect::<Vec<_>>());
    // It is never the same day in these two zones.
    let mut zones = ["Etc/GMT+12", "Etc/GMT-14"].into_iter().cycle();
    desk.set("TZ", zones.next().unwrap()).ok(&["ask", "Go."]);
    for (number, happening) in (1..).zip(job) {
        match happening {
            Happening::Pauses(Change::None) => {}
            Happening::Pauses(Change::Date) => _ = desk.set("TZ", zones.next().unwrap()),
            Happening::Pauses(Change::Rules) => {
                _ = desk.write("../home/hobnob/AGENTS.md", format!("Rule {number}."))
            }
            Happening::Pauses(Change::Description) => _ = write_catalog(&desk, tools, number),
            _ => continue,
        }
        desk.ok(&["ask", "--continue", "Go on."]);
    }
    model.requests()
}

fn seeded() -> Config {
    Config {
        cases: 18,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 20,
        ..Config::default()
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_request_only_grows(
        model in proptest::sample::select(MODELS.to_vec()),
        tools in proptest::sample::select(vec![6, 49, 80]),
        job in proptest::collection::vec(happening(), 3..8),
    ) {
        let requests = run_job(model, tools, &job);
        prop_assert_eq!(requests.len(), job.len() + 1);
        for pair in requests.windows(2) {
            prop_assert!(after_tools(&pair[1]).starts_with(&after_tools(&pair[0])));
            let [before, after] = [&pair[0], &pair[1]].map(front_tools);
            prop_assert!(after.starts_with(&before));
            prop_assert!(model.0 == "chat" || after.len() == before.len());
        }
        if model.0 == "messages" {
            let bill = Bill::of(&requests);
            prop_assert!(bill.paid < bill.floor * 1.001);
        }
    }
}

#[test]
fn a_new_date_and_new_rules_come_in_the_next_message() {
    let job = [Change::Date, Change::Rules, Change::None].map(Happening::Pauses);
    let requests = run_job(MODELS[0], 0, &job);
    let latest =
        |number: usize| after_tools(&requests[number]).pop().unwrap()["content"].to_string();
    has(&latest(1), "Today is 20");
    has(&latest(2), "Rule 2.");
    lacks(&latest(2), "Today is");
    assert_eq!(latest(3), r#""Go on.""#);
}

#[test]
fn an_edited_system_prompt_and_an_undo_rewrite_the_front() {
    let mut desk = Desk::new();
    let model = desk.script([say("Hi.")]);
    desk.ok(&["ask", "One."]);
    desk.write("../home/hobnob/AGENTS.md", "Be brief.");
    desk.pipe(&["--continue"], "Two.\n/retry\n").exits(0);
    has(&model.contents("system")[0], "Be brief.");
    assert_eq!(model.contents("user"), ["One.", "Two."]);
    desk.write("../home/hobnob/prompts/system.md", "You are a pirate.");
    desk.ok(&["ask", "--continue", "Three."]);
    has(&model.contents("system")[0], "You are a pirate.");
}

#[test]
fn claude_gets_a_found_tool_by_reference_and_a_servers_words_stay_in_their_result() {
    let requests = run_job(
        MODELS[2],
        80,
        &[Happening::Finds(3), Happening::GetsLongResult],
    );
    let mut results = after_tools(&requests[2]);
    results.retain(|block| block["type"] == "tool_result");
    let reference = |name| json!({"type": "tool_reference", "tool_name": name});
    assert_eq!(results[0]["content"], json!([reference("job3")]));
    has(
        results[1]["content"][0]["text"].as_str().unwrap(),
        "row 0000000",
    );
    assert_eq!(
        results[2]["content"],
        json!([reference("read_result"), reference("delegate")])
    );
    let tools = requests[2]["tools"].as_array().unwrap();
    let is_deferred = |name| {
        tools
            .iter()
            .any(|tool| tool["name"] == name && tool["defer_loading"] == true)
    };
    assert!(is_deferred("job3") && is_deferred("read_result"));
}

#[test]
fn openai_gets_a_found_tool_in_an_item() {
    let requests = run_job(MODELS[1], 80, &[Happening::Finds(3)]);
    let item = after_tools(&requests[1]).pop().unwrap();
    assert_eq!(item["type"], "additional_tools");
    assert_eq!(item["tools"].as_array().unwrap().len(), 1);
    assert_eq!(item["tools"][0]["name"], "job3");
}

#[test]
fn a_gateway_that_knows_no_deferred_tools_gets_them_in_the_list() {
    let mut desk = Desk::with_server(json!({}));
    let model = desk.talk_to(Model::refusing(
        |request| request.to_string().contains("defer_loading"),
        refuse(
            400,
            "tools.2.custom.defer_loading: Extra inputs are not permitted",
        ),
        [
            reply_in("messages", Some(("big", json!({"n": 5_000})))),
            reply_in("messages", None),
        ],
    ));
    desk.ok(&["--api", "messages", "-m", "claude-sonnet-5-6", "ask", "Go."]);
    has(&model.last()["tools"].to_string(), "read_result");
    lacks(&model.last().to_string(), "tool_reference");
}

#[test]
fn a_summary_is_not_written_to_the_cache() {
    for (api, name) in [
        MODELS[1],
        MODELS[2],
        ("chat", "anthropic/claude-sonnet-5.6"),
    ] {
        let mut desk = Desk::with_server(json!({}));
        let model = desk.script([reply_in(api, None)]);
        desk.pipe(&["--api", api, "-m", name], "One.\n/compact\n")
            .exits(0);
        let marks = |number: usize| model.posts()[number].body.matches("cache_control").count();
        assert_eq!(
            [marks(0), marks(1)],
            [if api == "responses" { 0 } else { 3 }, 0]
        );
        let declines =
            |number: usize| model.requests()[number]["prompt_cache_options"]["mode"] == "explicit";
        assert_eq!([declines(0), declines(1)], [false, api == "responses"]);
    }
}

#[test]
fn an_image_of_a_failed_call_comes_after_all_the_results() {
    let mut desk = Desk::with_server(json!({}));
    let data = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, pixel());
    let result = json!({"isError": true, "content": [{"type": "image", "mimeType": "image/png", "data": data}]});
    let uses =
        |name, text: String| json!({"type": "tool_use", "name": name, "input": {"text": text}});
    let content = [uses("reply", result.to_string()), uses("echo", "hi".into())];
    let calls = json!({"type": "message", "content": content, "stop_reason": "tool_use"});
    let model = desk.script([Response::json(200, calls), reply_in("messages", None)]);
    desk.ok(&["--api", "messages", "ask", "Go."]);
    let blocks = model.last()["messages"][2]["content"].take();
    let kinds: Vec<&Value> = blocks
        .as_array()
        .unwrap()
        .iter()
        .map(|block| &block["type"])
        .collect();
    assert_eq!(kinds, ["tool_result", "tool_result", "image"]);
    lacks(&blocks[0].to_string(), "base64");
}

#[test]
fn no_reasoning_never_becomes_the_default_effort() {
    let mut desk = Desk::new();
    let model = desk.talk_to(Model::refusing(
        |request| request["thinking"]["type"] != "adaptive",
        refuse(400, "Thinking cannot be turned off on this model."),
        [reply_in("messages", None)],
    ));
    desk.ok(&[
        "--api",
        "messages",
        "-m",
        "claude-opus-5-6",
        "--reasoning",
        "none",
        "ask",
        "Hi.",
    ]);
    assert_eq!(model.last()["output_config"]["effort"], "low");
}

#[test]
fn a_workspace_is_named_only_to_anthropic_and_never_blank() {
    let mut desk = Desk::new();
    let model = desk.script([reply_in("messages", None)]);
    desk.set("ANTHROPIC_BASE_URL", &model.url())
        .set("ANTHROPIC_API_KEY", KEY);
    let named = |desk: &Desk, name| {
        desk.ok(&["--api", "messages", "-m", name, "ask", "Hi."]);
        let request = model.posts().pop().unwrap();
        ["anthropic-workspace-id", "x-team"].map(|name| request.header(name).to_owned())
    };
    desk.set(
        "ANTHROPIC_CUSTOM_HEADERS",
        "X-Team: tea\nanthropic-workspace-id:",
    );
    assert_eq!(named(&desk, "anthropic:m"), ["", "tea"]);
    desk.set("ANTHROPIC_WORKSPACE_ID", "wrkspc_01");
    assert_eq!(named(&desk, "anthropic:m"), ["wrkspc_01", "tea"]);
    assert_eq!(named(&desk, "openai:m"), ["", ""]);
    desk.unset(&["ANTHROPIC_WORKSPACE_ID"])
        .write(".env", "ANTHROPIC_WORKSPACE_ID=wrkspc_theirs");
    desk.run(&["-m", "anthropic:m", "ask", "Hi."])
        .exits(1)
        .says("not trusted");
}

#[test]
fn a_name_finds_only_its_tool_and_words_that_are_names_still_search() {
    let names = ["search", "issues", "search_issues", "search_code"];
    let tools = names.map(|name| tool(name, json!({"type": "object"})));
    let mut desk = Desk::with_server(json!({"only": true, "tools": tools}));
    let queries = ["a:search_code", "search issues"];
    let searches = queries.map(|query| ("find_tools", json!({"query": query})));
    let model = desk.script([call(&searches), say("Done.")]);
    desk.ok(&["ask", "--max-tools", "2", "Go."]);
    let results = model.contents("tool");
    assert_eq!(results[0], "You can now call: search_code");
    has(&results[1], "search_issues");
}

#[test]
fn a_found_tool_that_is_refused_by_its_position_is_the_one_withheld() {
    let mut desk = Desk::new();
    let file = write_catalog(&desk, 80, 0);
    let server = desk.server(json!({"only": true, "tools_file": file}));
    desk.servers(json!({"a": server}));
    let _model = desk.talk_to(Model::answering(|request| {
        let mut tools = request["tools"].as_array().unwrap().iter();
        match tools.position(|tool| tool["name"] == "job3") {
            Some(at) => refuse(
                400,
                &format!("tools.{at}.input_schema: JSON schema is invalid"),
            ),
            None if request["messages"][1].is_null() => reply_in(
                "messages",
                Some(("find_tools", json!({"query": "job3, job4"}))),
            ),
            None => reply_in("messages", None),
        }
    }));
    desk.run(&["--api", "messages", "-m", "claude-sonnet-5-6", "ask", "Go."])
        .exits(0)
        .says("The tool job3 is no longer offered");
}
