//! Everything that differs between operating systems.
//!
//! `unix.rs` and `windows.rs` have the same items, and one of them is the module `os`. So it is with the two files
//! of [`terminal`]. [`child`] starts a server, perhaps inside a [`sandbox`], so that it cannot outlive us: on Unix
//! the `watcher` sees to that, and on Windows a job object. A [`job`] is one command, run to its end.
//! [`own_program`] starts a copy of hobnob. [`files`] reads
//! text and writes safely, and [`clock`] has the time limits that allow for a stopped process.

mod child;
pub mod clock;
pub mod files;
pub mod job;
mod own_program;
pub mod sandbox;
#[cfg(unix)]
pub mod watcher;

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod os;
#[cfg_attr(unix, path = "unix_terminal.rs")]
#[cfg_attr(windows, path = "windows_terminal.rs")]
mod terminal;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

pub use child::Child;
pub use os::{
    Interrupts, PassedSignals, Supervisor, Suspensions, WAIT_FOR_CHILDREN, copy_attributes,
    create_private_folder, has_desktop, limit_own_resources, make_private, open_as_only_writer,
    private_options, shell_command, sync_folder, termination,
};
pub use own_program::{isolated_copy, own_program};
pub use terminal::Terminal;

pub const DEFAULT_EDITOR: &str = if cfg!(windows) { "notepad" } else { "vi" };

/// The date where the user is.
pub fn today() -> Date {
    // To find the system's zone, jiff first lists all of them, which takes a tenth of the time to the first request.
    let own_file = || TimeZone::tzif("local", &std::fs::read("/etc/localtime").ok()?).ok();
    let may_be_own_file = cfg!(unix) && std::env::var_os("TZ").is_none();
    let zone = may_be_own_file.then(own_file).flatten();
    let zone = zone.unwrap_or_else(TimeZone::system);
    zone.to_datetime(Timestamp::now()).date()
}
