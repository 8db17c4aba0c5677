//! The SQLite server loses nothing unreported, keeps its limits, and reads damaged files.

use rusqlite::Connection;

use super::{desk_with, query};
use crate::support::*;

const AUTHORS: &str = "CREATE TABLE authors (id INTEGER PRIMARY KEY, name UNIQUE);
    INSERT INTO authors VALUES (1, 'Ada'), (2, 'Hedy');";
const BOOKS: &str = "CREATE TABLE books (author REFERENCES authors ON DELETE CASCADE);
    INSERT INTO books VALUES (1), (1), (2);";
const ENDLESS: &str = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)";
/// A single call of a function that takes many minutes, during which SQLite looks for no interruption.
const ONE_SLOW_STEP: &str =
    "instr(printf('%.*c', 40000000, 'a'), printf('%.*c', 20000000, 'a') || 'b')";

fn database(script: &[&str]) -> Desk {
    let desk = desk_with(&["sqlite", "--db-path", "a.db"]);
    open(&desk).execute_batch(&script.concat()).unwrap();
    desk
}

fn open(desk: &Desk) -> Connection {
    Connection::open(desk.folder.join("a.db")).unwrap()
}

/// Every `~` in the script becomes a Latin-1 `é`.
fn latin_1_database(script: &str) -> Desk {
    let desk = database(&[&script.replace('~', "QzQ")]);
    let mut bytes = std::fs::read(desk.folder.join("a.db")).unwrap();
    while let Some(at) = bytes.windows(3).position(|window| window == b"QzQ") {
        bytes[at..at + 3].copy_from_slice(b"_\xe9_");
    }
    desk.write("a.db", bytes);
    desk
}

#[track_caller]
fn read(desk: &Desk, sql: &str) -> Value {
    parse(&query(desk, "read_query", sql).exits(0).out)
}

#[track_caller]
fn write(desk: &Desk, sql: &str) -> String {
    query(desk, "write_query", sql)
        .exits(0)
        .out
        .trim_end()
        .into()
}

#[track_caller]
fn rows_in(desk: &Desk, table: &str) -> Value {
    read(desk, &format!("SELECT count(*) n FROM {table}"))[0]["n"].take()
}

#[test]
fn rebuilding_a_table_keeps_its_children() {
    let desk = database(&[AUTHORS, BOOKS, "CREATE INDEX by_name ON authors (name);"]);
    has(
        &query(&desk, "write_query", "PRAGMA foreign_keys=OFF")
            .exits(1)
            .out,
        "go on without this step",
    );
    write(
        &desk,
        "CREATE TABLE new (id INTEGER PRIMARY KEY, name TEXT NOT NULL)",
    );
    write(&desk, "INSERT INTO new SELECT * FROM authors");
    assert_eq!(
        write(&desk, "DROP TABLE authors"),
        "Done. Dropped authors and its 2 rows. Dropped with it: index by_name. \
        The rows of books were kept, and refer to a missing table until another is named authors."
    );
    assert_eq!(write(&desk, "ALTER TABLE new RENAME TO authors"), "Done.");
    assert_eq!(rows_in(&desk, "books"), 3);
    has(
        &query(&desk, "write_query", "INSERT INTO books VALUES (9)")
            .exits(1)
            .out,
        "FOREIGN KEY",
    );
}

#[test]
fn a_backup_in_a_temporary_table_is_refused() {
    let desk = database(&[AUTHORS]);
    for table in ["TEMP TABLE backup", "TABLE temp.backup"] {
        let sql = format!("CREATE {table} AS SELECT * FROM authors");
        has(
            &query(&desk, "write_query", &sql).exits(1).out,
            "gone by the next call",
        );
    }
}

#[test]
fn a_cascade_is_counted() {
    assert_eq!(
        write(&database(&[AUTHORS, BOOKS]), "DELETE FROM authors"),
        "Done. 5 rows changed: 2 deleted from authors, 3 deleted from books."
    );
}

