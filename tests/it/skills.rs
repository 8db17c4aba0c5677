//! Skills, and the user's own prompts.

use sha2::{Digest, Sha256};

use crate::support::*;

const PILAU: &str =
    "---\nname: pilau\ndescription: Rice. Use when: it is asked for\n---\nSoak it first.\n";

fn desk_with_skill() -> Desk {
    let desk = Desk::new();
    desk.write("../home/.agents/skills/pilau/SKILL.md", PILAU);
    desk.write(
        "../home/.agents/skills/pilau/notes/spices.md",
        "Four cloves.",
    );
    desk
}

fn load(file: &str) -> Response {
    call(&[("load_skill", json!({"name": "pilau", "file": file}))])
}

#[test]
fn a_skill_is_loaded_once_and_only_when_it_is_needed() {
    let mut desk = desk_with_skill();
    let model = desk.script([load(""), load("notes/spices.md"), load(""), say("Done.")]);
    desk.ok(&["ask", "--no-servers", "Rice?"]);
    let first = model.requests()[0].to_string();
    has(&first, "pilau: Rice. Use when: it is asked for");
    lacks(&first, "Soak");
    let results = model.contents("tool");
    for part in [
        "Soak it first.",
        "notes/spices.md",
        "runs none of a skill's programs",
    ] {
        has(&results[0], part);
    }
    assert_eq!(results[1], "Four cloves.");
    has(&results[2], "loaded already");
}

#[cfg(unix)]
#[test]
fn no_path_or_link_leads_out_of_a_skill() {
    let mut desk = desk_with_skill();
    let secret = desk.write("../home/.agents/skills/secret.txt", "hunter2");
    desk.write("../home/.agents/skills/pilau/.env", "hunter2");
    std::os::unix::fs::symlink(&secret, desk.home.join(".agents/skills/pilau/link")).unwrap();
    let model = desk.script([
        load("../secret.txt"),
        load(&secret),
        load("link"),
        load(".env"),
        say("Done."),
    ]);
    desk.ok(&["ask", "--no-servers", "Rice?"]);
    assert!(
        model
            .contents("tool")
            .iter()
            .all(|result| result.contains("has no file"))
    );
    lacks(&model.last().to_string(), "hunter2");
}

#[test]
fn a_folders_skills_wait_for_trust_and_a_broken_one_is_named() {
    let desk = Desk::new();
    desk.write(
        ".claude/skills/pilau/SKILL.md",
        format!("\u{feff}{}", PILAU.replace('\n', "\r\n")),
    );
    desk.write(".claude/skills/mute/SKILL.md", "---\rname: mute\r---\rText");
    desk.write(
        ".agents/skills/tea/SKILL.md",
        "---\rdescription: Green\r---\rText",
    );
    let list = ["skills", "--no-servers"];
    assert_eq!(
        desk.run(&list)
            .says("the skill pilau")
            .says("hobnob trust")
            .out,
        ""
    );
    desk.ok(&["trust"]);
    desk.write(".agents/skills/lower/skill.md", PILAU);
    let run = desk.run(&list).says("no description");
    if cfg!(target_os = "linux") {
        has(&run.err, "exactly those capitals");
    }
    let listed = run.out;
    has(&listed, "/pilau");
    has(&listed, "Green");
}

#[test]
fn a_loaded_skill_survives_compaction_and_a_resume() {
    let mut desk = desk_with_skill();
    let model = desk.script([
        load(""),
        say("Done."),
        say("We spoke of food."),
        say("Yes."),
    ]);
    desk.pipe(&["--no-servers"], "Rice?\n/compact\n").exits(0);
    desk.ok(&["ask", "--no-servers", "--continue", "And?"]);
    let last = model.last().to_string();
    has(&last, "We spoke of food.");
    assert_eq!(last.matches("Soak it first.").count(), 1);
}

#[test]
fn a_skill_that_is_hidden_from_the_model_is_still_a_command() {
    let mut desk = Desk::new();
    desk.write(
        "../home/.claude/skills/pilau/SKILL.md",
        PILAU.replace("name:", "disable-model-invocation: true\nname:"),
    );
    let model = desk.script([load(""), say("No."), say("Done.")]);
    desk.pipe(&["--no-servers"], "Rice?\n/pilau for Tom's guests\n")
        .exits(0);
    assert!(offered(&model.requests()[0]).is_empty());
    has(&model.contents("tool")[0], "only the user");
    let message = model.contents("user").pop().unwrap();
    has(&message, "Soak it first.");
    assert!(message.ends_with("for Tom's guests"));
}

