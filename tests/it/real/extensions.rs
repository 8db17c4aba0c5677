//! Tasks, roots, sampling and client credentials, against other people's servers.

use super::*;

#[test]
#[ignore = "second tier"]
fn a_fastmcp_task_ends_also_across_a_kill() {
    let port = free_port();
    let mut server = Command::new(installed("fastmcp/bin/python"));
    let _server = listening(
        server
            .arg(fixture("real/server_tasks.py"))
            .arg(&port)
            .env("FASTMCP_CHECK_FOR_UPDATES", "off"),
        &port,
    );
    let mut desk = real_desk();
    desk.servers(json!({"t": {"url": format!("http://127.0.0.1:{port}/mcp")}}));
    let model = desk.script([
        call(&[("research", json!({"folder": desk.folder}))]),
        say("Done."),
    ]);
    let mut doomed = desk.start(&["--yes"]);
    doomed.send("go");
    let is_logged = |log: &std::path::PathBuf| {
        std::fs::read_to_string(log)
            .unwrap()
            .contains(r#"{"type":"task""#)
    };
    assert!(eventually(|| desk.conversations().iter().any(is_logged)));
    drop(doomed);
    desk.write("go", "");
    desk.ok(&["ask", "--continue", "And?"]);
    has(&model.contents("tool")[0], "the findings");
    assert_eq!(desk.read("starts"), "start\n");
    has(
        &desk.ok(&[
            "call",
            "research",
            &format!("folder={}", desk.folder.display()),
        ]),
        "the findings",
    );
}

#[test]
#[ignore = "second tier"]
fn roots_and_sampling_work_in_both_eras() {
    let modern = json!({"command": installed("python/bin/python"), "args": [fixture("real/server_modern.py")]});
    for (mut server, roots_tool, sampling_call) in [
        (
            json!({"command": "mcp-server-everything"}),
            "get-roots-list",
            ("trigger-sampling-request", json!({"prompt": "Rhyme."})),
        ),
        (modern, "where", ("poem", json!({}))),
    ] {
        let mut desk = real_desk();
        server["roots"] = json!(["."]);
        let model = desk.servers(json!({"s": server})).script([
            call(&[sampling_call]),
            say("A poem."),
            say("Done."),
        ]);
        has(
            &desk.ok(&["call", roots_tool]),
            &format!("file://{}", desk.folder.display()),
        );
        desk.ok(&["ask", "--yes", "go"]);
        has(&model.contents("tool")[0], "A poem.");
    }
}

#[test]
#[ignore = "second tier"]
fn the_filesystem_server_works_with_roots_alone() {
    let desk = real_desk();
    let path = format!("path={}", desk.write("tea.txt", "green"));
    let read = [
        "--stdio",
        "mcp-server-filesystem",
        "call",
        "read_text_file",
        &path,
    ];
    desk.run(&read).exits(1).says("--root PATH");
    // A call that overtakes the roots does so only now and then in a debug build.
    for _ in 0..30 {
        has(&desk.ok(&[&read[..], &["--root", "."]].concat()), "green");
    }
}

#[test]
#[ignore = "second tier"]
fn the_unscored_conformance_scenarios_that_apply_pass() {
    for scenario in [
        "auth/client-credentials-basic",
        "auth/client-credentials-jwt",
        "json-schema-2020-12-preservation",
        "sep-2640-client-no-prefetch",
        "sep-2640-client-verify-digest",
        "sep-2640-client-verify-size",
        "sep-2640-client-verify-frontmatter",
    ] {
        let desk = real_desk();
        let mut suite = Command::new("conformance");
        suite
            .args(["client", "--scenario", scenario, "--command"])
            .arg(desk::example("conformance"));
        let report = suite
            .current_dir(&desk.folder)
            .env_clear()
            .envs(&desk.env)
            .output()
            .unwrap();
        let text = String::from_utf8_lossy(&[report.stdout, report.stderr].concat()).into_owned();
        assert!(
            report.status.success() && text.contains(", 0 failed") && !text.contains("Passed: 0/"),
            "{text}"
        );
    }
}