#[test]
fn set_null_is_counted() {
    assert_eq!(
        write(
            &database(&[AUTHORS, &BOOKS.replace("CASCADE", "SET NULL")]),
            "DELETE FROM authors WHERE id = 1"
        ),
        "Done. 3 rows changed: 1 deleted from authors, 2 updated in books."
    );
}

#[test]
fn what_a_views_trigger_does_is_counted() {
    let view = "CREATE VIEW v AS SELECT 1 x;
        CREATE TRIGGER wipe INSTEAD OF INSERT ON v BEGIN DELETE FROM authors; END;";
    assert_eq!(
        write(&database(&[AUTHORS, view]), "INSERT INTO v VALUES (1)"),
        "Done. 2 rows changed: 2 deleted from authors."
    );
}

#[test]
fn what_replace_deletes_is_counted() {
    assert_eq!(
        write(
            &database(&[AUTHORS, BOOKS]),
            "REPLACE INTO authors VALUES (1, 'Hedy')"
        ),
        "Done. 6 rows changed: 1 inserted into authors, 2 deleted by REPLACE from authors, 3 deleted from books."
    );
}

#[test]
fn a_replace_that_only_the_schema_names_is_counted() {
    let table = "CREATE TABLE t (k PRIMARY KEY ON CONFLICT REPLACE) WITHOUT ROWID; INSERT INTO t VALUES (1), (2);";
    assert_eq!(
        write(&database(&[table]), "UPDATE t SET k = 2 WHERE k = 1"),
        "Done. 2 rows changed: 1 updated in t, 1 deleted by REPLACE from t."
    );
}

#[test]
fn a_change_to_a_search_index_is_counted() {
    let index = "CREATE VIRTUAL TABLE search USING fts5(name); INSERT INTO search VALUES ('Ada');
        CREATE TRIGGER sync AFTER DELETE ON authors BEGIN DELETE FROM search WHERE name = old.name; END;";
    let desk = database(&[AUTHORS, index]);
    assert_eq!(rows_in(&desk, "search('Ada')"), 1);
    has(
        &write(&desk, "DELETE FROM authors WHERE id = 1"),
        "more in search",
    );
    assert_eq!(
        write(&desk, "DROP TABLE search"),
        "Done. Dropped search and its 0 rows. Its name is still in: trigger sync."
    );
}

#[test]
fn a_dropped_column_is_counted() {
    assert_eq!(
        write(
            &database(&["CREATE TABLE t (a, b); INSERT INTO t VALUES (1, 2);"]),
            "ALTER TABLE t DROP b"
        ),
        "Done. Dropped a column from 1 row of t."
    );
}

#[test]
fn returning_does_not_hide_a_cascade() {
    assert_eq!(
        parse(&write(
            &database(&[AUTHORS, BOOKS]),
            "DELETE FROM authors WHERE id = 2 RETURNING name"
        )),
        json!({
            "changes": "Done. 2 rows changed: 1 deleted from authors, 1 deleted from books.",
            "rows": [{"name": "Hedy"}],
        })
    );
}

#[test]
fn a_write_that_fails_half_way_changes_nothing() {
    let desk = database(&[AUTHORS]);
    query(
        &desk,
        "write_query",
        "INSERT OR FAIL INTO authors VALUES (3, 'Grace'), (4, 'Ada')",
    )
    .exits(1);
    assert_eq!(rows_in(&desk, "authors"), 2);
}

#[test]
fn a_read_only_server_reads_after_a_killed_write() {
    // The two files as they are in the middle of a write are what a kill leaves.
    let writing = database(&[AUTHORS]);
    let writer = open(&writing);
    writer.execute_batch("BEGIN; DELETE FROM authors").unwrap();
    writer.cache_flush().unwrap();
    let desk = desk_with(&["sqlite", "--db-path", "a.db", "--read-only"]);
    for file in ["a.db", "a.db-journal"] {
        std::fs::copy(writing.folder.join(file), desk.folder.join(file)).unwrap();
    }
    assert_eq!(rows_in(&desk, "authors"), 2);
    assert!(!desk.folder.join("a.db-journal").exists());
}

