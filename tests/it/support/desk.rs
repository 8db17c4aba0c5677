//! A folder and a home of their own, in which the real binary runs.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, mpsc};

use serde_json::{Value, json};

use super::model::Model;

pub const BINARY: &str = match env!("CARGO_BIN_EXE_hobnob") {
    // It was built on Linux and runs under Wine, where a path with no drive is not absolute.
    path if cfg!(windows) && path.as_bytes()[0] == b'/' => {
        concat!("Z:", env!("CARGO_BIN_EXE_hobnob"))
    }
    path => path,
};
pub const KEY: &str = "sk-test-0123456789abcdef";

pub struct Desk {
    _root: tempfile::TempDir,
    pub folder: PathBuf,
    pub home: PathBuf,
    pub env: BTreeMap<String, String>,
    /// Stands in for every endpoint that a test has not given, and for the proxy, so that nothing leaves loopback.
    nowhere: super::http::Http,
}

#[derive(Debug)]
pub struct Run {
    pub status: i32,
    pub out: String,
    pub err: String,
}

/// Killed when dropped.
pub struct Running(pub Child);

pub fn example(name: &str) -> PathBuf {
    Path::new(BINARY)
        .with_file_name("examples")
        .join(name)
        .with_extension(std::env::consts::EXE_EXTENSION)
}

/// `cargo test --test it` builds no example, so a server that is missing or stale is built here.
pub fn scripted_server() -> &'static Path {
    static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
        let program = example("scripted-server");
        let source = Command::new(&program).arg("--source").output();
        if !source.is_ok_and(|source| source.stdout == include_bytes!("scripted_server.rs")) {
            let mut build = Command::new(env!("CARGO"));
            build.args(["build", "--example", "scripted-server"]);
            build.args((!cfg!(debug_assertions)).then_some("--release"));
            assert!(build.status().unwrap().success());
        }
        program
    });
    &BUILT
}

pub fn bundled(args: &[&str]) -> Value {
    json!({"command": "hobnob", "args": ([&["serve"], args].concat())})
}

fn read_in_background(mut stream: impl Read + Send + 'static) -> mpsc::Receiver<String> {
    let (sender, text) = mpsc::channel();
    std::thread::spawn(move || {
        let mut bytes = Vec::new();
        stream.read_to_end(&mut bytes).unwrap();
        sender.send(String::from_utf8_lossy(&bytes).into_owned())
    });
    text
}

