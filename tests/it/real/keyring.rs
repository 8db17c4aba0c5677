//! Tokens in a real system keyring: GNOME's, on a session bus of the test's own.

use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use super::output;
use crate::oauth::{authorize, protected_server};
use crate::support::desk::Running;
use crate::support::*;

#[test]
#[ignore = "second tier"]
fn tokens_are_sealed_with_a_key_that_stays_in_the_keyring() {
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
            program("secret-tool").args(["search", "--all", "service", "hobnob"]),
            "",
        )
    };

    let mut terminal = Terminal::open(&desk, &["login", "s"]);
    fetch(&authorize(&mut terminal), &[]);
    assert_eq!(terminal.shows("Logged in to s.").status(), 0);
    has(&desk.ok(&["tools"]), "private_tool");
    has(&stored(), "-key");
    lacks(&stored(), "token-from");
    for file in std::fs::read_dir(desk.home.join("hobnob/logins")).unwrap() {
        assert!(
            !std::fs::read_to_string(file.unwrap().path())
                .unwrap()
                .contains("token")
        );
    }
    // 0.2.0 kept the whole login in the keyring, under the key's name without its ending.
    let listing = stored();
    let name = listing
        .split(['\n', ' ', '@', '/', ':'])
        .find_map(|word| word.strip_suffix("-key"))
        .unwrap();
    let token = json!({"access_token": "expired", "token_type": "bearer", "refresh_token": "refresh-token"});
    let credentials = json!({"client_id": "client", "token_response": token, "issuer": server.url});
    let login = json!({"credentials": credentials, "client_secret": "client-secret"});
    let store = [
        "store", "--label", "old", "service", "hobnob", "username", name,
    ];
    output(program("secret-tool").args(store), &login.to_string());
    for file in std::fs::read_dir(desk.home.join("hobnob/logins")).unwrap() {
        std::fs::write(file.unwrap().path(), "\"in_keyring\"").unwrap();
    }
    has(&desk.ok(&["tools"]), "private_tool");
    lacks(&stored(), "refresh-token");
    has(&desk.ok(&["tools"]), "private_tool");

    desk.ok(&["logout", "s"]);
    assert_eq!(stored(), "");
}
