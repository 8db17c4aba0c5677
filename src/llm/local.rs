//! Running a model on this computer, with llama.cpp's `llama-server` as our child.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::process::Command;
use url::Url;

use crate::config::{Config, Endpoint, Key, LLAMACPP};
use crate::net;
use crate::platform::{Child, Supervisor};
use crate::protocol::Reporter;
use crate::text::{Tail, random_token};

/// Small enough for a laptop, trained for tool calls, and with no thinking phase to wait for.
pub const DEFAULT_MODEL: &str = "unsloth/Qwen3-4B-Instruct-2507-GGUF:Q4_K_M";
pub const DEFAULT_MODEL_SIZE: &str = "about 2.5 GB";
/// Given no window, llama.cpp takes the model's own, and with it nearly all of the computer's memory.
const DEFAULT_WINDOW: usize = 16_384;
const DOWNLOAD_VARIABLES: [&str; 5] = [
    "HF_TOKEN",
    "HF_HOME",
    "HF_ENDPOINT",
    "MODEL_ENDPOINT",
    "LLAMA_CACHE",
];

/// Where the conda-forge installers are told to put it.
fn own_prefix(config: &Config) -> PathBuf {
    config.folders.data.join("llama.cpp")
}

pub fn find_server(config: &Config) -> Option<PathBuf> {
    let prefix = own_prefix(config);
    let further = [
        prefix.join("bin"),
        prefix.join("Library/bin"),
        config.folders.home.join(".pixi/bin"),
    ];
    let on_path = std::env::split_paths(config.variables.real("PATH").unwrap_or_default());
    which::which_in(
        "llama-server",
        std::env::join_paths(on_path.chain(further)).ok(),
        &config.folders.working,
    )
    .ok()
}

/// The install command of the first package manager that is present.
pub fn install_command(config: &Config) -> Option<Vec<String>> {
    let prefix = own_prefix(config).display().to_string();
    let conda = |tool| {
        vec![
            tool,
            "create",
            "-y",
            "-p",
            &prefix,
            "--override-channels",
            "-c",
            "conda-forge",
            "llama.cpp",
        ]
    };
    let commands = [
        vec!["brew", "install", "llama.cpp"],
        vec!["winget", "install", "llama.cpp"],
        vec!["pixi", "global", "install", "llama.cpp"],
        conda("micromamba"),
        conda("mamba"),
        conda("conda"),
    ];
    let is_present = |command: &Vec<&str>| {
        which::which_in(command[0], config.variables.real("PATH"), ".").is_ok()
    };
    commands
        .into_iter()
        .find(is_present)
        .map(|command| command.into_iter().map(String::from).collect())
}

/// The options that name the model: a file, or a repository to download.
pub fn model_arguments(model: &str, config: &Config) -> Result<[OsString; 2]> {
    let path = PathBuf::from(config.folders.expand_tilde(model));
    if path.is_file() {
        return Ok(["--model".into(), std::path::absolute(path)?.into()]);
    }
    let is_repository = model.split('/').count() == 2 && model.starts_with(char::is_alphanumeric);
    if model.ends_with(".gguf") || !is_repository {
        bail!("there is no model file {model}. Use local:FILE.gguf or local:OWNER/REPO.");
    }
    Ok(["--hf-repo".into(), model.into()])
}

pub async fn start(
    program: &Path,
    model: &str,
    config: &Config,
    supervisor: &Supervisor,
    reporter: &Reporter,
) -> Result<(Endpoint, Child)> {
    let port = std::net::TcpListener::bind("127.0.0.1:0")?
        .local_addr()?
        .port();
    let key = random_token();
    config.secrets.add_token(&key);
    let mut command = Command::new(program);
    command.args(model_arguments(model, config)?).args([
        "--host",
        "127.0.0.1",
        "--jinja",
        "--port",
        &port.to_string(),
    ]);
    let default_window = config
        .variables
        .real("LLAMA_ARG_CTX_SIZE")
        .is_none()
        .then_some(DEFAULT_WINDOW);
    if let Some(tokens) = config
        .options
        .model
        .tuning
        .context_tokens
        .or(default_window)
    {
        command.args(["--ctx-size", &tokens.to_string()]);
    }
    // In the environment, because other users can read a command line.
    command
        .env_clear()
        .envs(config.variables.inherited())
        .env("LLAMA_API_KEY", &key);
    command.envs(config.variables.starting_with(&[
        "LLAMA_ARG_",
        "GGML_",
        "CUDA_",
        "LD_LIBRARY_PATH",
    ]));
    command.envs(config.variables.starting_with(&DOWNLOAD_VARIABLES));
    let (child, _, stdout, stderr) = supervisor
        .spawn(command)
        .context("cannot start llama-server")?;
    let output = Tail::default();
    output.follow(stdout);
    let errors = output.follow(stderr);

    let url = Url::parse(&format!("http://127.0.0.1:{port}/v1"))?;
    let (client, health) = (net::client_for(&url).build()?, url.join("/health")?);
    let ready = async {
        while !client
            .get(health.clone())
            .send()
            .await
            .is_ok_and(|response| response.status().is_success())
        {
            reporter.detailed_status(format!("Loading {model}"), output.last(1).concat());
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    reporter.notice(format!("Loading {model} with llama-server."));
    tokio::select! {
        () = ready => Ok((Endpoint::new(&LLAMACPP, url, Some(Key::new(LLAMACPP.keys[0], &key)?)), child)),
        _ = child.exited() => {
            let _ = tokio::time::timeout(Duration::from_millis(200), errors).await;
            bail!("llama-server could not load {model}:\n{}", output.last(8).join("\n"))
        }
    }
}
