//! Tokens in a real system keyring: GNOME's, on a session bus of the test's own.

use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use super::output;
use crate::oauth::{authorize, protected_server};
use crate::support::desk::Running;
use crate::support::*;

#[test]
#[ignore = "second tier"]
fn tokens_stay_in_the_keyring() {
    let server = protected_server(Arc::new(Mutex::new("none".into())));
    let mut desk = Desk::new();
    desk.servers(json!({"s": {"url": format!("{}/mcp", server.url)}}));
    let program = |name: &str| {
        let mut command = Command::new(name);
        command
            .env_clear()
            .envs(&desk.env)
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        command
    };
    let mut bus = program("dbus-daemon");
    bus.args([
        "--session",
        "--nofork",
        "--address",
        &desk.env["DBUS_SESSION_BUS_ADDRESS"],
    ]);
    let _bus = Running(bus.spawn().unwrap());
    assert!(eventually(|| desk.home.join("bus").exists()));
    let mut keyring = program("gnome-keyring-daemon");
    keyring.args(["--foreground", "--unlock", "--components=secrets"]);
    keyring.stdin(std::fs::File::open(desk.write("password", "open sesame")).unwrap());
    let _keyring = Running(keyring.spawn().unwrap());
    // Asking it for anything sooner would make the bus start a second, locked one.
    let names = [
        "--dest=org.freedesktop.DBus",
        "--print-reply",
        "/",
        "org.freedesktop.DBus.ListNames",
    ];
    assert!(eventually(
        || output(program("dbus-send").args(names), "").contains("org.freedesktop.secrets")
    ));
    let stored = || {
        output(
            program("secret-tool").args(["search", "service", "hobnob"]),
            "",
        )
    };

    let mut terminal = Terminal::open(&desk, &["login", "s"]);
    fetch(&authorize(&mut terminal), &[]);
    assert_eq!(terminal.shows("Logged in to s.").status(), 0);
    has(&desk.ok(&["tools"]), "private_tool");
    has(&stored(), "token-from-authorization_code");
    for file in std::fs::read_dir(desk.home.join("hobnob/logins")).unwrap() {
        assert!(
            !std::fs::read_to_string(file.unwrap().path())
                .unwrap()
                .contains("token")
        );
    }
    desk.ok(&["logout", "s"]);
    assert_eq!(stored(), "");
}
