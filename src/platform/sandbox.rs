//! Confining a server with bubblewrap.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tokio::process::Command;

/// A mistyped key here would widen or narrow the sandbox unnoticed, so unknown ones are refused.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sandbox {
    pub read: Vec<String>,
    pub write: Vec<String>,
    pub network: bool,
}

/// What a dynamically linked program needs in order to start, resolve names and verify certificates.
const SYSTEM: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix/store",
    "/etc/alternatives",
    "/etc/ld.so.cache",
    "/etc/localtime",
    "/etc/passwd",
    "/etc/group",
    "/etc/hosts",
    "/etc/nsswitch.conf",
    "/etc/resolv.conf",
    "/etc/ssl/certs",
    "/etc/pki/tls/certs",
    "/etc/pki/ca-trust",
];

impl Sandbox {
    /// The command that runs `program` inside. Its arguments are still to be added.
    pub fn command(&self, program: &Path, folder: &Path) -> Result<Command> {
        ensure!(
            cfg!(target_os = "linux"),
            "\"sandbox\" works only on Linux. Run the server in a container, or remove the key."
        );
        // On our own PATH: the entry's `env` must not choose what confines it.
        let bubblewrap = which::which("bwrap").ok().context(
            "\"sandbox\" needs bwrap, which is not installed. Install the bubblewrap package.",
        )?;
        let mut command = Command::new(bubblewrap);
        command.args(["--unshare-all", "--new-session", "--cap-drop", "ALL"]);
        command.args(self.network.then_some("--share-net"));
        command.args(["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]);
        command.arg("--dir").arg(folder);
        let system = SYSTEM.iter().map(PathBuf::from);
        for path in system.chain(installation(program)) {
            command.arg("--ro-bind-try").args([&path, &path]);
        }
        let mut mounts = Vec::new();
        for (paths, option) in [(&self.read, "--ro-bind"), (&self.write, "--bind")] {
            mounts.extend(paths.iter().map(|path| (folder.join(path), option)));
        }
        // A later mount covers an earlier one, so the more specific path has to come last.
        mounts.sort_by_key(|(path, _)| path.components().count());
        for (path, option) in &mounts {
            ensure!(
                path.exists(),
                "\"sandbox\" lists {}, which does not exist. Create it first.",
                path.display()
            );
            command.arg(option).args([path, path]);
        }
        // Listing a folder should not hand over its keys. A `.env` that is listed by name stays readable.
        for dotenv in mounts.iter().map(|(path, _)| path.join(".env")) {
            let is_listed = mounts.iter().any(|(listed, _)| *listed == dotenv);
            if dotenv.exists() && !dotenv.is_dir() && !dotenv.is_symlink() && !is_listed {
                command.args(["--dev-bind", "/dev/null"]).arg(dotenv);
            }
        }
        // Otherwise writes elsewhere would seem to work, and then vanish.
        command.args(["--remount-ro", "/"]);
        command.arg("--chdir").arg(folder).arg("--").arg(program);
        Ok(command)
    }
}

/// The program, and the libraries of an interpreter in `PREFIX/bin`. The prefix itself may hold credentials.
fn installation(program: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for file in std::iter::once(program.to_owned()).chain(program.canonicalize()) {
        if SYSTEM.iter().any(|root| file.starts_with(root)) {
            continue;
        }
        let bin = file.parent().filter(|folder| folder.ends_with("bin"));
        if let Some(prefix) = bin.and_then(Path::parent) {
            paths.extend([prefix.join("lib"), prefix.join("pyvenv.cfg")]);
        }
        paths.push(file);
    }
    paths
}
