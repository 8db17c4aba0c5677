//! The scripts that a model writes to call tools.

use crate::support::*;

/// One step of the engine, which would take hours.
const ENDLESS_SEARCH: &str = "'a'.repeat(2e7).includes('a'.repeat(1e5) + 'b')";

fn script(code: &str) -> Response {
    call(&[("run_script", json!({"code": code}))])
}

/// The run, and what the model was told of its script.
fn run(desk: &mut Desk, code: &str, options: &[&str]) -> (Run, String) {
    let model = desk.script([script(code), say("Done.")]);
    let run = desk.run(&[&["ask", "--scripts", "always", "go"], options].concat());
    (run, model.contents("tool").remove(0))
}

#[test]
fn inner_calls_are_whole_and_shown_and_traced_and_replayed() {
    let mut desk = Desk::with_server(json!({}));
    let code = "const all = await Promise.all([1, 2, 3].map(n => tools.big({n: n * 10000})));\nreturn all.map(rows => rows.trim().split('\\n').length)";
    let (run, result) = run(&mut desk, code, &[]);
    run.exits(0)
        .says("→ run_script code: const all")
        .says("↳ call 1: big");
    assert_eq!(result, "[10000,20000,30000]\n[The script made 3 calls.]");
    assert_eq!(desk.ok(&["trace"]).matches("↳ Call big").count(), 3);
    desk.ok(&["replay", desk.conversations()[0].to_str().unwrap()]);
    assert_eq!(desk.called().len(), 6);
}

#[test]
fn a_script_has_no_more_rights_than_the_model() {
    let code = "for (const name of ['erase', 'echo', 'run_script', 'nothing']) await tools[name]({}).catch(console.log)";
    let mut desk = Desk::with_server(json!({}));
    let (run, result) = run(&mut desk, code, &["--deny", "echo"]);
    run.exits(4);
    for words in [
        "needs the user's approval",
        "has forbidden echo",
        "cannot call run_script",
        "no tool named nothing",
    ] {
        has(&result, words);
    }
    assert!(desk.called().is_empty());
    has(&desk.ok(&["trace"]), "call of erase gave no output");
}

#[test]
fn structured_content_is_a_value_and_an_error_is_thrown() {
    let code = r#"const reply = (result) => tools.reply({text: result});
        console.log((await reply('{"content": [], "structuredContent": {"id": 9007199254740993}}')).id + 2n);
        console.log(await reply('{"content": [{"type": "text", "text": "private", "annotations": {"audience": ["user"]}}]}'));
        await tools.fail({})"#;
    let (_, result) = run(&mut Desk::with_server(json!({})), code, &["--yes"]);
    has(
        &result,
        "failed after 3 calls. Error: no such column\nLine 4: await tools.fail({})\n9007199254740995",
    );
    lacks(&result, "private");
}

#[test]
fn scripts_are_offered_once_a_result_is_cut_and_can_read_it_whole() {
    let mut desk = Desk::with_server(json!({}));
    let model = desk.talk_to(Model::answering(|request| {
        let messages = request["messages"].as_array().unwrap();
        match messages.len() {
            2 => call(&[("big", json!({"n": 50_000}))]),
            4 => script(&format!(
                "return result({}).trim().split('\\n').length",
                messages[3]["tool_call_id"]
            )),
            _ => say("Done."),
        }
    }));
    desk.ok(&["ask", "go"]);
    let is_offered = |request: &Value| offered(request).contains(&"run_script");
    assert_eq!(
        model.requests().iter().map(is_offered).collect::<Vec<_>>(),
        [false, true, true]
    );
    has(&model.contents("tool")[1], "50000\n");

    desk.ok(&["ask", "--scripts", "never", "go"]);
    assert!(!is_offered(&model.last()));
    has(&model.contents("tool")[1], "no tool named run_script");
}

#[test]
fn a_model_whose_calls_are_text_is_not_offered_scripts() {
    let mut desk = Desk::with_server(json!({}));
    let model = desk.script([say("Done.")]);
    desk.ok(&["ask", "--max-tools", "1", "--tool-calls", "text", "go"]);
    has(&model.last().to_string(), "find_tools");
    lacks(&model.last().to_string(), "run_script");
}

#[cfg(unix)]
#[test]
fn ctrl_c_stops_a_busy_script() {
    let mut desk = Desk::with_server(json!({}));
    let _model = desk.script([script(ENDLESS_SEARCH), say("Still here.")]);
    let mut terminal = Terminal::open(&desk, &["--scripts", "always"]);
    terminal
        .enter("go")
        .shows("Running the script")
        .press("\x03");
    terminal.at_prompt().enter("hello").shows("Still here.");
    lacks(&desk.ok(&["trace"]), "of computing");
}

#[test]
fn a_servers_own_run_script_is_still_called_by_that_name() {
    let desk = Desk::with_server(json!({"tools": [tool("run_script", json!({}))]}));
    desk.ok(&["call", "run_script"]);
    assert_eq!(desk.called(), ["run_script"]);
}

#[test]
fn a_searching_model_sees_every_name_and_asks_several_things_at_once() {
    let mut desk = Desk::with_server(json!({}));
    let search = |arguments| call(&[("find_tools", arguments)]);
    let model = desk.script([
        search(json!({"queries": ["erase", "sleep"]})),
        search(json!({"server": "b"})),
        say("Done."),
    ]);
    desk.ok(&["ask", "--max-tools", "2", "go"]);
    let system = model.contents("system").remove(0);
    assert!(
        ["erase", "sleep", "big", "progress"]
            .iter()
            .all(|name| system.contains(name))
    );
    let last = model.last();
    assert!(
        offered(&last).contains(&"erase")
            && offered(&last).contains(&"sleep")
            && !offered(&last).contains(&"big")
    );
    has(&model.contents("tool")[1], "no server named b");
}

