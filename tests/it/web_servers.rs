//! The GitHub server against a stand-in, and the Wikipedia answers that a local MediaWiki cannot give.

mod wikipedia;

use crate::support::*;

/// `real::github_description` checks these replies against GitHub's own description of its API.
pub fn github() -> Http {
    let replies = parse(&std::fs::read_to_string(fixture("github.json")).unwrap());
    Http::serve(
        move |request| match (request.url.path(), request.header("authorization")) {
            (_, "Bearer revoked-token") => {
                Response::json(401, json!({"message": "Bad credentials"}))
            }
            (_, "Bearer spent-token") => {
                Response::json(403, json!({"message": "API rate limit exceeded"}))
                    .with_header("x-ratelimit-remaining", "0")
                    .with_header("x-ratelimit-reset", "1800000000")
            }
            ("/search/repositories", _) => Response::json(200, replies["search"].clone()),
            ("/repos/octo/kettle/readme", _) => Response::json(200, replies["readme"].clone()),
            ("/repos/octo/bare", _) => Response::json(200, replies["repository"].clone()),
            _ => Response::json(404, replies["not_found"].clone()),
        },
    )
}

fn github_desk(api: &Http, env: Value) -> Desk {
    let (mut desk, mut server) = (Desk::new(), bundled(&["github", "--api-url", &api.url]));
    server["env"] = env;
    desk.servers(json!({"github": server}));
    desk
}

#[test]
fn github_finds_repositories_and_sections() {
    let api = github();
    let desk = github_desk(&api, json!({"GITHUB_TOKEN": "${GITHUB_TOKEN:-}"}));
    desk.write(".env", "ANTHROPIC_API_KEY=not-for-the-server");
    desk.ok(&["tools"]);
    assert!(api.requests().is_empty());
    has(
        &desk.ok(&["call", "repo_search", "query=tea & language:rust"]),
        "octo/kettle",
    );
    let request = &api.requests()[0];
    assert_eq!(
        [
            request.parameter("q"),
            request.parameter("per_page"),
            request.header("authorization").into()
        ],
        ["tea & language:rust", "5", ""]
    );
    for repo in [
        "octo/kettle",
        "https://github.com/octo/kettle/tree/main#readme",
        "git@github.com:octo/kettle.git",
    ] {
        let found = desk.ok(&[
            "call",
            "readme_query",
            &format!("repo={repo}"),
            "query=how to install",
        ]);
        assert!(
            found.starts_with("From the README")
                && found.ends_with("## Kettle > Installing\n\nPlug it in.\n"),
            "{found}"
        );
    }
}

#[test]
fn github_failures_are_clear() {
    let api = github();
    for (token, repo, cause) in [
        ("", "octo/bare", "has no README"),
        ("", "octo/gone", "was not found"),
        ("", "../user", "neither owner/repo"),
        ("revoked-token", "octo/kettle", "Check GITHUB_TOKEN"),
        (
            "spent-token",
            "octo/kettle",
            "resets at 2027-01-15 08:00:00 UTC",
        ),
    ] {
        has(
            &github_desk(&api, json!({"GITHUB_TOKEN": token}))
                .run(&["call", "readme_query", &format!("repo={repo}"), "query=x"])
                .exits(1)
                .out,
            cause,
        );
    }
}

#[test]
fn a_search_that_did_not_happen_is_not_one_with_no_match() {
    for (body, cause) in [
        (json!("<html>Sign in</html>"), "not that of GitHub's API"),
        (
            json!({"incomplete_results": true, "items": []}),
            "timed out",
        ),
    ] {
        let api = Http::serve(move |_| Response::json(200, body.clone()));
        has(
            &github_desk(&api, json!({}))
                .run(&["call", "repo_search", "query=x"])
                .out,
            cause,
        );
    }
}

#[test]
fn claude_answers_from_the_sections_when_given_a_key() {
    let (api, claude) = (
        github(),
        Model::script([crate::models::plain_answer("messages")]),
    );
    let desk = github_desk(
        &api,
        json!({"ANTHROPIC_API_KEY": "key-of-claude", "ANTHROPIC_BASE_URL": claude.url()}),
    );
    assert!(
        desk.ok(&["call", "readme_query", "repo=octo/kettle", "query=install"])
            .starts_with("Done.")
    );
    has(&claude.posts()[0].body, "Plug it in.");
}

/// Coordinates and disambiguation come from extensions that Debian's MediaWiki does not have.
#[test]
fn wikipedia_reads_coordinates_disambiguation_and_limits() {
    let api = Http::serve(|request| {
        let page = match (&*request.parameter("titles"), &*request.parameter("prop")) {
            ("Oslo", _) => {
                json!({"pageid": 1, "title": "Oslo", "extract": "A city.", "coordinates": [{"lat": 59.9, "lon": 10.75}]})
            }
            ("Mercury", "links") => {
                json!({"links": [{"title": "Mercury (planet)"}, {"title": "Mercury (element)"}]})
            }
            ("Mercury", _) => {
                json!({"pageid": 2, "title": "Mercury", "pageprops": {"disambiguation": ""}})
            }
            _ => return refuse(429, "").with_header("retry-after", "700"),
        };
        Response::json(200, json!({"query": {"pages": [page]}}))
    });
    let mut desk = Desk::new();
    desk.servers(json!({"w": bundled(&["wikipedia", "--api-url", &api.url])}));
    assert_eq!(
        parse(&desk.ok(&["call", "place", "name=Oslo"]))["coordinates"],
        json!({"latitude": 59.9, "longitude": 10.75})
    );
    has(
        &desk
            .run(&["call", "characterDetails", "name=Mercury"])
            .exits(1)
            .out,
        "Mercury (planet); Mercury (element)",
    );
    has(
        &desk
            .run(&["call", "search_articles", "topic=x"])
            .exits(1)
            .out,
        "in 700 seconds",
    );
    has(api.requests()[0].header("user-agent"), "hobnob/");

    let model = desk.script([say("Guess.")]);
    desk.ok(&["ask", "/generate_wiki_game_prompt topic=tea"]);
    has(
        &model.contents("user")[0],
        "about tea, at medium difficulty",
    );
}
