//! The programs that are compared, and how each is told to ask one question.

use std::process::{Command, Stdio};

use super::bare_client;
use super::script::Script;
use crate::support::*;

pub enum Contender {
    Hobnob,
    /// With the path of its program, as is the next.
    Zerostack(String),
    Crush(String),
    BareClient,
}

impl Contender {
    /// The other hosts whose programs the variables `ZEROSTACK` and `CRUSH` name.
    pub fn peers() -> Vec<Self> {
        let zerostack = std::env::var("ZEROSTACK").map(Self::Zerostack);
        let crush = std::env::var("CRUSH").map(Self::Crush);
        [zerostack, crush].into_iter().flatten().collect()
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Hobnob => "hobnob",
            Self::Zerostack(_) => "zerostack",
            Self::Crush(_) => "Crush",
            Self::BareClient => "Bare client",
        }
    }

    /// Writes its config into `desk`, and returns the command that asks the model at `url`.
    pub fn command(&self, desk: &mut Desk, script: Script, url: &str) -> Command {
        let servers = script.server_entries();
        let mut command = match self {
            Self::Hobnob => {
                desk.servers(servers).set("OPENAI_BASE_URL", url);
                desk.command(&["ask", "--yes", "--max-steps", "1000", "go"])
            }
            Self::Zerostack(program) => zerostack(program, desk, servers, url),
            Self::Crush(program) => crush(program, desk, servers, url),
            Self::BareClient => {
                let mut command = at_desk(std::env::current_exe().unwrap(), desk);
                command.args([
                    bare_client::COMMAND,
                    url,
                    &servers.to_string(),
                    &script.padding_rounds.to_string(),
                ]);
                command
            }
        };
        command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        command
    }
}

fn at_desk(program: impl AsRef<std::ffi::OsStr>, desk: &Desk) -> Command {
    let mut command = Command::new(program);
    command.current_dir(&desk.folder).env_clear();
    command
        .env("HOME", &desk.home)
        .env("PATH", &desk.env["PATH"])
        .env("OPENAI_API_KEY", KEY);
    command
}

fn zerostack(program: &str, desk: &Desk, servers: Value, url: &str) -> Command {
    let config = json!({
        "provider": "m",
        "model": "mock",
        "enable-exa-mcp": false,
        "auto-update-prompts": false,
        "auto-update-themes": false,
        "context_window": 1_000_000,
        "allow_all_mcp_calls": true,
        "mcp_servers": servers,
        "custom_providers": {"m": {"provider_type": "openai", "base_url": url, "api_key_env": "OPENAI_API_KEY"}},
    });
    desk.write("../home/.config/zerostack/config.json", config.to_string());
    let mut command = at_desk(program, desk);
    command.args(["--max-agent-turns", "1000", "-p", "go"]);
    command
}

fn crush(program: &str, desk: &Desk, servers: Value, url: &str) -> Command {
    let model =
        json!({"id": "m", "name": "m", "context_window": 1_000_000, "default_max_tokens": 4096});
    let chosen = json!({"model": "m", "provider": "p"});
    let config = json!({
        "options": {"disable_metrics": true, "disable_provider_auto_update": true, "disable_default_providers": true},
        "providers": {"p": {"type": "openai-compat", "base_url": url, "api_key": "x", "models": [model]}},
        "models": {"large": chosen, "small": chosen},
        "mcp": servers,
    });
    desk.write("../home/.config/crush/crush.json", config.to_string());
    let mut command = at_desk(program, desk);
    command
        .args(["run", "-q", "-D"])
        .arg(desk.home.join("data"))
        .arg("go");
    command
}
