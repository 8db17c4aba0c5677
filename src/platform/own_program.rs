//! Starting another copy of the running program.

use std::io;
use std::path::PathBuf;

use tokio::process::Command;

use super::os;

/// The time zone, and what Windows needs to load a program.
const HARMLESS_VARIABLES: [&str; 3] = ["TZ", "TZDIR", "SYSTEMROOT"];

/// An upgrade can replace the program while it runs, and Linux then reports a path that does not exist.
pub fn own_program() -> io::Result<PathBuf> {
    let path = std::env::current_exe()?;
    Ok(if cfg!(target_os = "linux") && !path.exists() {
        "/proc/self/exe".into()
    } else {
        path
    })
}

/// A copy that gets neither our keys nor the terminal's signals, and is killed when it is dropped.
pub fn isolated_copy() -> io::Result<Command> {
    let mut command = Command::new(own_program()?);
    os::detach(&mut command);
    command.kill_on_drop(true).env_clear();
    for name in HARMLESS_VARIABLES {
        if let Some(value) = std::env::var_os(name) {
            command.env(name, value);
        }
    }
    Ok(command)
}