#[test]
fn latin_1_names_and_values_are_read() {
    let desk =
        latin_1_database("CREATE TABLE t (a~); INSERT INTO t VALUES ('b~'); CREATE TABLE c~ (x);");
    assert_eq!(read(&desk, "SELECT * FROM t"), json!([{"a_�_": "b_�_"}]));
    assert_eq!(
        parse(&desk.ok(&["call", "list_tables"])),
        json!([{"name": "c_�_"}, {"name": "t"}])
    );
    has(
        &desk.ok(&["call", "describe_table", "table_name=t"]),
        "a_�_",
    );
}

#[test]
fn a_latin_1_column_is_reached_by_its_place() {
    let desk = latin_1_database("CREATE TABLE t (a~); INSERT INTO t VALUES (7);");
    has(
        &query(&desk, "read_query", "SELECT \"a_�_\" FROM t")
            .exits(1)
            .out,
        "WITH named",
    );
    assert_eq!(
        read(
            &desk,
            "WITH named(a) AS (SELECT * FROM t) SELECT a FROM named"
        ),
        json!([{"a": 7}])
    );
}

#[test]
fn a_cascade_into_a_latin_1_table_is_counted() {
    let desk = latin_1_database(&[AUTHORS, &BOOKS.replace("books", "b~")].concat());
    query(&desk, "create_table", "DELETE FROM authors").exits(1);
    has(
        &write(&desk, "DELETE FROM authors WHERE id = 1"),
        "1 row changed, and 2 more in b_�_",
    );
}

#[test]
fn a_stray_byte_in_a_pragmas_argument_is_harmless() {
    assert_eq!(
        read(
            &database(&[AUTHORS]),
            "SELECT * FROM pragma_table_info(CAST(x'e9' AS TEXT))"
        ),
        json!([])
    );
}

#[test]
fn a_result_with_too_many_rows_is_json_that_says_so() {
    let run = query(
        &desk_with(&["sqlite"]),
        "read_query",
        &format!("{ENDLESS} SELECT i, i FROM n"),
    );
    let result = parse(&run.exits(1).out);
    has(result["cut"].as_str().unwrap(), "first 1000 rows");
    assert_eq!(result["rows"][999], json!({"i": 1000, "i:2": 1000}));
}

#[test]
fn a_write_whose_rows_are_cut_succeeds_and_counts_them() {
    let sql = format!("{ENDLESS} INSERT INTO t SELECT i FROM n LIMIT 1001 RETURNING x");
    let result = parse(&write(&database(&["CREATE TABLE t (x)"]), &sql));
    assert_eq!(result["changes"], "Done. 1001 rows changed.");
    has(result["cut"].as_str().unwrap(), "first 1000 rows");
}

#[test]
fn the_size_limit_holds_within_one_row() {
    let columns = ["x"; 200].join(", ");
    let sql = format!("SELECT {columns}, 'last' z FROM (SELECT printf('%.*c', 90000, char(1)) x)");
    let out = query(&desk_with(&["sqlite"]), "read_query", &sql)
        .exits(1)
        .out;
    assert!(out.len() < 1_200_000, "{}", out.len());
    let result = parse(&out);
    has(result["cut"].as_str().unwrap(), "long values cut short");
    assert_eq!(result["rows"][0]["z"], "last");
}

#[test]
fn the_memory_limit_holds_within_one_row() {
    let desk = desk_with(&["sqlite"]);
    for value in ["randomblob(60000000)", "zeroblob(60000000)"] {
        let sql = format!("SELECT {}", [value; 6].join(", "));
        has(
            &query(&desk, "read_query", &sql).exits(1).out,
            "memory limit",
        );
    }
}