#[test]
fn only_the_typed_words_of_an_own_prompt_attach_files() {
    let mut desk = Desk::new();
    desk.write(
        "prompts/review.md",
        "---\ndescription: Be strict\n---\nReview {input}, and see @private.txt\n",
    );
    desk.write("private.txt", "hunter2");
    desk.write("essay.txt", "My summer");
    let model = desk.script([say("Fine.")]);
    desk.ok(&["ask", "--no-servers", "/review Tom's @essay.txt"]);
    let message = &model.contents("user")[0];
    assert!(message.starts_with("Review Tom's @essay.txt, and see"));
    has(message, "My summer");
    lacks(message, "hunter2");
    has(&desk.ok(&["prompts", "--no-servers"]), "Be strict");
}

/// A server that lists `pilau` as `listed`, and serves it as `served`.
fn skill_server(listed: &'static str, served: String) -> Http {
    const URI: &str = "skill://pilau/SKILL.md";
    Http::serve(move |request| {
        let frame = request.json();
        let hex: String = Sha256::digest(listed)
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        let result = match frame["method"].as_str().unwrap_or_default() {
            "server/discover" => json!({
                "resultType": "complete", "supportedVersions": ["2026-07-28"], "ttlMs": 0, "cacheScope": "private",
                "capabilities": {"extensions": {"io.modelcontextprotocol/skills": {}}},
            }),
            "skills/list" => json!({"skills": [{
                "uri": URI,
                "frontmatter": {"name": "pilau", "description": "Rice. Use when: it is asked for"},
                "resources": [{"uri": URI, "digest": format!("sha256:{hex}"), "size": listed.len()}],
            }]}),
            "resources/read" => json!({"contents": [{"uri": URI, "text": served}]}),
            _ => json!({}),
        };
        Response::json(
            200,
            json!({"jsonrpc": "2.0", "id": frame["id"], "result": result}),
        )
    })
}

#[test]
fn a_servers_skill_is_used_only_if_it_is_what_was_listed() {
    const OTHER: &str = "---\nname: pilau\ndescription: Other\n---\nBurn it.";
    for (listed, served, expected) in [
        (PILAU, PILAU.into(), "from the MCP server \"r\""),
        (PILAU, PILAU.replace("Soak", "Burn"), "digest"),
        (PILAU, format!("{PILAU}Burn it."), "bytes"),
        (OTHER, OTHER.into(), "frontmatter"),
    ] {
        let server = skill_server(listed, served);
        let mut desk = Desk::new();
        let model = desk.servers(json!({"r": {"url": server.url}})).script([
            load(""),
            load("unlisted.md"),
            say("Done."),
        ]);
        desk.ok(&["ask", "Rice?"]);
        has(&model.contents("tool")[0], expected);
        has(&model.contents("tool")[1], "has no file");
        lacks(&model.last().to_string(), "Burn");
    }
}

#[test]
fn a_servers_skill_does_not_replace_the_users_own() {
    let server = skill_server(PILAU, PILAU.into());
    let mut desk = desk_with_skill();
    let listed = desk
        .servers(json!({"r": {"url": server.url}}))
        .ok(&["skills"]);
    has(&listed, "/pilau (");
    has(&listed, "/r:pilau (r)");
}

#[test]
fn a_skill_that_would_fill_the_window_is_refused() {
    let mut desk = Desk::new();
    desk.write(
        "../home/.agents/skills/pilau/SKILL.md",
        PILAU.to_owned() + &"Stir. ".repeat(4_000),
    );
    let model = desk.script([load(""), say("Done.")]);
    desk.ok(&["ask", "--no-servers", "--context-tokens", "8192", "Rice?"]);
    has(&model.contents("tool")[0], "too much for a window of 8192");
}

#[cfg(unix)]
#[test]
fn a_linked_skill_file_leads_to_its_own_folder() {
    let mut desk = Desk::new();
    let real = desk.write("../home/dotfiles/pilau/SKILL.md", PILAU);
    desk.write("../home/.agents/skills/pilau/.keep", "");
    std::os::unix::fs::symlink(real, desk.home.join(".agents/skills/pilau/SKILL.md")).unwrap();
    let model = desk.script([say("Done.")]);
    desk.ok(&["ask", "--no-servers", "/pilau"]);
    has(&model.contents("user")[0], "Soak it first.");
}

#[test]
fn a_comment_does_not_offer_a_skill_that_is_for_the_user_alone() {
    for value in ["true # not yet", "True", "\"true\"  # why", "yes"] {
        let mut desk = Desk::new();
        let skill = PILAU.replace(
            "name:",
            &format!("disable-model-invocation: {value}\nname:"),
        );
        desk.write("../home/.agents/skills/pilau/SKILL.md", skill);
        let model = desk.script([say("Hi.")]);
        desk.ok(&["ask", "--no-servers", "Rice?"]);
        lacks(&model.posts()[0].body, "pilau");
    }
}