impl Desk {
    pub fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let (folder, home) = (root.path().join("work"), root.path().join("home"));
        [&folder, &home]
            .iter()
            .for_each(|path| std::fs::create_dir(path).unwrap());
        let env = std::env::vars()
            .filter(|(name, _)| ["PATH", "SYSTEMROOT", "PATHEXT"].contains(&&*name.to_uppercase()))
            .collect();
        let nowhere = super::http::Http::serve(|_| super::model::refuse(404, "a stray request"));
        let mut desk = Self {
            _root: root,
            folder,
            home,
            env,
            nowhere,
        };
        let (home, nowhere) = (desk.home.display().to_string(), desk.nowhere.url.clone());
        desk.set("HOME", &home)
            .set("USERPROFILE", &home)
            .set("HOBNOB_HOME", &format!("{home}/hobnob"));
        desk.set("TERM", "xterm-256color")
            .set("SSH_CONNECTION", "no browser")
            .set("HOBNOB_MODEL", "m")
            .set("OPENAI_API_KEY", KEY);
        for name in [
            "HTTPS_PROXY",
            "OLLAMA_HOST",
            "LLAMACPP_BASE_URL",
            "LMSTUDIO_BASE_URL",
            "DOCKER_MODEL_BASE_URL",
            "VLLM_BASE_URL",
        ] {
            desk.set(name, &nowhere);
        }
        // The tests' tokens stay out of the developer's keyring.
        desk.set("DBUS_SESSION_BUS_ADDRESS", &format!("unix:path={home}/bus"))
            .servers(json!({}));
        desk
    }

    /// With the scripted server as `a`.
    pub fn with_server(options: Value) -> Self {
        let mut desk = Self::new();
        desk.servers(json!({"a": desk.server(options)}));
        desk
    }

    pub fn set(&mut self, name: &str, value: &str) -> &mut Self {
        self.env.insert(name.into(), value.into());
        self
    }

    pub fn unset(&mut self, names: &[&str]) -> &mut Self {
        self.env.retain(|name, _| !names.contains(&name.as_str()));
        self
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.folder.join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path.display().to_string()
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.folder.join(name)).unwrap_or_default()
    }

    pub fn server(&self, mut options: Value) -> Value {
        options["log"] = json!(self.home.join("frames.jsonl"));
        json!({"command": scripted_server(), "args": [options.to_string()]})
    }

    /// Named by the environment, and so trusted.
    pub fn servers(&mut self, servers: Value) -> &mut Self {
        let path = self.write(
            "servers_config.json",
            json!({"mcpServers": servers}).to_string(),
        );
        self.set("SERVER_CONFIG_FILE", &path)
    }

    pub fn talk_to(&mut self, model: Model) -> Model {
        self.set("OPENAI_BASE_URL", &model.url());
        model
    }

    pub fn script(&mut self, steps: impl Into<Vec<super::http::Response>>) -> Model {
        self.talk_to(Model::script(steps))
    }

    /// What the scripted servers have received, and the calls that they have finished.
    pub fn frames(&self) -> Vec<Value> {
        let log = std::fs::read_to_string(self.home.join("frames.jsonl")).unwrap_or_default();
        log.lines()
            .filter_map(|line| serde_json::from_str(line).ok())
            .collect()
    }

    /// Lets the calls go on that were given `"after": name`.
    pub fn release(&self, name: &str) {
        let mut log = std::fs::File::options()
            .append(true)
            .open(self.home.join("frames.jsonl"))
            .unwrap();
        log.write_all(format!("{}\n", json!({"finished": {"name": name}})).as_bytes())
            .unwrap();
    }

    /// Writes a file of the config folder, and stops naming the working folder's list of servers.
    pub fn own_servers(&mut self, servers: Value) -> &mut Self {
        self.write(
            "../home/hobnob/servers_config.json",
            json!({"mcpServers": servers}).to_string(),
        );
        let _ = std::fs::remove_file(self.folder.join("servers_config.json"));
        self.unset(&["SERVER_CONFIG_FILE"])
    }

    pub fn received(&self, method: &str) -> Vec<Value> {
        self.frames()
            .into_iter()
            .filter(|frame| frame["method"] == method)
            .map(|frame| frame["params"].clone())
            .collect()
    }

    pub fn called(&self) -> Vec<String> {
        self.received("tools/call")
            .iter()
            .map(|params| params["name"].as_str().unwrap().into())
            .collect()
    }

    pub fn conversations(&self) -> Vec<PathBuf> {
        let files = std::fs::read_dir(self.home.join("hobnob/conversations"))
            .into_iter()
            .flatten();
        files
            .map(|entry| entry.unwrap().path())
            .filter(|path| path.is_file())
            .collect()
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(BINARY);
        command
            .args(args)
            .current_dir(&self.folder)
            .env_clear()
            .envs(&self.env);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub fn start(&self, args: &[&str]) -> Running {
        Running(self.command(args).spawn().unwrap())
    }

    pub fn pipe(&self, args: &[&str], input: impl AsRef<[u8]>) -> Run {
        let mut running = self.start(args);
        let mut stdin = running.0.stdin.take().unwrap();
        let input = input.as_ref().to_vec();
        std::thread::spawn(move || stdin.write_all(&input));
        let out = read_in_background(running.0.stdout.take().unwrap());
        let err = read_in_background(running.0.stderr.take().unwrap());
        // A whole run may hold many waits, as it does with a real model.
        let limit = super::patience() * 10;
        let [out, err] =
            [out, err].map(|text| text.recv_timeout(limit).expect("the run did not end"));
        let status = running.0.wait().unwrap();
        assert!(!err.contains("panicked") && !err.contains(KEY), "{err}");
        Run {
            status: status.code().unwrap_or(-1),
            out,
            err,
        }
    }

    pub fn run(&self, args: &[&str]) -> Run {
        self.pipe(args, "")
    }

    #[track_caller]
    pub fn ok(&self, args: &[&str]) -> String {
        self.run(args).exits(0).out
    }

    /// A bundled server over HTTP, and its URL.
    pub fn serve(&self, args: &[&str], port: &str) -> (Running, String) {
        let mut server = self.start(&[&["serve"], args, &["--http", port]].concat());
        let url = BufReader::new(server.0.stdout.take().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap();
        (server, url)
    }
}

impl Run {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{self:#?}");
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        super::has(&self.err, words);
        self
    }
}

impl Running {
    pub fn send(&mut self, line: &str) {
        writeln!(self.0.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    #[cfg(unix)]
    pub fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.0), signal).unwrap();
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
