//! Programs that stand between hobnob and a server.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

fn behind(prelude: &str, desk: &Desk) -> Value {
    let server = desk.server(json!({}));
    let mut args = json!([
        "-c",
        format!("{prelude} && exec \"$@\""),
        "sh",
        server["command"]
    ]);
    args.as_array_mut()
        .unwrap()
        .extend(server["args"].as_array().unwrap().clone());
    json!({"command": "sh", "args": args})
}

#[test]
fn a_launcher_that_touches_the_terminal_works_or_says_why_not() {
    let mut desk = Desk::new();
    let (shell, asker) = (
        behind("bash --norc -ic true", &desk),
        behind("read word </dev/tty", &desk),
    );
    desk.servers(json!({"shell": shell, "asker": asker}));
    Terminal::open(&desk, &["servers"])
        .shows("shell ready")
        .shows("ssh-add");
}

#[test]
fn a_script_whose_interpreter_is_gone_names_it() {
    let mut desk = Desk::new();
    let script = desk.write("server", "#!/moved/bin/python\n");
    std::fs::set_permissions(&script, PermissionsExt::from_mode(0o755)).unwrap();
    let run = desk
        .servers(json!({"a": {"command": script}}))
        .run(&["tools"]);
    run.says("/moved/bin/python");
}

#[test]
fn a_server_gets_the_chosen_cluster_and_a_nested_default_but_not_the_ssh_agent() {
    let mut desk = Desk::new();
    let mut entry = behind("echo $KUBECONFIG,$SSH_AUTH_SOCK,$PLACE >seen", &desk);
    entry["env"] = json!({"PLACE": "${UNSET:-${KUBECONFIG}/tools}:data"});
    desk.set("KUBECONFIG", "/test")
        .set("SSH_AUTH_SOCK", "/agent");
    desk.servers(json!({"a": entry})).ok(&["tools"]);
    assert_eq!(desk.read("seen"), "/test,,/test/tools:data\n");
}