#[test]
fn a_script_pages_through_a_large_table() {
    let mut desk = Desk::new();
    let path = desk.folder.join("big.db");
    let fill = "CREATE TABLE t AS WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c LIMIT 20000) SELECT n FROM c";
    rusqlite::Connection::open(&path)
        .unwrap()
        .execute_batch(fill)
        .unwrap();
    desk.servers(json!({"db": bundled(&["sqlite", "--db-path", path.to_str().unwrap()])}));
    let code = "let sum = 0;
        for (let offset = 0; offset < 20000; offset += 1000) {
            const rows = JSON.parse(await tools.read_query({query: `SELECT n FROM t LIMIT 1000 OFFSET ${offset}`}));
            for (const row of rows) sum += row.n;
        }
        return sum";
    assert_eq!(
        run(&mut desk, code, &[]).1,
        "200010000\n[The script made 20 calls.]"
    );
}

#[test]
fn a_value_that_would_be_sent_changed_stops_its_call() {
    let mut desk = Desk::with_server(json!({}));
    let (_, result) = run(&mut desk, "await tools.echo({n: parseInt('thirty')})", &[]);
    has(&result, "failed after 0 calls. TypeError: \"n\" is NaN");
    assert!(desk.called().is_empty());
}

#[test]
fn the_time_limit_holds_inside_a_built_in_function() {
    let code = format!("console.log('so far'); {ENDLESS_SEARCH}");
    let (_, result) = run(&mut Desk::with_server(json!({})), &code, &[]);
    has(&result, "10s of computing.\nso far");
}

#[test]
fn a_name_never_reaches_another_tool() {
    let mut desk = Desk::new();
    let server = |names: &[&str]| {
        let tools: Value = names.iter().map(|name| tool(name, json!({}))).collect();
        desk.server(json!({"only": true, "tools": tools}))
    };
    let servers = json!({"a": server(&["d.e", "d_e", "b__wipe"]), "b": server(&["other"])});
    let code = "await tools.a__d_e(); await tools.b__wipe()";
    let (_, result) = run(desk.servers(servers), code, &[]);
    has(&result, "no tool named b__wipe");
    assert_eq!(desk.called(), ["d_e"]);
}

#[cfg(target_os = "linux")]
#[test]
fn its_process_has_no_keys_and_ends_with_the_turn_or_the_host() {
    use rustix::process::Signal;
    let read = |pid: &str, file| {
        std::fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default()
    };
    for signal in [Signal::INT, Signal::KILL] {
        let mut desk = Desk::with_server(json!({}));
        let _model = desk.script([script(&format!("await tools.echo(); {ENDLESS_SEARCH}"))]);
        let mut host = desk.start(&["ask", "--scripts", "always", "go"]);
        host.0.stdin.take();
        assert!(eventually(|| !desk.called().is_empty()));
        let is_script = |pid: &String| read(pid, "cmdline").contains("__script");
        let parent = format!("PPid:\t{}\n", host.0.id());
        let pid = std::fs::read_dir("/proc")
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .find(|pid| read(pid, "status").contains(&parent) && is_script(pid))
            .unwrap();
        assert_eq!(read(&pid, "environ"), "");
        host.signal(signal);
        assert!(eventually(|| !is_script(&pid)));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_script_runs_after_an_upgrade_has_replaced_the_program() {
    let mut desk = Desk::with_server(json!({}));
    let model = desk.script([say("Hi."), script("return 6 * 7"), say("Done.")]);
    let installed = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let program = installed.path().join("hobnob");
    std::fs::hard_link(desk::BINARY, &program).unwrap();
    let mut command = std::process::Command::new(&program);
    command
        .args(["--quiet", "--scripts", "always"])
        .current_dir(&desk.folder)
        .env_clear()
        .envs(&desk.env)
        .stdin(std::process::Stdio::piped())
        .stdout(std::process::Stdio::null());
    let mut chat = desk::Running(command.spawn().unwrap());
    chat.send("one");
    assert!(eventually(|| model.posts().len() == 1));
    std::fs::remove_file(program).unwrap();
    chat.send("two");
    assert!(eventually(|| model.posts().len() == 3));
    has(&model.contents("tool")[0], "42\n");
}

#[test]
fn the_model_is_shown_how_a_script_calls_a_tool() {
    let mut desk = Desk::with_server(json!({}));
    let model = desk.script([say("Hi.")]);
    desk.ok(&["ask", "--scripts", "always", "Hi."]);
    has(&model.posts()[0].body, "await tools.NAME({...})");
}

#[test]
fn a_script_pauses_and_each_of_its_calls_has_a_result_event() {
    let mut desk = Desk::with_server(json!({}));
    let code = "await tools.echo({n: 1});\nawait new Promise((go) => setTimeout(go, 20));\nawait tools.fail({});";
    let model = desk.script([call(&[("run_script", json!({"code": code}))]), say("Done.")]);
    let out = desk.ok(&["ask", "--json", "go"]);
    let results = out
        .lines()
        .map(parse)
        .filter(|event| event["type"] == "script_result");
    let results: Value = results
        .map(|event| json!([event["name"], event["is_error"]]))
        .collect();
    assert_eq!(results, json!([["echo", false], ["fail", true]]));
    has(&model.contents("tool")[0], "Line 3: await tools.fail({});");
}
