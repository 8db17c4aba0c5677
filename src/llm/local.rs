//! Running a model on this computer, with llama.cpp's `llama-server` as our child.

use std::ffi::OsString;
use std::iter::once;
use std::net::TcpListener;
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
/// How the names of the variables start that llama-server obeys.
const ITS_VARIABLES: &[&str] = &[
    "LLAMA_ARG_",
    "GGML_",
    "CUDA_",
    "LD_LIBRARY_PATH",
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
    let path = std::env::join_paths(on_path.chain(further)).ok();
    which::which_in("llama-server", path, &config.folders.working).ok()
}

/// The install command of the first package manager that is present.
pub fn install_command(config: &Config) -> Option<Vec<String>> {
    let is_present =
        |tool: &&str| which::which_in(tool, config.variables.real("PATH"), ".").is_ok();
    let tools = ["brew", "winget", "pixi", "micromamba", "mamba", "conda"];
    let tool = tools.into_iter().find(is_present)?;
    let prefix = own_prefix(config).display().to_string();
    let channel = ["--override-channels", "-c", "conda-forge"];
    let action = match tool {
        "brew" | "winget" => vec!["install"],
        "pixi" => vec!["global", "install"],
        _ => [&["create", "-y", "-p", &prefix], &channel[..]].concat(),
    };
    let words = once(tool).chain(action).chain(["llama.cpp"]);
    Some(words.map(String::from).collect())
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
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let (port, key) = (address.port(), random_token());
    config.secrets.add_token(&key);
    let mut command = Command::new(program);
    command.args(model_arguments(model, config)?);
    command.args(["--host", "127.0.0.1", "--jinja", "--port"]);
    command.arg(port.to_string());
    let variables = &config.variables;
    let window = config.options.model.tuning.context_tokens;
    if window.is_some() || variables.real("LLAMA_ARG_CTX_SIZE").is_none() {
        command.args(["--ctx-size", &window.unwrap_or(DEFAULT_WINDOW).to_string()]);
    }
    command.env_clear().envs(variables.inherited());
    command.envs(variables.starting_with(ITS_VARIABLES));
    // In the environment, because other users can read a command line.
    command.env("LLAMA_API_KEY", &key);
    let spawned = supervisor.spawn(command);
    let (child, _, stdout, stderr) = spawned.context("cannot start llama-server")?;
    let output = Tail::default();
    output.follow(stdout);
    let errors = output.follow(stderr);

    let url = Url::parse(&format!("http://127.0.0.1:{port}/v1"))?;
    let (client, health) = (net::client_for(&url).build()?, url.join("/health")?);
    let is_healthy = async || {
        let response = client.get(health.clone()).send().await;
        response.is_ok_and(|response| response.status().is_success())
    };
    let ready = async {
        while !is_healthy().await {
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
