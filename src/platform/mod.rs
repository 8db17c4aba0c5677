//! Everything that differs between operating systems.
//!
//! `unix.rs` and `windows.rs` have the same items, and one of them is the module `os`. So it is with the
//! two files of [`terminal`]. [`child`] starts a
//! server, perhaps inside a [`sandbox`], and tells the [`watcher`] of its [`family`], so that none outlives us.
//! [`clock`] has the time limits that allow for a stopped process.

mod child;
pub mod clock;
mod family;
pub mod files;
mod own_program;
pub mod sandbox;
pub mod watcher;

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod os;
#[cfg_attr(unix, path = "unix_terminal.rs")]
#[cfg_attr(windows, path = "windows_terminal.rs")]
mod terminal;

use std::fs::File;
use std::io;
use std::path::Path;

pub use child::{Child, Supervisor};
pub use os::{
    Interrupts, create_private_folder, has_desktop, make_private, open_as_only_writer,
    private_options, sync_folder, termination,
};
pub use own_program::{isolated_copy, own_program};
pub use terminal::Terminal;

pub const DEFAULT_EDITOR: &str = if cfg!(windows) { "notepad" } else { "vi" };

/// Opens for reading and writing. The file and its folders are created for the user alone.
pub fn open_private(path: &Path) -> io::Result<File> {
    create_private_folder(path.parent().ok_or(io::ErrorKind::InvalidInput)?)?;
    os::private_options()
        .read(true)
        .write(true)
        .create(true)
        .open(path)
}
