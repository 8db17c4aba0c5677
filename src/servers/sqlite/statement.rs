//! One statement from start to end: open the file, check the statement, run it, and commit.
//!
//! All of it is one transaction of ours. A statement that fails therefore changes nothing, even an
//! `INSERT OR FAIL`, and no other program can change the schema between the check and the run.

use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Result, anyhow, bail};
use rusqlite::config::DbConfig;
use rusqlite::limits::Limit;
use rusqlite::{Connection, ErrorCode, OpenFlags, ffi};
use serde::{Deserialize, Serialize};

use super::changes::{self, Changes, users_of};
use super::plan::{Impact, Plan, Privilege};
use super::rows::Rows;
use super::schema::{self, DatabaseSchema};
use super::{math, outline};
use crate::text::{byte_size, pattern, shorten};

/// All that SQLite may allocate for one statement.
pub const MAX_MEMORY: u32 = 250_000_000;
const MAX_STORED_VALUE: i32 = 64 << 20;
/// SQLite quotes values in some errors, and a value can be huge.
const MAX_ERROR: usize = 6_000;
const STEPS_BETWEEN_STOP_CHECKS: i32 = 100;

/// A statement, and what the tool that took it may do.
#[derive(Serialize, Deserialize)]
pub struct SqlRequest {
    pub access: Privilege,
    pub sql: String,
    pub parameters: Vec<String>,
}

impl SqlRequest {
    pub fn new(access: Privilege, sql: String) -> Self {
        Self {
            access,
            sql,
            parameters: Vec::new(),
        }
    }
}

/// How a statement ended.
#[derive(Serialize, Deserialize)]
pub enum SqlReply {
    Done(String),
    /// An error, or only a part of the rows, which no script may take for the whole.
    Failed(String),
    Stopped,
}

/// Runs `request` on the file at `path`, and commits unless a stop was proposed first.
pub fn run(path: &Path, request: &SqlRequest) -> SqlReply {
    transact(path, request).unwrap_or_else(|error| SqlReply::Failed(explain(error)))
}

fn transact(path: &Path, request: &SqlRequest) -> Result<SqlReply> {
    let mut connection = open(path, request.access)?;
    // If anything fails, dropping the connection rolls the transaction back.
    connection.execute_batch(match request.access {
        Privilege::Read => "BEGIN",
        Privilege::CreateTable | Privilege::Write => "BEGIN IMMEDIATE",
    })?;
    let schema = DatabaseSchema::read(&connection)?;
    let reply = execute(&mut connection, &schema, request)
        .map_err(|error| schema.add_hint(with_real_names(error, &connection, &request.sql)))?;
    if propose(Decision::Commit) == Decision::Stop {
        return Ok(SqlReply::Stopped);
    }
    connection.execute_batch("COMMIT")?;
    Ok(reply)
}

fn execute(
    connection: &mut Connection,
    schema: &DatabaseSchema,
    request: &SqlRequest,
) -> Result<SqlReply> {
    // SQLite takes an unknown "name" for a string, so that a misspelt column can match every row. Old views and
    // triggers rely on that, so it stays on for a statement that quotes no name of its own.
    let has_double_quotes = has_quoted_name(&request.sql);
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, !has_double_quotes)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DDL, !has_double_quotes)?;
    let plan = if schema.is_utf8() {
        Plan::check(connection, request.access, &request.sql)?
    } else {
        Plan::check(&mut schema.stand_in()?, request.access, &request.sql)?
    };
    let run = |connection: &Connection| fetch(connection, &plan, request);
    let (rows, changes) = changes::track(connection, schema, &plan.effect, &request.sql, run)?;
    if let Impact::StoresSql(table) = &plan.effect {
        check_quoted_names(connection, table)?;
    }

    Ok(match changes {
        _ if plan.columns.is_empty() => SqlReply::Done(changes.sentence()),
        _ if rows.is_query && rows.is_cut() => SqlReply::Failed(rows.object(None)),
        // The rows of a RETURNING clause are themselves the count, if they are all there and all that changed.
        Changes::Uncounted | Changes::Direct(_) if !rows.is_cut() => SqlReply::Done(rows.array()),
        // A write that was made is never an error, or it would be made again.
        _ => SqlReply::Done(rows.object(Some(&changes.sentence()))),
    })
}

fn fetch(connection: &Connection, plan: &Plan, request: &SqlRequest) -> rusqlite::Result<Rows> {
    let mut statement = connection.prepare(&request.sql)?;
    let rows = Rows::collect(&mut statement, &plan.columns, &request.parameters);
    // SQLite refuses to rename while any view lacks its table, as one does half-way through a rebuild. The
    // older way makes no such check, and does the same where no view or trigger names this table.
    if let (Err(error), Impact::AlterTable(table)) = (&rows, &plan.effect)
        && error.to_string().contains("no such table")
        && users_of(connection, table)?.is_empty()
    {
        connection.pragma_update(None, "legacy_alter_table", true)?;
        connection.execute(&request.sql, [])?;
        return Ok(Rows::default());
    }
    rows
}

