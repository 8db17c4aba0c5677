//! The bundled servers that stay on this computer, and serving over HTTP.

mod files;
#[cfg(target_os = "linux")]
mod shell;
mod sqlite;

use crate::support::*;

fn desk_with(args: &[&str]) -> Desk {
    let mut desk = Desk::new();
    desk.servers(json!({"s": bundled(args)}));
    desk
}

fn query(desk: &Desk, tool: &str, sql: &str) -> desk::Run {
    desk.run(&["call", tool, &format!("query={sql}")])
}

#[test]
fn times_convert_across_daylight_saving() {
    let desk = desk_with(&["time"]);
    let convert = |time: &str| {
        desk.run(&[
            "call",
            "convert_time",
            "source_timezone=America/New_York",
            &format!("time={time}"),
            "target_timezone=Asia/Kolkata",
        ])
    };
    let summer = parse(&convert("2026-07-01 20:00").out);
    assert_eq!(
        (&summer["target"]["datetime"], &summer["source"]["is_dst"]),
        (&json!("2026-07-02T05:30:00+05:30"), &json!(true))
    );
    assert_eq!(summer["time_difference"], "+9.5h");
    has(&convert("2026-03-08 02:30").exits(1).out, "does not exist");
    has(&convert("2026-11-01 01:30").exits(0).out, "occurs twice");
    has(&convert("27-01-02 10:00").exits(1).out, "YYYY-MM-DD");
    has(&convert("3 pm").exits(0).out, "T15:00:00");
    has(&convert("25:00").exits(1).out, "HH:MM");
    has(
        &desk
            .run(&["call", "get_current_time", "timezone=New Yrok"])
            .exits(1)
            .out,
        "America/New_York",
    );
}

#[test]
fn sqlite_itself_refuses_what_a_tool_may_not_do() {
    let desk = desk_with(&["sqlite"]);
    let other_files = [
        "ATTACH 'other.db' AS o",
        "ATTACH 'other' || '.db' AS o",
        "VACUUM INTO 'other.db'",
        "PRAGMA temp_store_directory = '.'",
    ];
    let changes = [
        "WITH x AS (SELECT 1) DELETE FROM memes RETURNING id",
        "/* SELECT */ DROP TABLE memes",
        "SELECT 1; DELETE FROM memes",
        "PRAGMA user_version = 5",
        "PRAGMA journal_mode = WAL",
    ];
    for sql in other_files.iter().chain(&changes) {
        query(&desk, "read_query", sql).exits(1);
        query(&desk, "create_table", sql).exits(1);
    }
    other_files
        .iter()
        .for_each(|sql| drop(query(&desk, "write_query", sql).exits(1)));
    assert!(!desk.folder.join("other.db").exists());
    has(
        &query(&desk, "write_query", "vacuum").exits(1).out,
        "Not allowed",
    );
    assert_eq!(
        query(
            &desk,
            "read_query",
            "WITH m AS (SELECT * FROM memes) SELECT count(*) n FROM m;"
        )
        .out,
        "[{\"n\":3}]\n"
    );
    has(
        &desk.ok(&["call", "describe_table", "table_name=students"]),
        "enrollment_date",
    );
    desk.run(&[
        "call",
        "describe_table",
        "table_name=x'); DROP TABLE memes; --",
    ])
    .exits(1);
}

#[test]
fn a_missing_database_is_made_only_by_a_write() {
    let desk = desk_with(&["sqlite", "--db-path", "new.db"]);
    query(&desk, "write_query", "INSERT INTO t VALUES (1)").exits(1);
    has(
        &desk.run(&["call", "list_tables"]).exits(1).out,
        "is missing",
    );
    query(
        &desk,
        "create_table",
        "CREATE TABLE t (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE)",
    )
    .exits(0);
    has(
        &query(
            &desk,
            "write_query",
            "INSERT INTO t (name) VALUES ('a'), ('b')",
        )
        .out,
        "2 rows changed",
    );
    assert_eq!(desk.ok(&["call", "list_tables"]), "[{\"name\":\"t\"}]\n");
    has(
        &desk
            .pipe(
                &[],
                "/call append_insight insight='Tea sells'\n/resources memo://insights\n",
            )
            .exits(0)
            .out,
        "- Tea sells",
    );
    lacks(
        &desk_with(&["sqlite", "--read-only"]).ok(&["tools"]),
        "write_query",
    );
}

#[test]
fn twenty_clients_share_one_server() {
    let desk = Desk::new();
    let (_server, url) = desk.serve(&["sqlite"], "0");
    std::thread::scope(|scope| {
        for client in 0..20 {
            let (desk, url) = (&desk, &url);
            scope.spawn(move || {
                let insert = format!(
                    "query=INSERT INTO students (name) VALUES ('client {client}') RETURNING name"
                );
                assert_eq!(
                    parse(&desk.ok(&["--connect", url, "call", "write_query", &insert])),
                    json!([{"name": format!("client {client}")}])
                );
            });
        }
    });
    has(
        &desk.ok(&[
            "--connect",
            &url,
            "call",
            "read_query",
            "query=SELECT count(*) FROM students",
        ]),
        ":24}",
    );
}

#[test]
fn http_refuses_foreign_pages_and_missing_tokens() {
    let mut desk = Desk::new();
    desk.run(&["serve", "time", "--http", "0.0.0.0:0"])
        .exits(1)
        .says("HOBNOB_HTTP_TOKEN");
    let (_server, url) = desk
        .set("HOBNOB_HTTP_TOKEN", "open-sesame")
        .serve(&["time"], "0");
    assert!(url.starts_with("http://127.0.0.1:"));
    for (header, status) in [
        (("origin", "https://example.org"), 403),
        (("origin", "null"), 403),
        (("host", "example.org"), 403),
        (("authorization", "Bearer no"), 401),
    ] {
        assert_eq!(fetch(&url, &[header]).0, status, "{header:?}");
    }
    desk.servers(
        json!({"t": {"url": url, "headers": {"Authorization": "Bearer $HOBNOB_HTTP_TOKEN"}}}),
    );
    has(&desk.ok(&["tools"]), "convert_time");
    desk.set("HOBNOB_HTTP_TOKEN", "wrong")
        .run(&["tools"])
        .exits(3)
        .says("refused the Authorization header");
}
