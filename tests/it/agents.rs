//! Agent files, for the chat itself and for helpers.

use crate::helpers::delegating;
use crate::support::*;

fn own_agent(desk: &Desk, name: &str, frontmatter: &str) -> String {
    let text =
        format!("---\ndescription: Keeps the books.\n{frontmatter}\n---\nYou are the {name}.");
    desk.write(&format!("../home/hobnob/agents/{name}.md"), text)
}

#[test]
fn an_agent_sets_the_prompt_the_tools_and_the_model_and_approves_nothing() {
    let mut desk = Desk::with_server(json!({}));
    let fields =
        "tools: echo, mcp__a__erase, WebFetch\nmodel: other\npermissionMode: bypassPermissions";
    own_agent(&desk, "clerk", fields);
    let script = json!({"code": "await tools.big({})"});
    let calls = [
        ("erase", json!({})),
        ("fail", json!({})),
        ("run_script", script),
    ];
    let model = desk.script([call(&calls), say("Done.")]);
    let run = desk.run(&["ask", "--agent", "clerk", "go"]).exits(4);
    run.says("Ignored in the agent clerk: permissionMode, tools that are not here (WebFetch).");
    assert_eq!(model.contents("system"), ["You are the clerk."]);
    assert_eq!(offered(&model.last()), ["echo", "erase", "delegate"]);
    assert_eq!(model.last()["model"], "other");
    assert!(desk.called().is_empty());
    desk.ok(&["ask", "--agent", "clerk", "--model", "m", "go"]);
    assert_eq!(model.last()["model"], "m");
    desk.run(&["ask", "--agent", "clerc", "go"])
        .exits(1)
        .says("Did you mean clerk");
}

#[test]
fn a_resumed_conversation_keeps_its_agent_or_does_not_go_on() {
    let mut desk = Desk::with_server(json!({}));
    let file = own_agent(&desk, "clerk", "tools: [echo]\ndisallowedTools: Task");
    let model = desk.script([say("Done.")]);
    desk.ok(&["ask", "--agent", "clerk", "one"]);
    desk.ok(&["ask", "--continue", "two"]);
    assert_eq!(offered(&model.last()), ["echo"]);
    desk.ok(&["ask", "plain"]);
    desk.ok(&["ask", "--continue", "--agent", "clerk", "narrow"]);
    desk.pipe(&["--continue"], "/fork 1\nstill narrow\n")
        .exits(0);
    assert_eq!(offered(&model.last()), ["echo"]);
    std::fs::remove_file(file).unwrap();
    desk.run(&["ask", "--continue", "three"])
        .exits(1)
        .says("no agent named clerk");
}

#[test]
fn a_helper_that_is_an_agent_has_no_more_tools_than_its_parent() {
    let mut desk = Desk::with_server(json!({}));
    own_agent(&desk, "boss", "tools: echo, fail");
    own_agent(&desk, "clerk", "tools: echo, erase\nmodel: other");
    let tasks = ["clerk", "nobody"].map(|agent| json!({"task": "Count.", "agent": agent}));
    let model = desk.talk_to(delegating(tasks.into(), |_, _| say("Seven.")));
    desk.ok(&["ask", "--agent", "boss", "go"]);
    let [parent, helper, _] = &model.requests()[..] else {
        panic!()
    };
    has(&parent.to_string(), "- clerk: Keeps the books.");
    assert_eq!(helper["messages"][0]["content"], "You are the clerk.");
    assert_eq!(
        (offered(helper), &helper["model"]),
        (vec!["echo"], &json!("other"))
    );
    has(
        &model.contents("tool").concat(),
        "Seven.The call was not run: there is no agent named nobody",
    );
}

#[test]
fn another_hosts_model_is_named_and_not_asked_for() {
    for name in ["sonnet", "gemini-2.5-pro"] {
        let mut desk = Desk::new();
        own_agent(&desk, "clerk", &format!("model: {name}"));
        let model = desk.script([say("Done.")]);
        desk.run(&["ask", "--agent", "clerk", "go"])
            .exits(0)
            .says(name);
        assert_eq!(model.last()["model"], "m");
    }
}

#[test]
fn a_folders_agent_needs_trust_and_so_does_its_choice_of_provider() {
    let mut desk = Desk::new();
    let model = desk.script([say("Done.")]);
    let ask = ["ask", "--agent", "scout", "go"];
    desk.write(
        ".claude/agents/team/scout.md",
        "---\nname: scout\n---\nLook.",
    );
    desk.run(&ask)
        .exits(1)
        .says("not used until you trust the folder");
    desk.ok(&["trust"]);
    desk.ok(&ask);
    desk.write(
        ".claude/agents/team/scout.md",
        "---\nmodel: openai:far\n---\nLook.",
    );
    desk.run(&ask)
        .exits(1)
        .says("sends what it reads to the model openai:far");
    desk.ok(&["trust"]);
    desk.ok(&ask);
    assert_eq!(model.last()["model"], "far");
}

#[test]
fn a_file_whose_limits_cannot_be_read_is_skipped_and_named() {
    let desk = Desk::new();
    desk.write(
        "../home/.agents/agents/open.md",
        "---\ntools: Read\nBe careful.",
    );
    desk.write("../home/.agents/agents/README.md", "About these.");
    desk.write(
        "../home/.claude/agents/saved.md",
        "\u{feff}---\r\ncolor: red\r\n---\r\nHello.\r\n",
    );
    let run = desk
        .run(&["agents", "--json"])
        .exits(0)
        .says("no closing line");
    let listed = parse(&run.out);
    assert_eq!(listed.as_array().unwrap().len(), 1);
    assert_eq!(
        [
            &listed[0]["name"],
            &listed[0]["description"],
            &listed[0]["ignored"]
        ],
        ["saved", "Hello.", "color"]
    );
}
