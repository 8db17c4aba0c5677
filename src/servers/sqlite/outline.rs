//! The tables and their columns in a few lines, so that a model need not guess them.

use std::path::Path;
use std::time::Duration;

use itertools::Itertools;
use rusqlite::{Connection, OpenFlags, Result};

use super::schema::{self, shown_name};
use crate::text::shorten;

const MAX_BYTES: usize = 3_000;
const MAX_LINE: usize = 600;

/// The outline of the file at `path`. It does not wait for a writer, since the server's start waits for this.
pub fn of_file(path: &Path) -> Result<String> {
    let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    connection.busy_timeout(Duration::ZERO)?;
    of(&connection)
}

/// The outline of every table and view.
pub fn of(connection: &Connection) -> Result<String> {
    Ok(of_tables(connection, &table_names(connection)?))
}

/// The outline of the tables that `sql` names, or else of all.
pub fn for_statement(connection: &Connection, sql: &str) -> Result<String> {
    let mut tables = table_names(connection)?;
    if tables.iter().any(|table| schema::may_name(sql, table)) {
        tables.retain(|table| schema::may_name(sql, table));
    }
    Ok(of_tables(connection, &tables))
}

fn of_tables(connection: &Connection, tables: &[String]) -> String {
    if tables.is_empty() {
        return "(no tables yet)".into();
    }
    let mut lines = Vec::new();
    let mut bytes = 0;
    for (index, table) in tables.iter().enumerate() {
        if bytes >= MAX_BYTES {
            let names = shown_name(&tables[index..].join(", "));
            lines.push(format!(
                "and {} more, which list_tables and describe_table give: {}",
                tables.len() - index,
                shorten(&names, MAX_LINE)
            ));
            break;
        }
        let query = "SELECT name FROM pragma_table_xinfo(?) WHERE hidden <> 1";
        // A view of a missing table has no columns to tell.
        let columns = schema::texts(connection, query, [table]).unwrap_or_default();
        let columns = columns.iter().map(|name| spelled(name)).join(", ");
        // A small model takes a bare `table(a, b)` for a tool, and calls it.
        let line = shown_name(&format!("CREATE TABLE {} ({columns});", spelled(table)));
        bytes += lines.push_mut(shorten(&line, MAX_LINE).into_owned()).len();
    }
    lines.join("\n")
}

fn table_names(connection: &Connection) -> Result<Vec<String>> {
    let query = "SELECT name FROM pragma_table_list \
        WHERE schema = 'main' AND type <> 'shadow' AND name NOT GLOB 'sqlite_*' ORDER BY name";
    schema::texts(connection, query, [])
}

/// A name as a query has to spell it.
fn spelled(name: &str) -> String {
    if name.chars().all(|c| c.is_alphanumeric() || c == '_') {
        name.into()
    } else {
        schema::quoted(name)
    }
}
