//! The second tier. `.ci/real` installs these programs, and runs the tests where only loopback exists.

mod descriptions;
mod extensions;
mod keyring;
mod litellm;
mod mediawiki;
mod models;
mod run_script;
mod servers;
mod slips;

use std::process::{Command, Stdio};

use crate::support::desk::Running;
use crate::support::*;

fn installed(path: &str) -> String {
    format!(
        "{}/{path}",
        std::env::var("TEST_TOOLS").expect("run these through .ci/real")
    )
}

/// A desk at which uv finds its cache.
fn real_desk() -> Desk {
    let mut desk = Desk::new();
    desk.set("UV_CACHE_DIR", &installed("uv-cache"))
        .set("UV_OFFLINE", "1");
    std::env::var("PYENV_ROOT")
        .iter()
        .for_each(|root| _ = desk.set("PYENV_ROOT", root));
    desk
}

#[track_caller]
fn output(command: &mut Command, input: &str) -> String {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    std::io::Write::write_all(&mut child.stdin.take().unwrap(), input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let [out, err] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(output.status.success(), "{command:?}\n{out}\n{err}");
    out
}

fn python(script: &str) -> Command {
    let mut command = Command::new(installed("python/bin/python"));
    command.arg(fixture(&format!("real/{script}")));
    command
}

fn listening(command: &mut Command, port: &str) -> Running {
    let server = Running(
        command
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap(),
    );
    assert!(
        eventually(|| std::net::TcpStream::connect(format!("127.0.0.1:{port}")).is_ok()),
        "{command:?}"
    );
    server
}
