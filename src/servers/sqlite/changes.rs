//! Counting everything that a statement changes.
//!
//! SQLite's own count leaves out what foreign keys and triggers do, the rows that `REPLACE` deletes, and what
//! goes with a dropped table or column. Its pre-update hook would see the rows, but building with that needs
//! libclang. So temporary triggers count them, and a table's size shows what `REPLACE` took.

use std::iter::zip;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use rusqlite::config::DbConfig;
use rusqlite::functions::FunctionFlags;
use rusqlite::types::Null;
use rusqlite::{Connection, Result};

use super::plan::Impact;
use super::rows::Rows;
use super::schema::{self, DatabaseSchema, quoted};
use crate::text::{count, digest};

/// What a statement changed.
pub enum Changes {
    /// It was a query, or a change to the schema that loses no data.
    Uncounted,
    /// It changed this many rows, and they are those that it named.
    Direct(usize),
    /// It did more than that, as these sentences say.
    Wider(String),
}

impl Changes {
    /// The reply to a write.
    pub fn sentence(&self) -> String {
        match self {
            Self::Uncounted => "Done.".into(),
            Self::Direct(rows) => format!("Done. {} changed.", count(*rows, "row")),
            Self::Wider(account) => format!("Done. {account}"),
        }
    }
}

/// Has `run` run the statement `sql`, whose effect is `effect`, and finds what it changed.
pub fn track(
    connection: &mut Connection,
    schema: &DatabaseSchema,
    effect: &Impact,
    sql: &str,
    run: impl FnOnce(&Connection) -> Result<Rows>,
) -> Result<(Rows, Changes)> {
    match effect {
        Impact::Rows(tables) if !tables.is_empty() => {
            // Counting a large table takes long, so it is done only where a REPLACE is possible.
            let may_replace =
                sql.to_ascii_lowercase().contains("replace") || schema.mentions("replace");
            let (mut watched, mut unwatched) = (Vec::new(), Vec::new());
            for table in tables {
                if schema.takes_triggers(table) {
                    watched.push(WatchedTable::start(connection, table, may_replace)?);
                } else if schema.holds_rows(table) {
                    unwatched.push(schema::shown_name(table));
                }
            }
            let total_before = connection.total_changes();
            let rows = run(connection)?;
            let total = (connection.total_changes() - total_before) as usize;
            Ok((rows, add_up(connection, &watched, &unwatched, total)?))
        }
        Impact::DropTable(table) => {
            // With foreign keys on, a drop first deletes every row, and that cascades. A table is rebuilt
            // by turning them off for the drop, but no setting lasts from one call to the next.
            connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_FKEY, false)?;
            let account = describe_drop(connection, table)?;
            Ok((run(connection)?, Changes::Wider(account)))
        }
        Impact::AlterTable(table) => {
            let columns_before = count_columns(connection, table)?;
            let rows = run(connection)?;
            // A table that was renamed has no columns under its old name.
            if !(1..columns_before).contains(&count_columns(connection, table)?) {
                return Ok((rows, Changes::Uncounted));
            }
            let size = count(count_rows(connection, table)?, "row");
            let account = format!("Dropped a column from {size} of {table}.");
            Ok((rows, Changes::Wider(account)))
        }
        _ => Ok((run(connection)?, Changes::Uncounted)),
    }
}

/// What an `INSERT`, `UPDATE` or `DELETE` changed. The `unwatched` tables are virtual, or have names that are not
/// UTF-8, so only SQLite's `total` shows what changed in them.
fn add_up(
    connection: &Connection,
    watched: &[WatchedTable],
    unwatched: &[String],
    total: usize,
) -> Result<Changes> {
    let direct = connection.changes() as usize;
    let mut parts = Vec::new();
    let (mut seen, mut replaced) = (0, 0);
    for table in watched {
        let [inserted, updated, deleted] = table.counts.each_ref().map(|rows| rows.load(Relaxed));
        // REPLACE deletes without firing a trigger, so its rows are those that are missing at the end.
        let missing = match table.rows_before {
            Some(before) => {
                (before + inserted).saturating_sub(deleted + count_rows(connection, &table.name)?)
            }
            None => 0,
        };
        let counts = [
            (inserted, "inserted into"),
            (updated, "updated in"),
            (deleted, "deleted from"),
            (missing, "deleted by REPLACE from"),
        ];
        for (rows, verb) in counts.into_iter().filter(|(rows, _)| *rows > 0) {
            parts.push(format!("{rows} {verb} {}", table.name));
        }
        seen += inserted + updated + deleted;
        replaced += missing;
    }

    let counted = seen.max(direct);
    let mut account = format!("{} changed", count(counted + replaced, "row"));
    let is_direct = counted + replaced == direct;
    if !is_direct {
        account += &format!(": {}", parts.join(", "));
    }
    let unseen = total.saturating_sub(counted);
    if unseen > 0 {
        let tables = match unwatched {
            [] => "other tables".into(),
            _ => unwatched.join(", "),
        };
        account +=
            &format!(", and {unseen} more in {tables}, counting any search index's own rows");
    } else if is_direct {
        return Ok(Changes::Direct(direct));
    }
    Ok(Changes::Wider(account + "."))
}

