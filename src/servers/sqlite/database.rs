//! Running one statement, with SQLite itself enforcing what it may do.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::limits::Limit;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, OpenFlags, Statement};
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use crate::text::{byte_size, count, shorten};

const MAX_ROWS: usize = 1_000;
const MAX_OUTPUT: usize = 1_000_000;
const MAX_VALUE: usize = 100_000;
const MAX_TIME: Duration = Duration::from_secs(10);
/// These only look, whatever their argument.
const INSPECTIONS: &str = "table_info table_xinfo table_list index_list index_info index_xinfo foreign_key_list \
    foreign_key_check integrity_check quick_check";
/// These only look when they have no argument.
const SETTINGS: &str =
    "user_version schema_version data_version page_count page_size encoding foreign_keys journal_mode";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    CreateTable,
    Write,
}

#[derive(Clone)]
pub struct Database {
    /// Absolute, so that it cannot be read as a `file:` URI or as `:memory:`.
    pub path: PathBuf,
    pub is_sample: bool,
}

impl Database {
    pub fn run(
        &self,
        access: Access,
        sql: &str,
        parameters: &[&str],
        cancelled: CancellationToken,
    ) -> Result<String> {
        if self.is_sample && !self.path.exists() {
            self.create_sample().context("cannot create the sample database")?;
        }
        let is_new = !self.path.exists();
        if is_new && access == Access::Read {
            bail!(
                "The database file {} is missing. Check --db-path; the first write creates it.",
                self.path.display()
            );
        }
        let outcome =
            self.open(access, cancelled).and_then(|connection| execute(&connection, access, sql, parameters));
        // A write that failed must not leave an empty database where a typo should show.
        if is_new && self.path.metadata().is_ok_and(|file| file.len() == 0) {
            let _ = std::fs::remove_file(&self.path);
        }
        outcome.map_err(|error| explain(error, access))
    }

    /// Made aside and moved into place, since several servers may start at once.
    fn create_sample(&self) -> Result<()> {
        let folder = self.path.parent().context("it has no folder")?;
        crate::platform::create_private_folder(folder)?;
        let draft = tempfile::NamedTempFile::new_in(folder)?;
        Connection::open(draft.path())?.execute_batch(concat!(
            "BEGIN;",
            include_str!("sample.sql"),
            "COMMIT;"
        ))?;
        match draft.persist_noclobber(&self.path) {
            Err(error) if !self.path.exists() => Err(error.into()),
            _ => Ok(()),
        }
    }

    fn open(&self, access: Access, cancelled: CancellationToken) -> rusqlite::Result<Connection> {
        let flags = match access {
            Access::Read => OpenFlags::SQLITE_OPEN_READ_ONLY,
            _ => OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE,
        };
        let mut connection = Connection::open_with_flags(&self.path, flags)?;
        // VACUUM INTO attaches its target too.
        connection.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
        connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, 64 << 20)?;
        connection.pragma_update(None, "hard_heap_limit", 1_i64 << 30)?;
        connection.pragma_update(None, "query_only", access == Access::Read)?;
        let deadline = Instant::now() + MAX_TIME;
        connection
            .progress_handler(100, Some(move || cancelled.is_cancelled() || Instant::now() > deadline))?;
        connection.authorizer(Some(move |context: AuthContext| {
            if permits(access, &context.action) { Authorization::Allow } else { Authorization::Deny }
        }))?;
        Ok(connection)
    }
}

fn permits(access: Access, action: &AuthAction) -> bool {
    let among = |names: &str, name: &str| names.split(' ').any(|known| known.eq_ignore_ascii_case(name));
    match action {
        // Each call is its own transaction, so one that is opened would be rolled back without a word.
        AuthAction::Attach { .. }
        | AuthAction::Detach { .. }
        | AuthAction::Transaction { .. }
        | AuthAction::Savepoint { .. } => false,
        AuthAction::Pragma { pragma_name, pragma_value } => {
            among(INSPECTIONS, pragma_name) || (pragma_value.is_none() && among(SETTINGS, pragma_name))
        }
        AuthAction::Select
        | AuthAction::Read { .. }
        | AuthAction::Function { .. }
        | AuthAction::Recursive => true,
        // Using a virtual table asks for this too. A read-only connection could not do it.
        AuthAction::Update { table_name: "sqlite_master", .. } => true,
        AuthAction::CreateTable { .. } | AuthAction::CreateIndex { .. } | AuthAction::Reindex { .. } => {
            access != Access::Read
        }
        AuthAction::Insert { table_name: "sqlite_master" } => access != Access::Read,
        _ => access == Access::Write,
    }
}

