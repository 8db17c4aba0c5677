//! The user's own editor and clipboard.

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use base64::Engine;

use crate::config::Config;
use crate::platform::{self, files};
use crate::protocol::MAX_ATTACHMENT;
use crate::text::words;
use crate::ui::{Console, Screen, Stream};

/// Opens a file in `$VISUAL` or `$EDITOR`, and waits until that ends.
pub async fn edit_file(console: &mut Console, config: &Config, path: &Path) -> Result<()> {
    let named = ["VISUAL", "EDITOR"]
        .iter()
        .find_map(|name| config.variables.real(name));
    let editor = named.unwrap_or(platform::DEFAULT_EDITOR);
    // The path of a program may hold spaces, and so may a command with options.
    let editor = if Path::new(editor).is_file() {
        vec![editor.into()]
    } else {
        words::split(editor)?
    };
    let command: Vec<OsString> = editor
        .into_iter()
        .map(Into::into)
        .chain([path.into()])
        .collect();
    console
        .hand_over(&command)
        .await
        .context("set EDITOR to your editor")
}

/// Has the user write a message in their editor, beginning with `start`.
pub async fn write_message(console: &mut Console, config: &Config, start: &str) -> Result<String> {
    let path = tempfile::Builder::new()
        .prefix("message-")
        .suffix(".md")
        .tempfile()?
        .into_temp_path();
    std::fs::write(&path, start)?;
    edit_file(console, config, &path).await?;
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
    let is_set = |name: &str| config.variables.real(name).is_some();
    let programs: &[&[&str]] = match () {
        () if is_set("TMUX") => &[&["tmux", "load-buffer", "-w", "-"]],
        () if platform::has_desktop(is_set) => &[
            &["pbcopy"],
            &["wl-copy"],
            &["xclip", "-selection", "clipboard"],
        ],
        () => &[],
    };
    let start = |words: &&[&str]| {
        let mut command = Command::new(words[0]);
        command
            .args(&words[1..])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        command.spawn().ok()
    };
    if let Some(mut program) = programs.iter().find_map(start) {
        let _ = program
            .stdin
            .take()
            .map(|mut input| input.write_all(text.as_bytes()));
        program.wait()?;
    }
    Ok(())
}
