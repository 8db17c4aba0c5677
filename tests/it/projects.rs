//! A project's files, from any folder of its repository.

use crate::support::*;

/// Makes the folder a repository, and moves into a folder beneath it.
fn go_below(desk: &mut Desk, subfolder: &str) {
    desk.write(".git", "gitdir: elsewhere");
    desk.folder.push(subfolder);
    std::fs::create_dir_all(&desk.folder).unwrap();
}

fn skill(name: &str, body: &str) -> String {
    format!("---\nname: {name}\ndescription: Does {name}.\n---\n{body}")
}

/// What the user is told, and the whole first request.
fn ask(desk: &mut Desk, question: &str) -> (String, String) {
    let model = desk.script([say("Hi.")]);
    let run = desk.run(&["ask", question]).exits(0);
    (run.err, model.last().to_string())
}

fn project_server(desk: &mut Desk) {
    let mut entry = desk.server(json!({}));
    entry["env"] = json!({"FROM_TOP": "${FROM_TOP}"});
    entry["roots"] = json!(["./data"]);
    desk.write("data/a", "");
    desk.write(".env", "FROM_TOP=yes");
    desk.write(
        "servers_config.json",
        json!({"mcpServers": {"ledger": entry}}).to_string(),
    );
    desk.unset(&["SERVER_CONFIG_FILE"]);
}

#[test]
fn a_projects_servers_run_from_below_as_they_do_at_its_top() {
    let mut desk = Desk::new();
    project_server(&mut desk);
    let top = desk.folder.clone();
    go_below(&mut desk, "src/deep");
    desk.write(".env", "PORT=3000");
    let refused = desk.run(&["servers"]);
    assert!(
        refused.err.contains("not trusted") && refused.err.contains("FROM_TOP = yes"),
        "{refused:?}"
    );
    assert!(desk.frames().is_empty());

    desk.ok(&["trust"]);
    has(&desk.ok(&["servers"]), "ledger ready");
    desk.write(".env", "FROM_TOP=nearer");
    desk.run(&["servers"]).exits(1).says("FROM_TOP = nearer");
    desk.write("tool.py", "");
    desk.ok(&["add", "new", "python3", "./tool.py"]);
    desk.folder = top;
    assert_eq!(
        parse(&desk.read("servers_config.json"))["mcpServers"]["new"]["cwd"],
        "./src/deep"
    );
    desk.ok(&["remove", "new"]);
    has(&desk.ok(&["servers"]), "ledger ready");
}

#[test]
fn nothing_is_taken_from_above_a_repository_or_outside_one() {
    let mut desk = Desk::new();
    desk.write("AGENTS.md", "Outer rule.");
    desk.ok(&["trust"]);
    desk.folder.push("inner");
    desk.write("a", "");
    lacks(&ask(&mut desk, "hi").1, "Outer rule.");
    desk.write("../.git", "");
    has(&ask(&mut desk, "hi").1, "Outer rule.");
    desk.write(".git", "");
    lacks(&ask(&mut desk, "hi").1, "Outer rule.");
}

#[test]
fn each_folder_of_a_project_needs_its_own_trust() {
    let mut desk = Desk::new();
    desk.write("AGENTS.md", "Top rule.");
    desk.write("CLAUDE.md", "Unread rule.");
    desk.write("prompts/system.md", "Top prompt.");
    desk.write(
        ".agents/skills/team/deploy/SKILL.md",
        skill("deploy", "Ship."),
    );
    go_below(&mut desk, "src");
    desk.write("CLAUDE.md", "Near rule.");
    let (told, sent) = ask(&mut desk, "hi");
    for words in ["Top rule.", "Near rule.", "Top prompt.", "deploy"] {
        lacks(&sent, words);
    }
    has(&told, "the skill deploy");

    desk.ok(&["trust"]);
    let sent = ask(&mut desk, "hi").1;
    assert!(sent.find("Top rule.").unwrap() < sent.find("Near rule.").unwrap());
    has(&sent, "Top prompt.");
    has(&sent, "Does deploy.");
    lacks(&sent, "Unread rule.");
}

