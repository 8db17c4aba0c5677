//! Tasks, roots, sampling, log messages and the other parts of MCP that few servers use.

use std::sync::Mutex;

use crate::support::*;

/// A 2026-07-28 server over HTTP with the tool `work`. `answer` gives the reply to any other method.
fn modern(answer: impl Fn(&str, &Value) -> Value + Send + Sync + 'static) -> Http {
    Http::serve(move |request| {
        let frame = request.json();
        if request.url.path() == "/old" {
            return Response::json(301, Value::Null).with_header("location", "/mcp");
        }
        let mut reply = match frame["method"].as_str().unwrap_or_default() {
            "server/discover" => {
                json!({"result": {"resultType": "complete", "supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}, "ttlMs": 0, "cacheScope": "private"}})
            }
            "tools/list" => json!({"result": {"tools": [tool("work", json!({}))], "ttlMs": 0}}),
            method => answer(method, &frame["params"]),
        };
        reply["jsonrpc"] = "2.0".into();
        reply["id"] = frame["id"].clone();
        Response::json(200, reply)
    })
}

fn desk_for(server: &Http) -> Desk {
    let mut desk = Desk::new();
    desk.servers(json!({"r": {"url": format!("{}/mcp", server.url), "autoApprove": ["work"]}}));
    desk
}

fn sent(server: &Http, method: &str) -> Vec<Value> {
    let frames = server.requests().into_iter().map(|request| request.json());
    frames
        .filter(|frame| frame["method"] == method)
        .map(|frame| frame["params"].clone())
        .collect()
}

/// A server whose task goes through these states, one for each poll, and stays in the last.
fn with_task(states: Vec<Value>) -> Http {
    let states = Mutex::new(states);
    modern(move |method, _| match method {
        "tools/call" => {
            json!({"result": {"resultType": "task", "taskId": "t1", "status": "working"}})
        }
        "tasks/get" => {
            let mut states = states.lock().unwrap();
            let mut state = if states.len() > 1 {
                states.remove(0)
            } else {
                states[0].clone()
            };
            state["pollIntervalMs"] = 1.into();
            json!({"result": state})
        }
        _ => json!({"result": {}}),
    })
}

fn completed() -> Value {
    json!({"status": "completed", "result": {"content": [{"type": "text", "text": "found"}]}})
}

#[test]
fn a_task_shows_its_status_and_asks_each_question_once() {
    let question = json!({"who": {"method": "elicitation/create", "params": {"message": "Who?"}}});
    let asking = json!({"status": "input_required", "inputRequests": question});
    let server = with_task(vec![
        json!({"status": "working", "statusMessage": "digging"}),
        asking.clone(),
        asking,
        completed(),
    ]);
    assert_eq!(
        desk_for(&server)
            .run(&["call", "work"])
            .exits(0)
            .says("digging")
            .out,
        "found\n"
    );
    assert_eq!(sent(&server, "tasks/update").len(), 1);
}

#[cfg(unix)]
#[test]
fn ctrl_c_cancels_a_task() {
    let server = with_task(vec![json!({"status": "working"})]);
    let desk = desk_for(&server);
    let running = desk.start(&["call", "work"]);
    assert!(eventually(|| !sent(&server, "tasks/get").is_empty()));
    running.signal(rustix::process::Signal::INT);
    assert!(eventually(|| sent(&server, "tasks/cancel").len() == 1));
}

#[test]
fn a_task_is_collected_after_a_crash_and_not_started_again() {
    let slow = json!({"status": "working"});
    let server = with_task([vec![slow; 20], vec![completed()]].concat());
    let mut desk = desk_for(&server);
    let model = desk.script([call(&[("work", json!({}))]), say("Done.")]);
    let mut doomed = desk.start(&[]);
    doomed.send("go");
    assert!(eventually(|| !sent(&server, "tasks/get").is_empty()));
    drop(doomed);
    desk.ok(&["ask", "--continue", "And?"]);
    assert_eq!(model.contents("tool"), ["found"]);
    assert_eq!(sent(&server, "tools/call").len(), 1);
}

#[test]
fn an_unknown_kind_of_result_is_an_error() {
    let server = modern(|_, _| json!({"result": {"resultType": "later", "content": []}}));
    desk_for(&server)
        .run(&["call", "work"])
        .exits(1)
        .says("unknown resultType \"later\"");
}

#[test]
fn a_list_is_read_again_once_a_turn_and_after_a_header_mismatch() {
    let is_first = Mutex::new(true);
    let server = modern(
        move |_, _| match std::mem::take(&mut *is_first.lock().unwrap()) {
            true => json!({"error": {"code": -32020, "message": "mismatch"}}),
            false => json!({"result": {"content": []}}),
        },
    );
    let mut desk = desk_for(&server);
    let work = || call(&[("work", json!({}))]);
    let _model = desk.script([work(), work(), say("One."), say("Two.")]);
    desk.pipe(&[], "one\ntwo\n").exits(0);
    assert_eq!(
        [
            sent(&server, "tools/list").len(),
            sent(&server, "tools/call").len()
        ],
        [3, 3]
    );
    assert_eq!(
        sent(&server, "tools/call")[0]["_meta"]["io.modelcontextprotocol/logLevel"],
        "debug"
    );
}

#[test]
fn a_move_is_followed_only_within_the_origin() {
    let server = modern(|_, _| json!({"result": {}}));
    has(
        &Desk::new().ok(&["--connect", &format!("{}/old", server.url), "tools"]),
        "work",
    );
    let elsewhere = format!("{}/mcp", server.url);
    let location = elsewhere.clone();
    let moved =
        Http::serve(move |_| Response::json(301, Value::Null).with_header("location", &location));
    let before = server.requests().len();
    Desk::new()
        .run(&["--connect", &moved.url, "tools"])
        .exits(3)
        .says(&format!("moved to {elsewhere}"));
    assert_eq!(server.requests().len(), before);
}

/// A server that asks this of us in the middle of each call, and then returns our answer.
fn asking(request: Value) -> Http {
    modern(move |_, params| match params["inputResponses"].get("it") {
        Some(answer) => {
            json!({"result": {"resultType": "complete", "content": [{"type": "text", "text": answer.to_string()}]}})
        }
        None => {
            json!({"result": {"resultType": "input_required", "inputRequests": {"it": request}}})
        }
    })
}

#[test]
fn roots_are_given_only_where_they_are_listed() {
    let server = asking(json!({"method": "roots/list"}));
    let mut desk = desk_for(&server);
    desk.run(&["call", "work"])
        .exits(1)
        .says("\"roots\": [\"PATH\"]");
    desk.write("my notes/tea.txt", "");
    desk.servers(json!({"r": {"url": server.url, "roots": ["my notes"]}}));
    has(&desk.ok(&["call", "work"]), "/work/my%20notes\"");
}

fn sampling() -> Http {
    let message = json!({"role": "user", "content": {"type": "text", "text": "Rhyme."}});
    asking(
        json!({"method": "sampling/createMessage", "params": {"messages": [message], "maxTokens": 1_000_000}}),
    )
}

#[test]
fn sampling_is_bounded_traced_and_counted_and_sees_nothing_else() {
    let server = sampling();
    let mut desk = desk_for(&server);
    let model = desk.script([call(&[("work", json!({}))]), say("A poem."), say("Done.")]);
    has(
        &desk
            .pipe(&["--allow", "r:sampling"], "private\n/usage\n")
            .exits(0)
            .out,
        "3 requests",
    );
    let request = &model.requests()[1];
    assert_eq!(
        request["messages"],
        json!([{"role": "user", "content": "Rhyme."}])
    );
    assert!(request["max_tokens"] == 4096 && request["tools"].is_null());
    has(&model.contents("tool")[0], "A poem.");
    has(&desk.ok(&["trace"]), "Sampling request of r");
}

#[cfg(unix)]
#[test]
fn sampling_waits_for_the_users_approval() {
    let server = sampling();
    let mut desk = desk_for(&server);
    let model = desk.script([call(&[("work", json!({}))]), say("Done.")]);
    Terminal::open(&desk, &[])
        .enter("go")
        .shows("text: Rhyme.")
        .answer(APPROVAL, "n")
        .shows("Done.");
    assert_eq!(model.posts().len(), 2);
}

#[test]
fn content_for_the_user_alone_is_shown_and_not_sent() {
    let mut desk = Desk::with_server(json!({}));
    let private =
        json!({"type": "text", "text": "code 1234", "annotations": {"audience": ["user"]}});
    let model = desk.script([
        returning(json!({"content": [private, {"type": "text", "text": "Sent."}]})),
        say("Done."),
    ]);
    desk.run(&["ask", "go"]).exits(0).says("For you: code 1234");
    assert_eq!(
        model.contents("tool"),
        ["Sent.\n(Some content was shown to the user alone.)"]
    );
}

#[test]
fn a_tool_that_cannot_work_for_a_model_is_listed_with_the_reason() {
    let old_task =
        json!({"name": "slow", "inputSchema": {}, "execution": {"taskSupport": "required"}});
    let for_app =
        json!({"name": "poll", "inputSchema": {}, "_meta": {"ui": {"visibility": ["app"]}}});
    let mut desk = Desk::with_server(json!({"only": true, "tools": [old_task, for_app]}));
    let model = desk.script([say("Hi.")]);
    desk.ok(&["ask", "hi"]);
    assert!(offered(&model.last()).is_empty());
    has(&desk.ok(&["tools"]), "tasks of MCP 2025-11-25");
}

#[test]
fn only_serious_log_messages_are_shown_but_all_are_kept() {
    let log = |level: &str| json!({"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": level, "data": format!("some {level}")}});
    let frames = format!(
        "{}\n{}\n{{\"jsonrpc\":\"2.0\",\"id\":ID,\"result\":{{\"content\":[]}}}}",
        log("info"),
        log("error")
    );
    let mut desk = Desk::with_server(json!({"tools": [tool("raw", json!({}))]}));
    let _model = desk.script([call(&[("raw", json!({"text": frames}))]), say("Done.")]);
    let run = desk
        .pipe(&["--quiet"], "go\n/logs a\n")
        .exits(0)
        .says("a: [error] some error");
    lacks(&run.err, "some info");
    has(&run.out, "[info] some info");
}

#[test]
fn a_task_outlives_a_poll_that_is_refused() {
    let polls = std::sync::atomic::AtomicUsize::new(0);
    let server = modern(move |method, _| match method {
        "tools/call" => {
            json!({"result": {"resultType": "task", "taskId": "t1", "status": "working"}})
        }
        _ if polls.fetch_add(1, std::sync::atomic::Ordering::Relaxed) == 0 => {
            json!({"error": {"code": -32603, "message": "Try later"}})
        }
        _ => json!({"result": completed()}),
    });
    assert_eq!(desk_for(&server).ok(&["call", "work"]), "found\n");
    assert!(sent(&server, "tasks/cancel").is_empty());
}

#[test]
fn a_resume_without_its_server_does_not_give_up_a_task() {
    let server = with_task(vec![json!({"status": "working"})]);
    let mut desk = desk_for(&server);
    let model = desk.script([call(&[("work", json!({}))]), say("Done.")]);
    let mut doomed = desk.start(&[]);
    doomed.send("go");
    assert!(eventually(|| !sent(&server, "tasks/get").is_empty()));
    drop(doomed);
    desk.run(&["ask", "--continue", "--no-servers", "And?"])
        .exits(1)
        .says("left running");

    let returned = with_task(vec![completed()]);
    desk.servers(json!({"r": {"url": format!("{}/mcp", returned.url)}}));
    desk.ok(&["ask", "--continue", "And?"]);
    assert_eq!(model.contents("tool"), ["found"]);
}

#[test]
fn sampling_that_nobody_can_approve_makes_the_answer_incomplete() {
    let asking = json!({"poem": {"method": "sampling/createMessage", "params": {"messages": [{"role": "user", "content": {"type": "text", "text": "Rhyme."}}], "maxTokens": 9}}});
    let server = modern(
        move |_, _| json!({"result": {"resultType": "input_required", "inputRequests": asking}}),
    );
    let mut desk = desk_for(&server);
    let model = desk.script([call(&[("work", json!({}))]), say("Done.")]);
    desk.run(&["ask", "go"]).exits(4);
    has(&model.contents("tool")[0], "did not finish this call");
}

#[test]
fn a_root_that_is_empty_or_missing_is_refused() {
    for (root, words) in [("", "is empty"), ("nowhere", "cannot find nowhere")] {
        let mut desk = Desk::new();
        let mut server = desk.server(json!({}));
        server["roots"] = json!([root]);
        has(
            &desk.servers(json!({"a": server})).run(&["servers"]).out,
            words,
        );
    }
}