/// A table whose changes are counted by triggers. They are temporary, so the file never holds them.
struct WatchedTable {
    name: String,
    /// The rows inserted, updated and deleted.
    counts: [Arc<AtomicUsize>; 3],
    /// Known only where a `REPLACE` is possible.
    rows_before: Option<usize>,
}

impl WatchedTable {
    fn start(connection: &mut Connection, table: &str, may_replace: bool) -> Result<Self> {
        let rows_before = may_replace.then(|| count_rows(connection, table));
        let watched = Self {
            name: table.into(),
            counts: Default::default(),
            rows_before: rows_before.transpose()?,
        };
        for (event, rows) in zip(["INSERT", "UPDATE", "DELETE"], watched.counts.clone()) {
            let name = format!("hobnob_{event}_{}", digest(table));
            connection.create_scalar_function(
                &*name,
                0,
                FunctionFlags::SQLITE_UTF8,
                move |_| {
                    rows.fetch_add(1, Relaxed);
                    Ok(Null)
                },
            )?;
            let table = quoted(table);
            connection.execute_batch(&format!(
                "CREATE TEMP TRIGGER {name} AFTER {event} ON main.{table} BEGIN SELECT {name}(); END"
            ))?;
        }
        Ok(watched)
    }
}

fn describe_drop(connection: &Connection, table: &str) -> Result<String> {
    // Some virtual tables cannot be scanned, and must still be droppable.
    let rows = count_rows(connection, table).map_or("rows".into(), |rows| count(rows, "row"));
    let mut account = format!("Dropped {table} and its {rows}.");
    let attached = "SELECT type || ' ' || name FROM sqlite_master \
        WHERE tbl_name = ? COLLATE NOCASE AND type IN ('index', 'trigger') AND sql NOT NULL";
    let attached = schema::texts(connection, attached, [table])?;
    if !attached.is_empty() {
        account += &format!(" Dropped with it: {}.", attached.join(", "));
    }
    let children = "SELECT DISTINCT child.name FROM sqlite_master child, pragma_foreign_key_list(child.name) key \
        WHERE child.type = 'table' AND key.\"table\" = ?1 COLLATE NOCASE AND child.name <> ?1";
    let children = schema::texts(connection, children, [table])?;
    if !children.is_empty() {
        account += &format!(
            " The rows of {} were kept, and refer to a missing table until another is named {table}.",
            children.join(", ")
        );
    }
    let mut users = users_of(connection, table)?;
    users.retain(|user| !attached.contains(user));
    if !users.is_empty() {
        account += &format!(" Its name is still in: {}.", users.join(", "));
    }
    Ok(schema::shown_name(&account))
}

/// The views and triggers whose SQL may name `table`, each as its kind and its name.
pub fn users_of(connection: &Connection, table: &str) -> Result<Vec<String>> {
    let stored = "FROM sqlite_master WHERE type IN ('view', 'trigger') ORDER BY rowid";
    let select = |what| schema::texts(connection, &format!("SELECT {what} {stored}"), []);
    let all = zip(select("type || ' ' || name")?, select("sql")?);
    let users = all.filter(|(_, sql)| schema::may_name(sql, table));
    Ok(users.map(|(name, _)| name).collect())
}

fn count_rows(connection: &Connection, table: &str) -> Result<usize> {
    let query = format!("SELECT count(*) FROM main.{}", quoted(table));
    connection.query_one(&query, [], |row| Ok(row.get::<_, i64>(0)? as usize))
}

fn count_columns(connection: &Connection, table: &str) -> Result<usize> {
    let query = "SELECT count(*) FROM pragma_table_xinfo(?)";
    connection.query_one(query, [table], |row| Ok(row.get::<_, i64>(0)? as usize))
}