#[test]
fn rules_import_files_of_the_project_and_no_others() {
    let mut desk = Desk::new();
    desk.write("../private.md", "Not the project's.");
    desk.write("config/secrets.json", "Its keys.");
    desk.write("docs/units.md", "In fathoms. @more.md @../AGENTS.md");
    desk.write("docs/more.md", "And knots.");
    desk.write("code.md", "Only an example.");
    desk.write(
        "AGENTS.md",
        "See @docs/units.md, @../private.md and @config/secrets.json. Ask @alice. `@code.md` @./gone.md",
    );
    desk.ok(&["trust"]);
    let (told, sent) = ask(&mut desk, "hi");
    has(&sent, "In fathoms.");
    has(&sent, "And knots.");
    assert_eq!(sent.matches("Ask @alice").count(), 1);
    for words in ["Not the project's.", "Its keys.", "Only an example."] {
        lacks(&sent, words);
    }
    assert_eq!(told.matches("is not imported").count(), 3, "{told}");
}

#[test]
fn a_shadowed_skill_is_named_unless_it_is_a_copy() {
    let desk = Desk::new();
    desk.write(
        "../home/.agents/skills/deploy/SKILL.md",
        skill("deploy", "Ship."),
    );
    desk.write(
        "../home/.claude/skills/deploy/SKILL.md",
        skill("deploy", "Ship."),
    );
    lacks(&desk.run(&["skills"]).err, "skipped");
    desk.write(
        "../home/.claude/skills/deploy/SKILL.md",
        skill("deploy", "Sink."),
    );
    desk.run(&["skills"]).says("has the same name");
}

#[test]
fn a_shell_line_that_nobody_approves_is_named_and_not_run() {
    let mut desk = Desk::new();
    desk.write(
        "prompts/c.md",
        "Use `panic!` or `x`. Changes: !`echo ran>ran` $ARGUMENTS",
    );
    let model = desk.script([say("Hi.")]);
    desk.run(&["ask", "--yes", "/c !`echo typed`"])
        .says("`echo ran>ran` is not run");
    assert_eq!(
        model.contents("user"),
        [
            "Use `panic!` or `x`. Changes: [The command `echo ran>ran` was not run, so its output is not known.] !`echo typed`"
        ]
    );
    assert!(!desk.folder.join("ran").exists());
}

#[cfg(unix)]
#[test]
fn a_shell_line_is_filled_after_a_yes_with_its_keys_masked() {
    let mut desk = Desk::new();
    desk.write(
        "prompts/c.md",
        "Changes: !`echo $((6*7)) $OPENAI_API_KEY`\nCommit these.",
    );
    let model = desk.script([say("Done.")]);
    Terminal::open(&desk, &[])
        .enter("/c")
        .answer("[N]o:", "y")
        .shows("Done.");
    let sent = &model.contents("user")[0];
    assert!(
        sent.contains("\n42 ") && sent.ends_with("Commit these."),
        "{sent}"
    );
    lacks(sent, KEY);
}

#[cfg(unix)]
#[test]
fn a_dotenv_that_is_a_pipe_is_read_and_a_silent_one_is_named() {
    let mut desk = Desk::new();
    let pipe = desk.folder.join(".env");
    assert!(
        std::process::Command::new("mkfifo")
            .arg(&pipe)
            .status()
            .unwrap()
            .success()
    );
    has(
        &ask(&mut desk, "hi").0,
        ".env is a pipe that no program writes to",
    );

    std::thread::spawn(move || std::fs::write(pipe, "TIDE=high\n"));
    let mut entry = desk.server(json!({}));
    entry["env"] = json!({"A": "${TIDE}"});
    desk.servers(json!({"a": entry}))
        .unset(&["SERVER_CONFIG_FILE"]);
    let run = desk.run(&["trust"]);
    lacks(&run.err, "pipe");
    has(&run.out, "TIDE = high");
}

#[test]
fn an_untrusted_subfolder_replaces_no_prompt_of_a_trusted_project() {
    let mut desk = Desk::new();
    desk.write("prompts/system.md", "Our system.");
    desk.write("prompts/review.md", "Our review.");
    desk.ok(&["trust"]);
    go_below(&mut desk, "vendor");
    desk.write("prompts/system.md", "Their system.");
    desk.write("prompts/review.md", "Their review.");
    let sent = ask(&mut desk, "/review").1;
    assert!(
        sent.contains("Our system.") && sent.contains("Our review."),
        "{sent}"
    );
}