#[test]
fn the_time_limit_holds_within_one_row() {
    let desk = database(&[AUTHORS]);
    let sql =
        format!("UPDATE authors SET name = CASE id WHEN 1 THEN 'Grace' ELSE {ONE_SLOW_STEP} END");
    has(
        &query(&desk, "write_query", &sql).exits(1).out,
        "time limit of 10 s, and changed nothing",
    );
    assert_eq!(
        write(&desk, "DELETE FROM authors WHERE name = 'Ada'"),
        "Done. 1 row changed."
    );
}

#[test]
fn a_statement_ends_with_its_server() {
    let desk = database(&[AUTHORS]);
    let (server, url) = desk.serve(&["sqlite", "--db-path", "a.db"], "0");
    let sql = format!(
        "query=UPDATE authors SET name = CASE id WHEN 1 THEN 'Grace' ELSE {ONE_SLOW_STEP} END"
    );
    let _client = desk.start(&["--connect", &url, "call", "write_query", &sql]);
    assert!(eventually(|| desk.folder.join("a.db-journal").exists()));
    drop(server);
    assert!(eventually(|| open(&desk)
        .execute_batch("BEGIN IMMEDIATE")
        .is_ok()));
}

#[test]
fn the_math_functions_follow_sqlites_rules() {
    let sql = "SELECT sqrt(' 16 ') a, pow(2, 10) b, log(100) c, log(2, 8) d, ceil(3) e, floor(-1.5) f, \
        mod(7, 4) g, cos(pi()) h, coalesce(sqrt(-1), ln(0), log(1, 5), exp('inf'), pow(NULL, 0), mod(1, 0)) i";
    assert_eq!(
        read(&desk_with(&["sqlite"]), sql),
        json!([{"a": 4.0, "b": 1024.0, "c": 2.0, "d": 3.0, "e": 3, "f": -2.0, "g": 3.0, "h": -1.0, "i": null}])
    );
}

#[test]
fn every_description_names_the_file() {
    let mut desk = desk_with(&["sqlite", "--db-path", "shop/a.db"]);
    let model = desk.script([say("Hello.")]);
    desk.ok(&["ask", "hi"]);
    let request = model.posts()[0].json();
    let tools = request["tools"].as_array().unwrap();
    let naming = tools.iter().filter(|tool| {
        tool["function"]["description"]
            .to_string()
            .contains("shop/a.db")
    });
    assert_eq!(naming.count(), 6);
}

