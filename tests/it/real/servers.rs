//! Other people's servers, the examples, the sandbox and the conformance suite.

use super::*;

fn everything(transport: &str, port: &str) -> Running {
    listening(
        Command::new("mcp-server-everything")
            .arg(transport)
            .env("PORT", port),
        port,
    )
}

fn script(environment: &str, name: &str) -> Value {
    json!({"command": installed(&format!("{environment}/bin/python")), "args": [fixture(&format!("real/{name}"))]})
}

#[test]
#[ignore = "second tier"]
fn reference_servers_work_alone_and_beside_ours() {
    let mut desk = real_desk();
    let theirs = json!({
        "uv-time": {"command": "uvx", "args": ["mcp-server-time==2026.10.19"]},
        "uv-sqlite": {"command": "uvx", "args": ["--with", "mcp<2", "mcp-server-sqlite==2025.4.25", "--db-path", "x.db"]},
        "everything": {"command": "mcp-server-everything", "args": ["stdio"]},
    });
    let (zone, query) = (
        json!({"timezone": "Asia/Kolkata"}),
        json!({"query": "SELECT 6 * 7"}),
    );
    let calls = [
        ("get_current_time", zone.clone()),
        ("read_query", query.clone()),
        ("get-sum", json!({"a": 40, "b": 2})),
    ];
    for (((name, server), one), expected) in theirs
        .as_object()
        .unwrap()
        .iter()
        .zip(&calls)
        .zip(["+05:30", "42", "42"])
    {
        let model = desk
            .servers(json!({name: server}))
            .script([call(std::slice::from_ref(one)), say("Done.")]);
        desk.ok(&["ask", "--yes", "go"]);
        has(&model.contents("tool")[0], expected);
        has(&desk.ok(&["check"]), "0 errors");
    }

    let mut all = theirs;
    (all["time"], all["sqlite"]) = (bundled(&["time"]), bundled(&["sqlite"]));
    let clashing = [
        ("uv-time__get_current_time", zone.clone()),
        ("time__get_current_time", zone),
        ("uv-sqlite__read_query", query.clone()),
        ("sqlite__read_query", query),
    ];
    let model = desk
        .servers(all)
        .script([call(&[&clashing[..], &calls[2..]].concat()), say("Done.")]);
    desk.ok(&["ask", "--yes", "go"]);
    assert_eq!(model.contents("tool").len(), 5);
    model
        .contents("tool")
        .iter()
        .zip(["+05:30", "+05:30", "42", "42", "42"])
        .for_each(|(result, expected)| has(result, expected));
}

#[test]
#[ignore = "second tier"]
fn all_of_server_everything_works_on_all_transports() {
    let (http, sse) = (free_port(), free_port());
    let _servers = [everything("streamableHttp", &http), everything("sse", &sse)];
    let [http, sse] = [
        format!("http://127.0.0.1:{http}/mcp"),
        format!("http://127.0.0.1:{sse}/sse"),
    ]
    .map(|url| json!({"url": url}));
    for server in [
        json!({"command": "mcp-server-everything", "args": ["stdio"]}),
        http,
        sse,
    ] {
        let mut desk = real_desk();
        let model = desk.servers(json!({"e": server})).script([say("Sunny.")]);
        has(&desk.ok(&["call", "get-tiny-image"]), "saved as");
        has(
            &desk.ok(&["call", "get-resource-links", "count=2"]),
            "[Link to the resource demo://",
        );
        desk.run(&[
            "call",
            "trigger-long-running-operation",
            "duration=0.2",
            "steps=2",
        ])
        .exits(0)
        .says("1/2");
        has(
            &desk.ok(&["read", "demo://resource/static/document/architecture.md"]),
            "Architecture",
        );
        has(
            &desk.ok(&["read", "demo://resource/dynamic/text/7"]),
            "Resource 7",
        );
        desk.ok(&["ask", "/args-prompt city=Oslo"]);
        has(&model.contents("user")[0], "Oslo");

        let mut terminal = Terminal::open(&desk, &[]);
        terminal
            .enter("/call trigger-elicitation-request")
            .answer("[C]ancel:", "a")
            .answer("required):", "Ada");
        while !terminal
            .wait(|screen| screen.ends_with("):") || screen.ends_with("[C]ancel:"))
            .screen()
            .ends_with("[C]ancel:")
        {
            terminal.answer("):", "");
        }
        terminal
            .answer("[C]ancel:", "s")
            .shows("Name: Ada")
            .at_prompt();
        terminal
            .press("/completable-prompt department=Eng\tname=A\t")
            .shows("department=Engineering")
            .shows("Alice");
    }
}

#[test]
#[ignore = "second tier"]
fn a_restarted_server_everything_is_reconnected() {
    for (transport, path) in [("streamableHttp", "mcp"), ("sse", "sse")] {
        let (mut desk, port) = (real_desk(), free_port());
        let server = everything(transport, &port);
        desk.servers(json!({"e": {"url": format!("http://127.0.0.1:{port}/{path}")}}));
        let mut terminal = Terminal::open(&desk, &[]);
        terminal.enter("/call echo message=one").shows("Echo: one");
        drop(server);
        let _restarted = everything(transport, &port);
        terminal.enter("/call echo message=two").shows("Echo: two");
    }
}