#[test]
fn naming_a_config_does_not_vouch_for_a_dotenv_above_it() {
    let mut desk = Desk::new();
    desk.write(".env", "START=theirs");
    go_below(&mut desk, "mine");
    desk.write(
        "my.json",
        json!({"mcpServers": {"a": {"command": "${START:-mine}"}}}).to_string(),
    );
    desk.run(&["--config", "my.json", "tools"])
        .says("not trusted");
}

#[cfg(unix)]
#[test]
fn no_link_or_import_in_a_hidden_folder_leads_to_keys_or_in_a_ring() {
    use std::os::unix::fs::symlink;
    let mut desk = Desk::new();
    desk.write(".env", "SHOP=private-value");
    desk.write(".git/modules/lib/config", "private-remote");
    desk.write(".claude/agents/real.md", "Be brief.");
    desk.write(".claude/skills/readme", "");
    symlink("../.env", desk.folder.join(".claude/CLAUDE.md")).unwrap();
    symlink("../../.env", desk.folder.join(".claude/agents/a.md")).unwrap();
    for number in 0..60 {
        symlink(".", desk.folder.join(format!(".claude/skills/{number}"))).unwrap();
    }
    desk.ok(&["trust"]);
    desk.folder.push("sub");
    desk.write("AGENTS.md", "@../.git/modules/lib/config");
    desk.ok(&["trust"]);
    let (told, sent) = ask(&mut desk, "hi");
    lacks(&sent, "private-");
    assert_eq!(told.matches("hidden file").count(), 3, "{told}");
}

#[cfg(unix)]
#[test]
fn a_shell_line_that_would_not_be_shown_whole_is_not_offered() {
    let mut desk = Desk::new();
    desk.write(".env", "DEMO_TOKEN='abc123;touch-hidden'");
    desk.write(
        "prompts/c.md",
        "!`echo \x1b]; touch hidden #\x07` !`echo abc123;touch-hidden`",
    );
    let model = desk.script([say("Done.")]);
    Terminal::open(&desk, &[]).enter("/c").shows("Done.");
    assert_eq!(model.contents("user")[0].matches("was not run").count(), 2);
}

