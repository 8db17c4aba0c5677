//! The user's own editor and clipboard.

use std::ffi::OsStr;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Result, bail};
use base64::Engine;

use crate::config::Config;
use crate::platform::{self, files};
use crate::protocol::MAX_ATTACHMENT;
use crate::text::words;
use crate::ui::{Console, Screen, Stream};

/// Opens a file in `$VISUAL` or `$EDITOR`, and waits until that ends.
pub async fn edit_file(console: &mut Console, path: &Path) -> Result<()> {
    let editor = console
        .own_editor
        .as_deref()
        .unwrap_or(platform::DEFAULT_EDITOR);
    // The path of a program may hold spaces, and so may a command with options.
    let editor = if Path::new(editor).is_file() {
        vec![editor.into()]
    } else {
        words::split(editor)?
    };
    let mut command: Vec<&OsStr> = editor.iter().map(OsStr::new).collect();
    command.push(path.as_os_str());
    let outcome = console.hand_over(&command).await;
    outcome.map_err(|error| match error.is::<which::Error>() {
        true => error.context("set EDITOR to your editor"),
        false => error,
    })
}

/// Has the user edit `start` in a file whose name has this `ending`.
pub async fn edit_text(console: &mut Console, start: &str, ending: &str) -> Result<String> {
    let mut name = tempfile::Builder::new();
    let file = name.prefix("hobnob-").suffix(ending).tempfile()?;
    let path = file.into_temp_path();
    std::fs::write(&path, start)?;
    edit_file(console, &path).await?;
    let text =
        files::read_text(&path, MAX_ATTACHMENT)?.reporting(|damage| console.reporter.warn(damage));
    Ok(files::unix_newlines(text.trim()))
}

/// Puts text on the clipboard. The terminal is asked to, which works over SSH. Not every terminal obeys, so
/// the system's own program is given it too.
pub fn copy(screen: &mut Screen, config: &Config, text: &str) -> Result<()> {
    if !screen.is_rich(Stream::Err) {
        bail!("there is no terminal whose clipboard could take it.");
    }
    let encoded = base64::prelude::BASE64_STANDARD.encode(text);
    screen.write(Stream::Err, format!("\x1b]52;c;{encoded}\x07").as_bytes());
    let programs: &[&str] = if config.variables.real("TMUX").is_some() {
        &["tmux load-buffer -w -"]
    } else if screen.has_desktop {
        &["pbcopy", "wl-copy", "xclip -selection clipboard"]
    } else {
        &[]
    };
    let start = |line: &&str| {
        let mut words = line.split(' ');
        let mut command = Command::new(words.next()?);
        command.args(words).stdin(Stdio::piped());
        command.stdout(Stdio::null()).stderr(Stdio::null());
        command.spawn().ok()
    };
    if let Some(mut program) = programs.iter().find_map(start) {
        if let Some(mut input) = program.stdin.take() {
            let _ = input.write_all(text.as_bytes());
        }
        program.wait()?;
    }
    Ok(())
}
