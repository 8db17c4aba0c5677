//! The tables and their columns in a few lines, so that a model need not guess them.

use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, Result};

use super::schema::{self, shown_name};
use crate::text::shorten;

const MAX_BYTES: usize = 3_000;
const MAX_LINE: usize = 600;

/// A line for each table and view.
#[derive(PartialEq)]
pub struct TableOutline {
    lines: Vec<String>,
    /// The tables for whose columns there was no room.
    others: Vec<String>,
}

impl TableOutline {
    /// Of the file at `path`. It does not wait for a writer, since the server's start waits for this.
    pub fn of_file(path: &Path) -> Result<Self> {
        let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        connection.busy_timeout(Duration::ZERO)?;
        Self::of(&connection)
    }

    pub fn of(connection: &Connection) -> Result<Self> {
        Ok(Self::of_tables(connection, table_names(connection)?))
    }

    /// Of the tables that `sql` names, or else of all.
    pub fn for_statement(connection: &Connection, sql: &str) -> Result<Self> {
        let (named, others): (Vec<_>, Vec<_>) = table_names(connection)?
            .into_iter()
            .partition(|table| schema::may_name(sql, table));
        let tables = if named.is_empty() { others } else { named };
        Ok(Self::of_tables(connection, tables))
    }

    fn of_tables(connection: &Connection, tables: Vec<String>) -> Self {
        let mut tables = tables.into_iter();
        let mut lines = Vec::new();
        let mut bytes = 0;
        while bytes < MAX_BYTES
            && let Some(table) = tables.next()
        {
            // A view of a missing table has no columns to tell.
            let columns = columns_of(connection, &table).unwrap_or_default();
            // A small model takes a bare `table(a, b)` for a tool, and calls it.
            let line = shown_name(&format!(
                "CREATE TABLE {} ({});",
                spelled(&table),
                columns.join(", ")
            ));
            bytes += lines.push_mut(shorten(&line, MAX_LINE).into_owned()).len();
        }
        Self {
            lines,
            others: tables.collect(),
        }
    }
}

impl std::fmt::Display for TableOutline {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.lines.is_empty() {
            return f.write_str("(no tables yet)");
        }
        f.write_str(&self.lines.join("\n"))?;
        if !self.others.is_empty() {
            let names = shown_name(&self.others.join(", "));
            write!(
                f,
                "\nand {} more, which list_tables and describe_table give: {}",
                self.others.len(),
                shorten(&names, MAX_LINE)
            )?;
        }
        Ok(())
    }
}

fn table_names(connection: &Connection) -> Result<Vec<String>> {
    let query = "SELECT name FROM pragma_table_list \
        WHERE schema = 'main' AND type <> 'shadow' AND name NOT GLOB 'sqlite_*' ORDER BY name";
    schema::texts(connection, query, [])
}

fn columns_of(connection: &Connection, table: &str) -> Result<Vec<String>> {
    let query = "SELECT name FROM pragma_table_xinfo(?) WHERE hidden <> 1";
    let names = schema::texts(connection, query, [table])?;
    Ok(names.iter().map(|name| spelled(name)).collect())
}

/// A name as a query has to spell it.
fn spelled(name: &str) -> String {
    if name.chars().all(|c| c.is_alphanumeric() || c == '_') {
        name.into()
    } else {
        schema::quoted(name)
    }
}