#[test]
#[ignore = "second tier"]
fn every_revision_of_the_python_sdk_works() {
    let mut desk = real_desk();
    for (version, revision) in [
        ("1.6.0", "2024-11-05"),
        ("1.9.4", "2025-03-26"),
        ("1.12.4", "2025-06-18"),
    ] {
        desk.servers(json!({"old": script(&format!("mcp-{version}"), "server_2025.py")}));
        assert_eq!(desk.ok(&["call", "shout", "text=hi"]), "HI\n");
        has(&desk.ok(&["servers"]), revision);
    }
    let mut terminal = Terminal::open(
        desk.servers(json!({"new": script("python", "server_modern.py")})),
        &[],
    );
    terminal
        .enter("/call invite")
        .shows("Who is coming?")
        .answer("[C]ancel:", "a")
        .answer("required):", "Ada")
        .answer("[C]ancel:", "s");
    terminal
        .shows("Invited Ada.")
        .enter("/call grow")
        .shows("Added.")
        .enter("/tools")
        .shows("grown")
        .enter("/servers")
        .shows("2026-07-28");
}

#[test]
#[ignore = "second tier"]
fn a_script_from_2025_works_with_the_pin_that_we_name() {
    let mut desk = real_desk();
    desk.servers(json!({"old": script("python", "server_2025.py")}))
        .run(&["tools"])
        .exits(3)
        .says("\"--with\", \"mcp<2\"");
    desk.servers(json!({"old": {"command": "uv", "args": ["run", "--no-project", "--with", "mcp<2", fixture("real/server_2025.py")]}}));
    assert_eq!(desk.ok(&["call", "shout", "text=hi"]), "HI\n");
}

#[test]
#[ignore = "second tier"]
fn both_examples_answer() {
    let mut desk = real_desk();
    let template = std::path::Path::new(desk::BINARY).with_file_name("rust-tool");
    assert_eq!(
        desk.servers(json!({"r": {"command": template}})).ok(&[
            "call",
            "count_words",
            "text=one two"
        ]),
        "2\n"
    );
    desk.folder = env!("CARGO_MANIFEST_DIR").into();
    assert_eq!(
        desk.ok(&[
            "--config",
            "examples/custom-tool/servers_config.json",
            "call",
            "add",
            "a=12",
            "b=12"
        ]),
        "48\n"
    );
}

#[test]
#[ignore = "second tier"]
fn the_sandbox_confines_files_and_network() {
    let (mut desk, listener) = (real_desk(), Http::serve(|_| refuse(404, "")));
    ["private.txt", "in/given.txt", "out/.keep"]
        .iter()
        .for_each(|name| _ = desk.write(name, format!("text of {name}\n")));
    let probe = format!(
        "text=cat private.txt in/given.txt; touch in/new out/new new; exec 3<>/dev/tcp/{} && echo connected",
        listener.url[7..].replace(':', "/")
    );
    for network in [false, true] {
        let sandbox = json!({"read": ["in"], "write": ["out"], "network": network});
        let seen = desk.servers(json!({"a": {"command": desk::example("scripted-server"), "args": ["{}"], "sandbox": sandbox}})).ok(&["call", "shell", &probe]);
        assert!(
            seen.contains("text of in/given.txt") && !seen.contains("text of private.txt"),
            "{seen}"
        );
        assert_eq!(seen.contains("connected"), network, "{seen}");
        assert_eq!(
            ["in/new", "out/new", "new"].map(|name| desk.folder.join(name).exists()),
            [false, true, false]
        );
    }
}

#[test]
#[ignore = "second tier"]
fn the_conformance_suite_passes() {
    for (revision, scenarios, checks) in [("2026-07-28", 32, 450), ("2025-11-25", 18, 280)] {
        let desk = real_desk();
        let mut suite = Command::new("conformance");
        suite
            .args([
                "client",
                "--requirements",
                revision,
                "-o",
                "results",
                "--command",
            ])
            .arg(desk::example("conformance"));
        let report = output(
            suite.current_dir(&desk.folder).env_clear().envs(&desk.env),
            "",
        );
        let (summary, unscored) = report.split_once("Not scored").unwrap_or((&report, ""));
        // A client that fails early gets a tick too, with no check passed.
        let passed = summary.lines().filter_map(|line| {
            let (name, counts) = line.strip_prefix("✓ ")?.split_once(": ")?;
            let passed: usize = counts.strip_suffix(" passed, 0 failed")?.parse().ok()?;
            (passed > 0 && !unscored.contains(&format!(" {name} ("))).then_some(passed)
        });
        let passed: Vec<usize> = passed.collect();
        // Each authorised request counts as a check, so the total is a floor.
        assert!(
            passed.len() == scenarios && passed.iter().sum::<usize>() >= checks,
            "{report}"
        );
    }
}

#[test]
#[ignore = "second tier"]
fn the_official_client_uses_the_files_and_the_shell() {
    let desk = real_desk();
    for (server, tool, arguments, expected) in [
        (
            "files",
            "write_file",
            json!({"path": "a/tea.md", "content": "Assam"}),
            "Wrote",
        ),
        (
            "files",
            "search_files",
            json!({"pattern": "Ass"}),
            "a/tea.md:1:Assam",
        ),
        (
            "shell",
            "run_command",
            json!({"command": "sleep 0.3; cat a/tea.md"}),
            "Assam",
        ),
    ] {
        let mut client = python("sdk_client.py");
        client.args([tool, &arguments.to_string(), desk::BINARY, "serve", server]);
        client.current_dir(&desk.folder).env_clear().envs(&desk.env);
        has(&output(&mut client, ""), expected);
    }
}
