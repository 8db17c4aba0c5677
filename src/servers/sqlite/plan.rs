//! What a statement would do, and whether its tool may do that.
//!
//! No SQL is parsed here. SQLite compiles the statement, and tells its authorizer of every action, including
//! those of triggers and foreign keys.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use anyhow::{Result, bail};
use parking_lot::Mutex;
use rusqlite::Connection;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use serde::{Deserialize, Serialize};

use super::schema;

const SCHEMA_TABLE: &str = "sqlite_master";
/// These pragmas only look, whatever their argument.
const INSPECTIONS: &str = "table_info table_xinfo table_list index_list index_info index_xinfo foreign_key_list \
    foreign_key_check integrity_check quick_check";
/// These pragmas only look when they have no argument.
const SETTINGS: &str = "user_version schema_version data_version page_count page_size encoding foreign_keys journal_mode";

/// What a tool may do.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Privilege {
    Read,
    CreateTable,
    Write,
}

/// A statement that its tool may run.
pub struct Plan {
    /// The names of the result's columns. There are none if the statement returns no rows.
    pub columns: Vec<String>,
    pub effect: Impact,
}

/// What a statement can do to the data that is already there.
#[derive(Clone)]
pub enum Impact {
    /// It is only explained, or changes the schema in a way that loses no data.
    None,
    /// It can insert, update or delete rows in these tables. A query has no such tables.
    Rows(BTreeSet<String>),
    DropTable(String),
    AlterTable(String),
    /// It creates a view of this name, or a trigger on this table, whose SQL is compiled only when it is used.
    StoresSql(String),
}

impl Plan {
    /// Compiles `sql` without running it. Every name in the connection's schema must be UTF-8.
    pub fn check(connection: &mut Connection, access: Privilege, sql: &str) -> Result<Self> {
        // SQLite would stop reading there, and so run a DELETE without its WHERE.
        if sql.contains('\0') {
            bail!("The SQL holds a NUL character. Nothing was run.");
        }
        let first_refusal = Arc::new(OnceLock::new());
        let effect = Arc::new(Mutex::new(Impact::Rows(BTreeSet::new())));
        let (refused, observed) = (first_refusal.clone(), effect.clone());
        connection.authorizer(Some(move |context: AuthContext| {
            if let Some(reason) = refusal(access, &context) {
                refused.get_or_init(|| reason);
                return Authorization::Deny;
            }
            observed.lock().add(&context.action);
            Authorization::Allow
        }))?;
        let compiled = connection.prepare(sql).map(|statement| {
            let columns: Vec<String> = statement.column_names().map(schema::shown_name).collect();
            (columns, statement.is_explain() != 0, statement.readonly())
        });
        // A running statement can hand the authorizer any bytes, as in `pragma_table_info(x'e9')`, and rusqlite
        // panics at those that are not UTF-8.
        connection.authorizer(None::<fn(AuthContext) -> Authorization>)?;

        if let Some(reason) = first_refusal.get() {
            bail!("Not allowed: {reason}");
        }
        let (columns, is_only_explained, is_read_only) = match compiled {
            Err(rusqlite::Error::MultipleStatement) => {
                bail!("Send one statement at a time. Nothing was run.")
            }
            compiled => compiled?,
        };
        if access == Privilege::Read && columns.is_empty() {
            bail!("Not allowed: {}", access.rule());
        }
        if access != Privilege::Read && is_read_only && !columns.is_empty() {
            bail!("This statement only reads. Call read_query with it.");
        }
        let effect = match is_only_explained {
            true => Impact::None,
            false => effect.lock().clone(),
        };
        Ok(Self { columns, effect })
    }
}

impl Privilege {
    pub fn rule(self) -> &'static str {
        match self {
            Self::Read => "read_query only reads this one database. A change needs write_query.",
            Self::CreateTable => "create_table takes only CREATE TABLE and CREATE INDEX.",
            Self::Write => "ATTACH, VACUUM, transactions, and pragmas that change settings.",
        }
    }
}

impl Impact {
    /// Takes in one more action. The writes that come with a change to the schema are SQLite's bookkeeping.
    fn add(&mut self, action: &AuthAction) {
        match *action {
            AuthAction::DropTable { table_name } | AuthAction::DropVtable { table_name, .. } => {
                *self = Self::DropTable(table_name.into());
            }
            AuthAction::AlterTable { table_name, .. } => {
                *self = Self::AlterTable(table_name.into())
            }
            AuthAction::CreateView { view_name } => *self = Self::StoresSql(view_name.into()),
            AuthAction::CreateTrigger { table_name, .. } => {
                *self = Self::StoresSql(table_name.into())
            }
            // Using a virtual table asks to update the schema too, so that does not show that anything changes.
            AuthAction::Update { table_name, .. } if table_name == SCHEMA_TABLE => {}
            AuthAction::Insert { table_name }
            | AuthAction::Update { table_name, .. }
            | AuthAction::Delete { table_name } => match self {
                Self::Rows(_) if table_name == SCHEMA_TABLE => *self = Self::None,
                Self::Rows(tables) => drop(tables.insert(table_name.into())),
                _ => {}
            },
            _ => {}
        }
    }
}

/// Why the action is not allowed, if it is not.
fn refusal(access: Privilege, context: &AuthContext) -> Option<&'static str> {
    match context.action {
        // A table that was copied to a temporary one and then dropped would be lost.
        AuthAction::Insert { .. }
            if access != Privilege::Read && context.database_name == Some("temp") =>
        {
            Some(
                "anything temporary would be gone by the next call. Leave out TEMP, and drop it afterwards.",
            )
        }
        AuthAction::Pragma {
            pragma_name,
            pragma_value: Some(_),
        } if is_among("foreign_keys", pragma_name) => Some(
            "foreign keys stay on. To rebuild a table, go on without this step: DROP TABLE keeps the rows \
            that refer to it.",
        ),
        _ if permits(access, &context.action) => None,
        _ => Some(access.rule()),
    }
}

fn permits(access: Privilege, action: &AuthAction) -> bool {
    match *action {
        // Each call is its own transaction, so one that is opened would be rolled back without a word.
        AuthAction::Attach { .. }
        | AuthAction::Detach { .. }
        | AuthAction::Transaction { .. }
        | AuthAction::Savepoint { .. } => false,
        AuthAction::Pragma {
            pragma_name,
            pragma_value,
        } => {
            is_among(INSPECTIONS, pragma_name)
                || (pragma_value.is_none() && is_among(SETTINGS, pragma_name))
        }
        AuthAction::Select
        | AuthAction::Read { .. }
        | AuthAction::Function { .. }
        | AuthAction::Recursive => true,
        // Using a virtual table asks to update the schema too. A read-only connection could not do it.
        AuthAction::Update { table_name, .. } if table_name == SCHEMA_TABLE => true,
        AuthAction::CreateTable { .. }
        | AuthAction::CreateIndex { .. }
        | AuthAction::Reindex { .. } => access != Privilege::Read,
        AuthAction::Insert { table_name } if table_name == SCHEMA_TABLE => {
            access != Privilege::Read
        }
        _ => access == Privilege::Write,
    }
}

fn is_among(names: &str, name: &str) -> bool {
    let mut names = names.split(' ');
    names.any(|known| known.eq_ignore_ascii_case(name))
}