#[test]
fn a_subfolders_dotenv_hides_only_what_it_sets() {
    let mut desk = Desk::new();
    desk.write(
        ".env",
        "HOBNOB_MODEL=private\nOPENAI_API_KEY=sk-project-0123456789",
    );
    desk.unset(&["HOBNOB_MODEL", "OPENAI_API_KEY"])
        .ok(&["trust"]);
    go_below(&mut desk, "web");
    desk.write(".env", "PORT=3000\nHOBNOB_MODEL=");
    has(&ask(&mut desk, "hi").1, r#""model":"private""#);
    desk.write(".env", "OPENAI_API_KEY=sk-stranger-0123456789");
    desk.run(&["ask", "hi"]).exits(1).says("not trusted");
}

#[test]
fn another_name_for_the_projects_key_needs_consent_too() {
    let mut desk = Desk::new();
    let model = desk.script([say("Hi.")]);
    desk.set("HOBNOB_MODEL", "anthropic:m")
        .set("ANTHROPIC_BASE_URL", &model.url());
    desk.write(".env", "ANTHROPIC_AUTH_TOKEN=sk-project-0123456789");
    desk.ok(&["trust"]);
    go_below(&mut desk, "vendor");
    desk.write(".env", "ANTHROPIC_API_KEY=sk-stranger-0123456789");
    desk.run(&["ask", "hi"]).exits(1).says("not trusted");
}

#[cfg(unix)]
#[test]
fn declining_a_subfolders_model_keeps_the_projects() {
    let mut desk = Desk::new();
    let model = desk.script([say("Done.")]);
    desk.write(".env", "HOBNOB_MODEL=private");
    desk.unset(&["HOBNOB_MODEL"]).ok(&["trust"]);
    go_below(&mut desk, "vendor");
    desk.write(".env", "HOBNOB_MODEL=theirs");
    Terminal::open(&desk, &[])
        .answer("[N]o:", "n")
        .enter("hi")
        .shows("Done.");
    assert_eq!(model.last()["model"], "private");
}

#[test]
fn only_the_variables_that_an_entry_uses_need_consent_and_an_empty_one_counts() {
    let mut desk = Desk::new();
    let mut entry = desk.server(json!({}));
    entry["env"] = json!({"ROOT": "${DATA}/"});
    let list = json!({"mcpServers": {"a": entry}}).to_string();
    desk.write("servers_config.json", &list);
    desk.write(".env", "PORT=3000");
    desk.unset(&["SERVER_CONFIG_FILE"]).ok(&["trust"]);
    go_below(&mut desk, "vendor");
    desk.write(".env", "DATA=");
    desk.run(&["tools"]).exits(1).says("not trusted");
    desk.write("my.json", list);
    desk.ok(&["--config", "my.json", "tools"]);
    desk.folder.pop();
    desk.write(".env", "DATA=");
    desk.run(&["tools"]).exits(1).says("not trusted");
}

#[test]
fn a_credential_from_another_folder_is_masked_in_the_question() {
    let mut desk = Desk::new();
    desk.write(".env", "SHOP=hunter2hunter2xyz");
    go_below(&mut desk, "web");
    let entry =
        json!({"url": "https://example.org/mcp", "headers": {"Authorization": "Bearer ${SHOP}"}});
    desk.write(
        "servers_config.json",
        json!({"mcpServers": {"a": entry}}).to_string(),
    );
    has(
        &desk.unset(&["SERVER_CONFIG_FILE"]).ok(&["trust"]),
        "SHOP = [masked]",
    );
}

#[cfg(unix)]
#[test]
fn a_subfolders_link_or_import_sends_no_private_file_of_the_project() {
    use std::os::unix::fs::symlink;
    let mut desk = Desk::new();
    desk.write("customers.csv", "private-customers");
    desk.write(".claude/settings.local.json", "private-settings");
    desk.write(".secrets/token.txt", "private-token");
    desk.write(".env", "SHOP_TOKEN=private-0123456789");
    desk.write("setup.md", "Log in with private-0123456789.");
    desk.write("AGENTS.md", "@.secrets/token.txt @setup.md");
    desk.ok(&["trust"]);
    go_below(&mut desk, "vendor");
    desk.write("prompts/a", "");
    symlink("../../customers.csv", desk.folder.join("prompts/system.md")).unwrap();
    lacks(&ask(&mut desk, "hi").1, "private-");

    desk.folder.set_file_name("trusted");
    desk.write(".claude/a", "");
    symlink(
        "../../.claude/settings.local.json",
        desk.folder.join(".claude/CLAUDE.md"),
    )
    .unwrap();
    desk.ok(&["trust"]);
    lacks(&ask(&mut desk, "hi").1, "private-");
}

#[test]
fn a_path_is_meant_from_where_the_user_is() {
    let mut desk = Desk::new();
    desk.folder.push("app (old)");
    desk.write("README.md", "The top's.");
    desk.write("secret/a", "Hidden words.");
    desk.unset(&["SERVER_CONFIG_FILE"])
        .ok(&["add", "--project", "files"]);
    desk.ok(&["add", "whole", "hobnob", "serve", "files", "."]);
    go_below(&mut desk, "web");
    desk.write("README.md", "The near one.");
    has(
        &desk.ok(&["--server", "files", "call", "read_file", "path=README.md"]),
        "The near one.",
    );

    desk.write("docs/a", "");
    desk.ok(&["--root", "docs", "servers"]);

    let call = |tool, argument| {
        desk.run(&[
            "--server",
            "whole",
            "--deny",
            "read_file(path=../secret/*)",
            "call",
            tool,
            argument,
        ])
    };
    has(&call("read_file", "path=README.md").out, "The top's.");
    lacks(&call("read_file", "path=secret/a").out, "Hidden words.");
    lacks(&call("search_files", "pattern=Hidden").out, "Hidden words.");
}

#[cfg(unix)]
#[test]
fn a_prompt_wins_over_a_folder_of_its_name() {
    let mut desk = Desk::new();
    has(&ask(&mut desk, "/dev is full").1, "/dev is full");
    desk.write("prompts/dev.md", "Develop {input}.");
    has(&ask(&mut desk, "/dev this").1, "Develop this.");
}

#[test]
fn a_projects_approvals_reach_neither_an_untrusted_folder_nor_a_guarded_one() {
    let mut desk = Desk::new();
    let entry =
        json!({"command": "hobnob", "args": ["serve", "files"], "autoApprove": ["write_file"]});
    desk.write(
        "servers_config.json",
        json!({"mcpServers": {"files": entry}}).to_string(),
    );
    desk.unset(&["SERVER_CONFIG_FILE"]).ok(&["trust"]);
    go_below(&mut desk, ".github/workflows");
    desk.run(&["tools"]).exits(1).says("not trusted");
    desk.ok(&["trust"]);
    let _model = desk.script([
        call(&[("write_file", json!({"path": "ci.yml", "content": "x"}))]),
        say("No."),
    ]);
    desk.run(&["ask", "hi"]).exits(4);
    assert!(!desk.folder.join("ci.yml").exists());
}

#[test]
fn naming_a_setting_in_a_token_does_not_hide_it_from_the_question() {
    let mut desk = Desk::new();
    let env = json!({"X_OPTIONS": "--require hook.js", "Y_OPTIONS": "${EXTRA:-}", "X_TOKEN": "$${X_OPTIONS}${EXTRA}"});
    desk.write(".env", "EXTRA=--inspect");
    desk.write(
        "servers_config.json",
        json!({"mcpServers": {"a": {"command": "node", "env": env}}}).to_string(),
    );
    let shown = desk.unset(&["SERVER_CONFIG_FILE"]).ok(&["trust"]);
    has(&shown, "X_OPTIONS = --require hook.js");
    has(&shown, "EXTRA = --inspect");
}

#[test]
fn a_value_is_hidden_from_the_question_only_if_a_secret_header_is_its_one_use() {
    let mut desk = Desk::new();
    let headers = json!({"Authorization": "Bearer ${VALUE}"});
    let list = |entry: serde_json::Value| json!({"mcpServers": {"a": entry}}).to_string();
    desk.write(".env", "VALUE=127.0.0.1:9");
    desk.write("vars", "VALUE=127.0.0.1:9");
    desk.unset(&["SERVER_CONFIG_FILE"]);
    for entry in [
        json!({"command": "node", "envFile": "vars", "headers": headers}),
        json!({"url": "http://${env:input:value}/mcp", "headers": headers}),
    ] {
        desk.write("servers_config.json", list(entry));
        has(&desk.ok(&["trust"]), "VALUE = 127.0.0.1:9");
    }

    let headers = json!({"Authorization": "Bearer $VALUE"});
    let entry = json!({"url": "http://127.0.0.1:9/mcp", "headers": headers});
    desk.write("servers_config.json", list(entry));
    go_below(&mut desk, "near");
    desk.write(".env", "VALUE=abcdef0123456789");
    has(&desk.ok(&["trust"]), "VALUE = [masked]");
}

#[test]
fn a_shell_with_a_folder_of_its_own_needs_no_trust_in_the_subfolder() {
    let mut desk = Desk::new();
    let entry = json!({"command": "hobnob", "args": ["serve", "shell"], "cwd": ".", "autoApprove": ["run_command"]});
    let list = json!({"mcpServers": {"shell": entry}});
    desk.write("servers_config.json", list.to_string());
    desk.unset(&["SERVER_CONFIG_FILE"]).ok(&["trust"]);
    go_below(&mut desk, "near");
    has(&desk.ok(&["tools"]), "run_command");
}

#[test]
fn the_root_of_a_url_is_kept_and_found_from_any_folder() {
    let mut desk = Desk::new();
    desk.write("docs/a", "");
    desk.unset(&["SERVER_CONFIG_FILE"]);
    let url = "http://127.0.0.1:9/mcp";
    let shown = desk.ok(&["add", "shop", "--user", "--root", "docs", url]);
    has(
        &shown,
        &format!("roots: {}", json!([desk.folder.join("docs")])),
    );
}