/// Whether `sql` has a double quote outside its texts, comments and other quotes.
fn has_quoted_name(sql: &str) -> bool {
    let quoted = || pattern(r#"(?s)--[^\n]*|/\*.*?\*/|'[^']*'|\[[^\]]*\]|`[^`]*`|""#);
    sql.contains('"') && quoted().find_iter(sql).any(|found| found.as_str() == "\"")
}

/// Compiles each use of `table`, to find a misspelt "name" in a new view or trigger before it is stored.
fn check_quoted_names(connection: &Connection, table: &str) -> Result<()> {
    let columns = schema::texts(connection, "SELECT name FROM pragma_table_info(?)", [table]);
    let assign = |column: &String| format!("{} = NULL", schema::quoted(column));
    let assignments: Vec<String> = columns.iter().flatten().map(assign).collect();
    let table = schema::quoted(table);
    let uses = [
        format!("SELECT 1 FROM {table}"),
        format!("INSERT INTO {table} DEFAULT VALUES"),
        format!("UPDATE {table} SET {}", assignments.join(", ")),
        format!("DELETE FROM {table}"),
    ];
    let mut errors = uses.iter().filter_map(|sql| connection.prepare(sql).err());
    match errors.find(|error| error.to_string().starts_with("no such column: \"")) {
        Some(error) => Err(error.into()),
        None => Ok(()),
    }
}

/// Adds the names that there are to an error about one that there is not.
fn with_real_names(error: anyhow::Error, connection: &Connection, sql: &str) -> anyhow::Error {
    let words = match error.downcast_ref() {
        // The rest of this error repeats the statement.
        Some(rusqlite::Error::SqlInputError { msg, .. }) => msg.clone(),
        _ => error.to_string(),
    };
    let outline = if words.starts_with("no such table") {
        outline::of(connection)
    } else if words.starts_with("no such column") || words.contains("has no column named") {
        outline::for_statement(connection, sql)
    } else {
        return error;
    };
    let Ok(outline) = outline else { return error };
    let words = shorten(&words, MAX_ERROR / 4);
    anyhow!("{words}\nCall again with the real names:\n{outline}")
}

fn open(path: &Path, access: Privilege) -> Result<Connection> {
    let to_write = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE;
    let mut connection = match access {
        Privilege::Read => open_to_read(path)?,
        Privilege::CreateTable | Privilege::Write => Connection::open_with_flags(path, to_write)?,
    };
    // VACUUM INTO attaches its target too.
    connection.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
    connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, MAX_STORED_VALUE)?;
    connection.pragma_update(None, "hard_heap_limit", MAX_MEMORY)?;
    connection.pragma_update(None, "query_only", access == Privilege::Read)?;
    let is_stopped = || DECISION.get() == Some(&Decision::Stop);
    connection.progress_handler(STEPS_BETWEEN_STOP_CHECKS, Some(is_stopped))?;
    math::register(&mut connection)?;
    Ok(connection)
}

/// A write that was killed leaves a journal, and nothing can be read until a connection that may write has
/// rolled it back. That only restores what was last committed, so it is done under `--read-only` too.
fn open_to_read(path: &Path) -> Result<Connection> {
    let open_and_read = |flags| {
        let connection = Connection::open_with_flags(path, flags)?;
        connection.pragma_query(None, "schema_version", |_| Ok(()))?;
        Ok::<_, rusqlite::Error>(connection)
    };
    match open_and_read(OpenFlags::SQLITE_OPEN_READ_ONLY) {
        Err(error) if needs_rollback(&error) => {
            if let Err(error) = open_and_read(OpenFlags::SQLITE_OPEN_READ_WRITE) {
                bail!(
                    "An interrupted write to {} must be rolled back before it can be read, which needs \
                    permission to write the file and its folder ({error}).",
                    path.display()
                );
            }
            Ok(open_and_read(OpenFlags::SQLITE_OPEN_READ_ONLY)?)
        }
        opened => Ok(opened?),
    }
}

fn needs_rollback(error: &rusqlite::Error) -> bool {
    let code = error.sqlite_error().map(|error| error.extended_code.get());
    code == Some(ffi::SQLITE_READONLY_ROLLBACK)
}

fn explain(error: anyhow::Error) -> String {
    let words = error.to_string();
    let cause = error.downcast_ref();
    match cause.and_then(rusqlite::Error::sqlite_error_code) {
        Some(ErrorCode::OutOfMemory) => format!(
            "The query was stopped at the memory limit of {}, and changed nothing.",
            byte_size(MAX_MEMORY as usize)
        ),
        Some(ErrorCode::TooBig) => format!(
            "The query was stopped at the limit of {} for a value or a stored row, and changed nothing.",
            byte_size(MAX_STORED_VALUE as usize)
        ),
        // The authorizer is not asked about VACUUM. It fails because of our own transaction.
        _ if words.starts_with("cannot VACUUM") => {
            format!("Not allowed: {}", Privilege::Write.rule())
        }
        _ => shorten(&words, MAX_ERROR).into(),
    }
}

/// What becomes of the one statement that this process runs.
static DECISION: OnceLock<Decision> = OnceLock::new();

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Decision {
    Commit,
    Stop,
}

/// Settles the race between the statement's commit and the order to stop, so that the reply is true either way.
/// The first proposal wins, and every caller is told which that was.
pub fn propose(decision: Decision) -> Decision {
    *DECISION.get_or_init(|| decision)
}
