//! Counting everything that a statement changes.
//!
//! SQLite's own count leaves out what foreign keys and triggers do, the rows that `REPLACE` deletes, and what
//! goes with a dropped table or column. Its pre-update hook would see the rows, but building with that needs
//! libclang. So temporary triggers count them, and a table's size shows what `REPLACE` took.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rusqlite::config::DbConfig;
use rusqlite::functions::FunctionFlags;
use rusqlite::types::Null;
use rusqlite::{Connection, Result};

use super::plan::Impact;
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

/// Started before a statement runs, and finished before it is committed.
pub enum Tracker {
    Idle,
    Rows(RowTracker),
    DropTable {
        account: String,
    },
    AlterTable {
        table: String,
        columns_before: usize,
    },
}

impl Tracker {
    /// Makes the connection ready for the statement `sql`, whose effect is `effect`.
    pub fn start(
        connection: &mut Connection,
        schema: &DatabaseSchema,
        effect: &Impact,
        sql: &str,
    ) -> Result<Self> {
        Ok(match effect {
            Impact::None | Impact::StoresSql(_) => Self::Idle,
            Impact::Rows(tables) => Self::Rows(RowTracker::start(connection, schema, tables, sql)?),
            Impact::DropTable(table) => {
                // With foreign keys on, a drop first deletes every row, and that cascades. A table is rebuilt
                // by turning them off for the drop, but no setting lasts from one call to the next.
                connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_FKEY, false)?;
                Self::DropTable {
                    account: describe_drop(connection, table)?,
                }
            }
            Impact::AlterTable(table) => Self::AlterTable {
                table: table.clone(),
                columns_before: count_columns(connection, table)?,
            },
        })
    }

    /// What the statement has changed.
    pub fn finish(self, connection: &Connection) -> Result<Changes> {
        match self {
            Self::Idle => Ok(Changes::Uncounted),
            Self::Rows(tracker) => tracker.finish(connection),
            Self::DropTable { account } => Ok(Changes::Wider(account)),
            Self::AlterTable {
                table,
                columns_before,
            } => {
                // A table that was renamed has no columns under its old name.
                let has_lost_column =
                    (1..columns_before).contains(&count_columns(connection, &table)?);
                if !has_lost_column {
                    return Ok(Changes::Uncounted);
                }
                let rows = count(count_rows(connection, &table)?, "row");
                Ok(Changes::Wider(format!(
                    "Dropped a column from {rows} of {table}."
                )))
            }
        }
    }
}

/// Watches the tables that an `INSERT`, `UPDATE` or `DELETE` can reach.
pub struct RowTracker {
    watched: Vec<WatchedTable>,
    /// Virtual tables, and those whose names are not UTF-8. Only SQLite's total shows what changed in them.
    unwatched: Vec<String>,
    total_before: u64,
}

impl RowTracker {
    fn start(
        connection: &mut Connection,
        schema: &DatabaseSchema,
        tables: &BTreeSet<String>,
        sql: &str,
    ) -> Result<Self> {
        // Counting a large table takes long, so it is done only where a REPLACE is possible.
        let may_replace =
            sql.to_ascii_lowercase().contains("replace") || schema.mentions("replace");
        let mut watched = Vec::new();
        let mut unwatched = Vec::new();
        for table in tables {
            if schema.takes_triggers(table) {
                let rows_before = may_replace
                    .then(|| count_rows(connection, table))
                    .transpose()?;
                watched.push(WatchedTable::start(connection, table, rows_before)?);
            } else if schema.holds_rows(table) {
                unwatched.push(schema::shown_name(table));
            }
        }
        Ok(Self {
            watched,
            unwatched,
            total_before: connection.total_changes(),
        })
    }

