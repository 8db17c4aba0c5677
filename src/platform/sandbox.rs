//! Confining a server with bubblewrap.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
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
        if !cfg!(target_os = "linux") {
            bail!(
                "\"sandbox\" works only on Linux. Run the server in a container, or remove the key."
            );
        }
        // On our own PATH: the entry's `env` must not choose what confines it.
        let bubblewrap = which::which("bwrap").ok().context(
            "\"sandbox\" needs bwrap, which is not installed. Install the bubblewrap package.",
        )?;
        let mut command = Command::new(bubblewrap);
        command.args(["--unshare-all", "--new-session", "--cap-drop", "ALL"]);
        command.args(self.network.then_some("--share-net"));
        command
            .args([
                "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--dir",
            ])
            .arg(folder);
        for path in SYSTEM
            .iter()
            .map(PathBuf::from)
            .chain(installation(program))
        {
            command.arg("--ro-bind-try").args([&path, &path]);
        }
        let readable = self
            .read
            .iter()
            .map(|path| (folder.join(path), "--ro-bind"));
        let mut mounts: Vec<_> = readable
            .chain(self.write.iter().map(|path| (folder.join(path), "--bind")))
            .collect();
        // A later mount covers an earlier one, so the more specific path has to come last.
        mounts.sort_by_key(|(path, _)| path.components().count());
        for (path, option) in &mounts {
            if !path.exists() {
                bail!(
                    "\"sandbox\" lists {}, which does not exist. Create it first.",
                    path.display()
                );
            }
            command.arg(option).args([path, path]);
        }
        // Listing a folder should not hand over its keys. A `.env` that is listed by name stays readable.
        let dotenvs = mounts
            .iter()
            .map(|(path, _)| path.join(".env"))
            .filter(|file| file.is_file() && !file.is_symlink());
        for dotenv in dotenvs.filter(|file| !mounts.iter().any(|(listed, _)| listed == file)) {
            command.args(["--dev-bind", "/dev/null"]).arg(dotenv);
        }
        // Otherwise writes elsewhere would seem to work, and then vanish.
        command
            .args(["--remount-ro", "/", "--chdir"])
            .arg(folder)
            .arg("--")
            .arg(program);
        Ok(command)
    }
}

/// The program, and the libraries of an interpreter in `PREFIX/bin`. The prefix itself may hold credentials.
fn installation(program: &Path) -> Vec<PathBuf> {
    let places = [Some(program.to_owned()), program.canonicalize().ok()];
    let places = places
        .into_iter()
        .flatten()
        .filter(|file| !SYSTEM.iter().any(|root| file.starts_with(root)));
    places
        .flat_map(|file| {
            match file
                .parent()
                .filter(|bin| bin.ends_with("bin"))
                .and_then(Path::parent)
            {
                Some(prefix) => vec![prefix.join("lib"), prefix.join("pyvenv.cfg"), file],
                None => vec![file],
            }
        })
        .collect()
}
