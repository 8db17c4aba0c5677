//! What a statement would do, and whether its tool may do that.
//!
//! No SQL is parsed here. SQLite compiles the statement, and tells its authorizer of every action, including
//! those of triggers and foreign keys.

use std::collections::BTreeSet;
use std::sync::mpsc;

use anyhow::{Result, bail};
use rusqlite::Connection;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use serde::{Deserialize, Serialize};

use super::schema;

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
pub enum Impact {
    None,
    /// It can insert, update or delete rows in these tables.
    Rows(BTreeSet<String>),
    DropTable(String),
    AlterTable(String),
    /// It creates a view of this name, or a trigger on this table, whose SQL is compiled only when it is used.
    StoresSql(String),
}

/// What the authorizer learns from one action.
enum Observation {
    Refused(&'static str),
    Writes(String),
    Drops(String),
    Alters(String),
    StoresSql(String),
    /// Any other change to the schema. The writes that come with it are SQLite's bookkeeping.
    ChangesSchema,
}

impl Plan {
    /// Compiles `sql` without running it. Every name in the connection's schema must be UTF-8.
    pub fn check(connection: &mut Connection, access: Privilege, sql: &str) -> Result<Self> {
        // SQLite would stop reading there, and so run a DELETE without its WHERE.
        if sql.contains('\0') {
            bail!("The SQL holds a NUL character. Nothing was run.");
        }
        let (sender, findings) = mpsc::channel();
        connection.authorizer(Some(move |context: AuthContext| {
            if let Some(reason) = refusal(access, &context) {
                let _ = sender.send(Observation::Refused(reason));
                return Authorization::Deny;
            }
            if let Some(finding) = finding(&context.action) {
                let _ = sender.send(finding);
            }
            Authorization::Allow
        }))?;
        let compiled = connection.prepare(sql).map(|statement| {
            let columns: Vec<String> = statement.column_names().map(schema::shown_name).collect();
            (columns, statement.is_explain() != 0, statement.readonly())
        });
        // A running statement can hand the authorizer any bytes, as in `pragma_table_info(x'e9')`, and rusqlite
        // panics at those that are not UTF-8.
        connection.authorizer(None::<fn(AuthContext) -> Authorization>)?;

        let effect = effect(findings.try_iter().collect())?;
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
        Ok(Self {
            columns,
            effect: if is_only_explained {
                Impact::None
            } else {
                effect
            },
        })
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

fn effect(findings: Vec<Observation>) -> Result<Impact> {
    let mut written = BTreeSet::new();
    let mut on_schema = None;
    for finding in findings {
        match finding {
            Observation::Refused(reason) => bail!("Not allowed: {reason}"),
            Observation::Writes(table) => drop(written.insert(table)),
            Observation::Drops(table) => on_schema = Some(Impact::DropTable(table)),
            Observation::Alters(table) => on_schema = Some(Impact::AlterTable(table)),
            Observation::StoresSql(table) => on_schema = Some(Impact::StoresSql(table)),
            Observation::ChangesSchema => on_schema = on_schema.or(Some(Impact::None)),
        }
    }
    Ok(match on_schema {
        Some(effect) => effect,
        None if written.is_empty() => Impact::None,
        None => Impact::Rows(written),
    })
}

fn finding(action: &AuthAction) -> Option<Observation> {
    match *action {
        AuthAction::DropTable { table_name } | AuthAction::DropVtable { table_name, .. } => {
            Some(Observation::Drops(table_name.into()))
        }
        AuthAction::AlterTable { table_name, .. } => Some(Observation::Alters(table_name.into())),
        AuthAction::CreateView { view_name: name }
        | AuthAction::CreateTrigger {
            table_name: name, ..
        } => Some(Observation::StoresSql(name.into())),
        // Using a virtual table asks for this too, so it does not show that anything changes.
        AuthAction::Update {
            table_name: "sqlite_master",
            ..
        } => None,
        AuthAction::Insert {
            table_name: "sqlite_master",
        }
        | AuthAction::Delete {
            table_name: "sqlite_master",
        } => Some(Observation::ChangesSchema),
        AuthAction::Insert { table_name }
        | AuthAction::Update { table_name, .. }
        | AuthAction::Delete { table_name } => Some(Observation::Writes(table_name.into())),
        _ => None,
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
    match action {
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
        // Using a virtual table asks for this too. A read-only connection could not do it.
        AuthAction::Update {
            table_name: "sqlite_master",
            ..
        } => true,
        AuthAction::CreateTable { .. }
        | AuthAction::CreateIndex { .. }
        | AuthAction::Reindex { .. } => access != Privilege::Read,
        AuthAction::Insert {
            table_name: "sqlite_master",
        } => access != Privilege::Read,
        _ => access == Privilege::Write,
    }
}

fn is_among(names: &str, name: &str) -> bool {
    names
        .split(' ')
        .any(|known| known.eq_ignore_ascii_case(name))
}