    fn finish(self, connection: &Connection) -> Result<Changes> {
        let direct = connection.changes() as usize;
        let total = (connection.total_changes() - self.total_before) as usize;
        let mut parts = Vec::new();
        let mut seen = 0;
        let mut replaced = 0;
        for table in &self.watched {
            let replaced_here = table.replaced(connection)?;
            let counts = [
                (table.inserted.get(), "inserted into"),
                (table.updated.get(), "updated in"),
                (table.deleted.get(), "deleted from"),
                (replaced_here, "deleted by REPLACE from"),
            ];
            for (rows, verb) in counts.into_iter().filter(|(rows, _)| *rows > 0) {
                parts.push(format!("{rows} {verb} {}", table.name));
            }
            seen += table.inserted.get() + table.updated.get() + table.deleted.get();
            replaced += replaced_here;
        }

        let counted = seen.max(direct);
        let mut account = format!("{} changed", count(counted + replaced, "row"));
        let is_direct = counted + replaced == direct;
        if !is_direct {
            account += &format!(": {}", parts.join(", "));
        }
        let unseen = total.saturating_sub(counted);
        if unseen > 0 {
            let tables = if self.unwatched.is_empty() {
                "other tables".into()
            } else {
                self.unwatched.join(", ")
            };
            account +=
                &format!(", and {unseen} more in {tables}, counting any search index's own rows");
        }
        Ok(if is_direct && unseen == 0 {
            Changes::Direct(direct)
        } else {
            Changes::Wider(account + ".")
        })
    }
}

struct WatchedTable {
    name: String,
    inserted: Counter,
    updated: Counter,
    deleted: Counter,
    /// Known only where a `REPLACE` is possible.
    rows_before: Option<usize>,
}

impl WatchedTable {
    fn start(connection: &mut Connection, table: &str, rows_before: Option<usize>) -> Result<Self> {
        Ok(Self {
            name: table.into(),
            inserted: Counter::start(connection, table, "INSERT")?,
            updated: Counter::start(connection, table, "UPDATE")?,
            deleted: Counter::start(connection, table, "DELETE")?,
            rows_before,
        })
    }

    /// `REPLACE` deletes without firing a trigger, so its rows are those that are missing at the end.
    fn replaced(&self, connection: &Connection) -> Result<usize> {
        let Some(before) = self.rows_before else {
            return Ok(0);
        };
        let accounted_for = self.deleted.get() + count_rows(connection, &self.name)?;
        Ok((before + self.inserted.get()).saturating_sub(accounted_for))
    }
}

/// How often one event has happened to one table. Its trigger is temporary, so the file never holds it.
struct Counter(Arc<AtomicUsize>);

impl Counter {
    fn start(connection: &mut Connection, table: &str, event: &str) -> Result<Self> {
        let name = format!("hobnob_{event}_{}", digest(table));
        let rows = Arc::new(AtomicUsize::new(0));
        let counter = Self(rows.clone());
        connection.create_scalar_function(
            name.as_str(),
            0,
            FunctionFlags::SQLITE_UTF8,
            move |_| {
                rows.fetch_add(1, Ordering::Relaxed);
                Ok(Null)
            },
        )?;
        let table = quoted(table);
        connection.execute_batch(&format!(
            "CREATE TEMP TRIGGER {name} AFTER {event} ON main.{table} BEGIN SELECT {name}(); END"
        ))?;
        Ok(counter)
    }

    fn get(&self) -> usize {
        self.0.load(Ordering::Relaxed)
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
    let names = schema::texts(
        connection,
        &format!("SELECT type || ' ' || name {stored}"),
        [],
    )?;
    let bodies = schema::texts(connection, &format!("SELECT sql {stored}"), [])?;
    let users = names.into_iter().zip(bodies);
    Ok(users
        .filter(|(_, sql)| schema::may_name(sql, table))
        .map(|(name, _)| name)
        .collect())
}

fn count_rows(connection: &Connection, table: &str) -> Result<usize> {
    let query = format!("SELECT count(*) FROM main.{}", quoted(table));
    connection.query_one(&query, [], |row| Ok(row.get::<_, i64>(0)? as usize))
}

fn count_columns(connection: &Connection, table: &str) -> Result<usize> {
    let query = "SELECT count(*) FROM pragma_table_xinfo(?)";
    connection.query_one(query, [table], |row| Ok(row.get::<_, i64>(0)? as usize))
}
