//! The database's tables and definitions, read as bytes, since SQLite lets a name be in any encoding.
//!
//! rusqlite panics when its authorizer, or a result's column, has a name that is not UTF-8. A statement for
//! such a database is therefore checked against a stand-in: an empty database in memory with the same
//! definitions, in which each stray byte has become a character.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use anyhow::{Result, anyhow};
use rusqlite::Connection;
use rusqlite::limits::Limit;

use super::math;

/// Private-use characters, one for each byte, so that two names stay different in the stand-in.
const STRAY_BYTES: RangeInclusive<char> = '\u{10ff00}'..='\u{10ffff}';

/// The schema as it was when the call's transaction began.
pub struct DatabaseSchema {
    /// The `CREATE` statements, in the order in which they were run.
    definitions: Vec<String>,
    ordinary_tables: BTreeSet<String>,
    virtual_tables: BTreeSet<String>,
}

impl DatabaseSchema {
    /// Reads the schema of the main database.
    pub fn read(connection: &Connection) -> rusqlite::Result<Self> {
        let tables = |kind: &str| {
            let query =
                "SELECT name FROM pragma_table_list WHERE type = ? AND name NOT GLOB 'sqlite_*'";
            texts(connection, query, [kind]).map(BTreeSet::from_iter)
        };
        let definitions = "SELECT sql FROM sqlite_master WHERE sql NOT NULL ORDER BY rowid";
        Ok(Self {
            definitions: texts(connection, definitions, [])?,
            ordinary_tables: tables("table")?,
            virtual_tables: tables("virtual")?,
        })
    }

    /// Whether rusqlite can be shown every name.
    pub fn is_utf8(&self) -> bool {
        !self.definitions.iter().any(|sql| has_stray_bytes(sql))
    }

    /// Whether any definition holds `word`, which is in lower case.
    pub fn mentions(&self, word: &str) -> bool {
        let holds_word = |sql: &String| sql.to_ascii_lowercase().contains(word);
        self.definitions.iter().any(holds_word)
    }

    /// Whether we can put a trigger on `table`.
    pub fn takes_triggers(&self, table: &str) -> bool {
        self.ordinary_tables.contains(table) && !has_stray_bytes(table)
    }

    /// Whether `table` holds the user's rows, which a view and SQLite's own tables do not.
    pub fn holds_rows(&self, table: &str) -> bool {
        self.ordinary_tables.contains(table) || self.virtual_tables.contains(table)
    }

    /// An empty database with these definitions, in which every name is UTF-8.
    pub fn stand_in(&self) -> Result<Connection> {
        let mut stand_in = Connection::open_in_memory()?;
        stand_in.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
        math::register(&mut stand_in)?;
        for definition in &self.definitions {
            // SQLite makes some tables by itself, and refuses their definitions. If any other is left out,
            // a statement that uses it fails its check.
            let _ = stand_in.execute(definition, []);
        }
        // Reading the list connects the virtual tables, whose own statements the authorizer must not judge.
        Self::read(&stand_in)?;
        Ok(stand_in)
    }

    /// Adds the way round to an error that may come from a name which cannot be typed.
    pub fn add_hint(&self, error: anyhow::Error) -> anyhow::Error {
        if self.is_utf8() || !error.to_string().contains("no such") {
            return error;
        }
        anyhow!(
            "{error}\nA name shown with \u{fffd} is not UTF-8, and cannot be written in a query. \
            Such a column can be reached by its place: WITH named(a, b) AS (SELECT * FROM t) SELECT b FROM named"
        )
    }
}

/// A name from the stand-in as a result shows it, with U+FFFD for each stray byte.
pub fn shown_name(name: &str) -> String {
    name.replace(|character| STRAY_BYTES.contains(&character), "\u{fffd}")
}

/// The first column of a query's rows, with the characters of the stand-in for stray bytes.
pub fn texts(
    connection: &Connection,
    query: &str,
    parameters: impl rusqlite::Params,
) -> rusqlite::Result<Vec<String>> {
    connection
        .prepare(query)?
        .query_map(parameters, |row| Ok(decode(row.get_ref(0)?.as_bytes()?)))?
        .collect()
}

/// Whether `sql` may name `table`, which it does if it has each word of the name.
pub fn may_name(sql: &str, table: &str) -> bool {
    let is_separator = |c: char| !c.is_alphanumeric() && c != '_';
    let mut wanted = table.split(is_separator).filter(|word| !word.is_empty());
    wanted.all(|wanted| {
        sql.split(is_separator)
            .any(|word| word.eq_ignore_ascii_case(wanted))
    })
}

pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn has_stray_bytes(text: &str) -> bool {
    text.contains(|character| STRAY_BYTES.contains(&character))
}

fn decode(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        for &byte in chunk.invalid() {
            text.extend(STRAY_BYTES.clone().nth(byte.into()));
        }
    }
    text
}