#[test]
fn with_no_save_the_sample_is_a_copy_that_is_deleted() {
    let mut desk = desk_with(&["sqlite"]);
    write(&desk, "DELETE FROM memes WHERE id = 1");
    let temporary = tempfile::tempdir().unwrap();
    let mut server = bundled(&["sqlite"]);
    server["env"] =
        json!({"HOBNOB_NO_SAVE": "1", "TMPDIR": temporary.path(), "TMP": temporary.path()});
    desk.servers(json!({"s": server}));

    let calls = "/call write_query query='DELETE FROM memes'\n/call read_query query='SELECT count(*) n FROM memes'\n";
    let out = desk.pipe(&[], calls).exits(0).out;
    has(&out, "2 rows changed");
    has(&out, r#"[{"n":0}]"#);
    assert_eq!(rows_in(&desk, "memes"), 2);
    assert!(eventually(|| temporary
        .path()
        .read_dir()
        .unwrap()
        .next()
        .is_none()));
}

#[test]
fn a_misspelt_name_in_quotes_is_an_error_that_gives_the_real_ones() {
    let desk = database(&[AUTHORS, BOOKS]);
    for sql in [
        r#"DELETE FROM authors WHERE "nmae" <> 'Ada'"#,
        r#"CREATE VIEW v AS SELECT "nmae" FROM authors"#,
        r#"CREATE TRIGGER t AFTER UPDATE ON authors BEGIN DELETE FROM authors WHERE "nmae" <> 'Ada'; END"#,
        r#"CREATE INDEX i ON authors ("nmae")"#,
    ] {
        let error = query(&desk, "write_query", sql).exits(1).out;
        has(&error, "TABLE authors (id, name)");
        lacks(&error, "TABLE books");
    }
    has(
        &query(&desk, "read_query", "SELECT * FROM writers").out,
        "TABLE books",
    );
    assert_eq!(rows_in(&desk, "authors"), 2);
    assert_eq!(rows_in(&desk, "sqlite_master"), 3);
}

#[test]
fn an_old_view_with_text_in_double_quotes_can_be_read() {
    let desk = database(&[
        AUTHORS,
        r#"CREATE VIEW ada AS SELECT id FROM authors WHERE name = "Ada""#,
    ]);
    assert_eq!(rows_in(&desk, "ada"), 1);
    assert_eq!(
        read(&desk, r#"SELECT '"' AS mark FROM ada"#),
        json!([{"mark": "\""}])
    );
}

#[test]
fn sql_is_not_run_only_up_to_a_nul() {
    let desk = database(&[AUTHORS]);
    let arguments = json!({"query": "DELETE FROM authors\0 WHERE id = 1"}).to_string();
    desk.run(&["call", "write_query", "--args", &arguments])
        .exits(1);
    assert_eq!(rows_in(&desk, "authors"), 2);
}

#[test]
fn a_table_under_a_view_can_be_rebuilt() {
    let desk = database(&[AUTHORS, "CREATE VIEW names AS SELECT name FROM authors"]);
    write(&desk, "CREATE TABLE new AS SELECT * FROM authors");
    has(&write(&desk, "DROP TABLE authors"), "view names");
    write(&desk, "ALTER TABLE new RENAME TO authors");
    write(&desk, "ALTER TABLE authors RENAME TO people");
    assert_eq!(rows_in(&desk, "names"), 2);
    write(&desk, "CREATE TABLE checked (n CHECK (checked.n > 0))");
    write(&desk, "ALTER TABLE checked RENAME TO other");
}

#[test]
fn a_select_for_write_query_is_sent_on_to_read_query_with_or_without_approval() {
    let mut desk = database(&[AUTHORS]);
    for (options, status) in [(&["--yes"][..], 0), (&[], 4)] {
        let model = desk.script([
            call(&[("write_query", json!({"query": "SELECT 1"}))]),
            say("Done."),
        ]);
        desk.run(&[&["ask", "go"], options].concat()).exits(status);
        has(&model.contents("tool")[0], "read_query");
    }
}

#[test]
fn the_outline_is_bounded_and_only_the_users_own_is_local_data() {
    let tables: String = (0..300)
        .map(|n| format!("CREATE TABLE t{n} (a, \"b c\");"))
        .collect();
    let mut own = database(&["BEGIN;", &tables, "COMMIT;"]);
    let model = own.script([say("Hi.")]);
    own.ok(&["ask", "go"]);
    let system = &model.contents("system")[0];
    has(system, "TABLE t0 (a, \"b c\")");
    assert!(system.len() < 5_000 && system.contains("more, which list_tables"));
    has(&own.ok(&["trace", "--format", "jsonl"]), "local_data");
    own.ok(&["ask", "--deny", "s", "go"]);
    lacks(&model.contents("system")[0], "TABLE t0");

    let mut sample = desk_with(&["sqlite"]);
    let _model = sample.script([say("Hi.")]);
    sample.ok(&["ask", "go"]);
    lacks(&sample.ok(&["trace", "--format", "jsonl"]), "local_data");
}

#[test]
fn only_a_model_is_advised_on_an_empty_result() {
    let mut desk = database(&[AUTHORS]);
    let nothing = call(&[(
        "read_query",
        json!({"query": "SELECT id FROM authors WHERE name = 'ada'"}),
    )]);
    let model = desk.script([nothing.clone(), say("Done."), nothing]);
    desk.ok(&["ask", "go"]);
    has(&model.contents("tool")[0], "[]\n[No row matches.");
    assert_eq!(desk.ok(&["ask", "--answer", "tools", "go"]), "[]\n");
    assert_eq!(read(&desk, "SELECT 1 WHERE 0"), json!([]));
}
