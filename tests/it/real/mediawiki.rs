//! The Wikipedia server on a real MediaWiki, and all bundled servers under the official Python client.

use super::*;

const PAGES: [(&str, &str); 4] = [
    (
        "Ada Lovelace",
        "'''Ada Lovelace''' was a mathematician & writer.\n\n== Work ==\nShe wrote about the engine.",
    ),
    ("Countess of Lovelace", "#REDIRECT [[Ada Lovelace]]"),
    ("AC/DC", "A band from Sydney."),
    ("東京", "日本の首都。"),
];

/// The server, and the URL of its API.
fn mediawiki(desk: &Desk) -> (Running, String) {
    let (port, settings) = (free_port(), desk.home.join("LocalSettings.php"));
    let php = |script: &str| {
        let mut command = Command::new("php");
        command
            .env("MW_CONFIG_FILE", &settings)
            .current_dir("/usr/share/mediawiki")
            .arg(script);
        command
    };
    let mut install = php("maintenance/install.php");
    install.args([
        "--dbtype=sqlite",
        "--pass=a-long-test-password",
        "--scriptpath=",
        "--extensions=TextExtracts",
    ]);
    install
        .arg(format!("--server=http://127.0.0.1:{port}"))
        .arg("--dbpath")
        .arg(&desk.home)
        .arg("--confpath")
        .arg(&desk.home);
    output(install.args(["Test", "Admin"]), "");
    // Debian points the cache at a folder that only its web server may write.
    std::fs::write(
        &settings,
        std::fs::read_to_string(&settings).unwrap() + "\n$wgCacheDirectory = __DIR__;\n",
    )
    .unwrap();
    PAGES
        .iter()
        .for_each(|(title, text)| _ = output(php("maintenance/edit.php").arg(title), text));
    (
        listening(php("-S").arg(format!("127.0.0.1:{port}")), &port),
        format!("http://127.0.0.1:{port}/api.php"),
    )
}

#[test]
#[ignore = "second tier"]
fn the_wikipedia_server_reads_a_real_mediawiki() {
    let mut desk = real_desk();
    let (wiki, url) = mediawiki(&desk);
    desk.servers(json!({"w": bundled(&["wikipedia", "--api-url", &url])}));
    has(
        &desk.ok(&["call", "search_articles", "topic=mathematician"]),
        "- Ada Lovelace: ",
    );
    let article = desk.ok(&[
        "call",
        "get_article_content",
        "article_title=Countess of Lovelace",
    ]);
    assert!(
        article.contains("(redirected from Countess") && article.contains("about the engine"),
        "{article}"
    );
    assert_eq!(
        parse(&desk.ok(&["call", "characterDetails", "name=ada_Lovelace"]))["summary"],
        "Ada Lovelace was a mathematician & writer."
    );
    has(
        &desk.ok(&["call", "characterDetails", "name=AC/DC"]),
        "Sydney",
    );
    has(&desk.ok(&["call", "place", "name=東京"]), "日本の首都");
    has(
        &desk.run(&["call", "place", "name=Sydney"]).exits(1).out,
        "no page titled 'Sydney'. A search finds: AC/DC",
    );
    has(
        &desk.run(&["call", "place", "name=a[b"]).exits(1).out,
        "cannot be the title",
    );

    has(
        &desk.ok(&["call", "search_articles", "topic=../../band"]),
        "AC/DC",
    );
    drop(wiki);
    has(
        &desk.ok(&["read", "wiki://topics"]),
        "wiki://..%2F..%2Fband",
    );
    has(&desk.ok(&["read", "wiki://..%2F..%2Fband"]), "AC/DC");
    desk.run(&["read", "wiki://unsearched"])
        .exits(1)
        .says("search_articles");
    Terminal::open(&desk, &[])
        .enter("/resources")
        .shows("{topic}")
        .at_prompt()
        .press("@wiki://ma\t")
        .shows("@wiki://mathematician");
}

#[test]
#[ignore = "second tier"]
fn the_python_client_uses_every_bundled_server() {
    let desk = real_desk();
    let ((_wiki, wiki), github) = (mediawiki(&desk), crate::web_servers::github());
    for (server, tool, arguments, expected) in [
        (
            &["time"][..],
            "get_current_time",
            json!({"timezone": "Asia/Kolkata"}),
            "+05:30",
        ),
        (
            &["sqlite"],
            "read_query",
            json!({"query": "SELECT * FROM memes"}),
            "Boromir",
        ),
        (
            &["wikipedia", "--api-url", &wiki],
            "characterDetails",
            json!({"name": "Ada Lovelace"}),
            "mathematician",
        ),
        (
            &["github", "--api-url", &github.url],
            "repo_search",
            json!({"query": "tea"}),
            "octo/kettle",
        ),
    ] {
        let (_server, url) = desk.serve(server, "0");
        for target in [[&[desk::BINARY, "serve"], server].concat(), vec![&url]] {
            has(
                &output(
                    python("sdk_client.py")
                        .args([tool, &arguments.to_string()])
                        .args(target)
                        .env_clear()
                        .envs(&desk.env),
                    "",
                ),
                expected,
            );
        }
    }
}
