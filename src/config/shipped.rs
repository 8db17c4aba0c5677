//! The files that the binary carries, for a user who has none of their own.

use std::mem::take;
use std::sync::LazyLock;

use super::Definition;
use super::launch::OURSELVES;
use super::server_file::{self, Entry};

// Not the top-level copies, which users edit: that would cause a rebuild, and could bake a token in.
pub const SERVERS: &str = include_str!("../defaults/servers_config.json");
pub const PROMPT: &str = include_str!("../defaults/system.md");
pub const ENV_EXAMPLE: &str = include_str!("../defaults/env.example");

pub static ENTRIES: LazyLock<Vec<Entry>> = LazyLock::new(|| {
    server_file::parse(SERVERS, "the shipped config").expect("the shipped config is valid")
});

/// The bundled servers that act as the user, and so are not in the shipped list.
const OFF_BY_DEFAULT: [&str; 2] = ["files", "shell"];

pub fn bundled_names() -> impl Iterator<Item = &'static str> {
    OFF_BY_DEFAULT
        .into_iter()
        .chain(ENTRIES.iter().map(|entry| &*entry.name))
}

/// The entry that turns on the bundled server of this name.
pub fn bundled(name: &str) -> Option<Definition> {
    if OFF_BY_DEFAULT.contains(&name) {
        return Some(Definition {
            command: Some(OURSELVES.into()),
            args: vec!["serve".into(), name.into()],
            ..Definition::default()
        });
    }
    let entry = ENTRIES.iter().find(|entry| entry.name == name)?;
    entry.definition.clone().ok()
}

/// Whether it is the plain files or shell server. A path has to mean to those what it means after `@` or `!`.
pub(super) fn acts_where_user_is(definition: &Definition) -> bool {
    let is_it =
        |plain: Definition| plain.command == definition.command && plain.args == definition.args;
    definition.sandbox.is_none()
        && definition.cwd.is_none()
        && OFF_BY_DEFAULT.into_iter().flat_map(bundled).any(is_it)
}

/// The shipped definition that `definition` is a copy of.
///
/// The starter files of 0.1.0 had the shipped approvals as `autoApprove`, which would let local data leave
/// unasked. An entry that is still as it was written then is read as today's.
pub fn original_of(definition: &Definition) -> Option<&'static Definition> {
    let mut originals = ENTRIES.iter().flat_map(|entry| &entry.definition);
    originals.find(|original| {
        let mut first_version = Definition::clone(original);
        first_version.auto_approve = take(&mut first_version.auto_approve_until_local_data);
        first_version.env.remove("WIKIPEDIA_CONTACT");
        *original == definition || first_version == *definition
    })
}