fn execute(
    connection: &Connection,
    access: Access,
    sql: &str,
    parameters: &[&str],
) -> rusqlite::Result<String> {
    let mut statement = connection.prepare(sql)?;
    if statement.column_count() > 0 {
        return rows(&mut statement, parameters);
    }
    if access == Access::Read {
        return Err(rusqlite::Error::InvalidQuery);
    }
    let changed = statement.execute([])?;
    Ok(if access == Access::CreateTable {
        "Done.".into()
    } else {
        format!("Done. {} changed.", count(changed, "row"))
    })
}

fn rows(statement: &mut Statement, parameters: &[&str]) -> rusqlite::Result<String> {
    let mut names: Vec<String> = Vec::new();
    for name in statement.column_names() {
        // A join often has two columns of one name, and an object can hold only one.
        names.push(if names.iter().any(|known| known == name) {
            format!("{name}:{}", names.len() + 1)
        } else {
            name.into()
        });
    }
    let is_query = statement.readonly();
    let mut rows = statement.query(rusqlite::params_from_iter(parameters))?;
    let (mut lines, mut bytes, mut is_cut) = (Vec::new(), 0, false);
    while let Some(row) = rows.next()? {
        is_cut |= lines.len() == MAX_ROWS || bytes > MAX_OUTPUT;
        match (is_cut, is_query) {
            (true, true) => break,
            // A write with RETURNING is run to its end, where it may still fail.
            (true, false) => continue,
            (false, _) => {}
        }
        let fields =
            names.iter().enumerate().map(|(index, name)| Ok((name.clone(), to_json(row.get_ref(index)?))));
        lines.push(Value::Object(fields.collect::<rusqlite::Result<Map<_, _>>>()?).to_string());
        bytes += lines.last().map_or(0, String::len);
    }
    let cut = format!(
        "The result is cut to its first {}. Use LIMIT and OFFSET, or a narrower query.\n",
        count(lines.len(), "row")
    );
    Ok(format!("{}[{}]", if is_cut { &cut } else { "" }, lines.join(",\n")))
}

fn to_json(value: ValueRef) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) if number.is_finite() => number.into(),
        ValueRef::Real(number) => number.to_string().into(),
        ValueRef::Text(text) if text.len() > MAX_VALUE => format!(
            "{} [cut: the whole is {}]",
            shorten(&String::from_utf8_lossy(text), MAX_VALUE),
            byte_size(text.len())
        )
        .into(),
        ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
        ValueRef::Blob(bytes) => format!("[blob of {}]", byte_size(bytes.len())).into(),
    }
}

fn explain(error: rusqlite::Error, access: Access) -> anyhow::Error {
    let is_refusal = matches!(error.sqlite_error_code(), Some(ErrorCode::AuthorizationForStatementDenied))
        || error == rusqlite::Error::InvalidQuery
        || error.to_string().contains("not authorized");
    match access {
        _ if error == rusqlite::Error::MultipleStatement => {
            anyhow!("Send one statement at a time. Nothing was run.")
        }
        _ if error.sqlite_error_code() == Some(ErrorCode::OperationInterrupted) => {
            anyhow!(
                "The query was stopped at the time limit of {} s, and changed nothing.",
                MAX_TIME.as_secs()
            )
        }
        Access::Read if is_refusal => anyhow!("Not allowed: read_query only reads this one database."),
        Access::CreateTable if is_refusal => {
            anyhow!("Not allowed: create_table takes only CREATE TABLE and CREATE INDEX.")
        }
        Access::Write if is_refusal => {
            anyhow!("Not allowed: ATTACH, VACUUM, transactions, and pragmas that change settings.")
        }
        _ => anyhow!("{error}"),
    }
}
