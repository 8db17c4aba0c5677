"""Someone who has installers and no Rust, and the ways in which they get hobnob."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pexpect
from loopback import PACKAGES

TOOLS = Path(os.environ["TEST_TOOLS"])
# Node 20 lacks `process.execve`, and Node 22 has it.
NODES = {"20": TOOLS / "node-20/bin", "22": TOOLS / "conda/bin"}
PATIENCE = 30
SHELL_PROMPT = "shell> "


@dataclass
class User:
    home: Path
    variables: dict[str, str]
    command: list[str]

    def run(self, *arguments: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        command = [*self.command, *arguments]
        return subprocess.run(
            command, input=stdin, cwd=self.home, env=self.variables, capture_output=True, text=True, timeout=PATIENCE
        )

    def start(self, *arguments: str) -> subprocess.Popen[str]:
        return subprocess.Popen(
            [*self.command, *arguments],
            cwd=self.home,
            env=self.variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def type_at_shell(self, arguments: str = "") -> "pexpect.spawn[str]":
        """The shell is there for its job control."""
        variables = self.variables | {"PS1": SHELL_PROMPT, "TERM": "xterm"}
        terminal = pexpect.spawn(
            "/bin/bash", ["--norc"], cwd=str(self.home), env=variables, encoding="utf-8", timeout=PATIENCE
        )
        terminal.expect_exact(SHELL_PROMPT)
        terminal.sendline(" ".join([*self.command, arguments]))
        return terminal

    def processes(self) -> dict[int, str]:
        """The command line of all that runs in the user's home, where hobnob starts its servers too."""
        found = {}
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if (process / "cwd").readlink().is_relative_to(self.home):
                    found[int(process.name)] = (process / "cmdline").read_text().replace("\0", " ")
        return found


def eventually(condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


def new_user(home: Path, node: str, registry: str) -> User:
    programs = home / "bin"
    programs.mkdir()
    # The system's own folders stay off the path, since they may hold Rust.
    for program in (NODES[node] / "node", NODES[node] / "npm", NODES[node] / "npx", "uv", "uvx", "bash"):
        (programs / Path(program).name).symlink_to(shutil.which(program) or program)
    (programs / "sh").symlink_to("/bin/dash")
    variables = {
        "HOME": str(home),
        "PATH": str(programs),
        "LANG": "C.UTF-8",
        "UV_FIND_LINKS": str(PACKAGES / "pypi"),
        "UV_PYTHON": sys.executable,
        "npm_config_registry": registry,
        "npm_config_prefix": str(home),
        "npm_config_audit": "false",
        "npm_config_update_notifier": "false",
        "npm_config_yes": "true",
    }
    return User(home, variables, [])


def install(user: User, installer: str) -> User:
    """uvx and npx install at their first run."""
    match installer:
        case "uvx":
            user.command = ["uvx", "--no-index", "hobnob"]
            return user
        case "npx":
            user.command = ["npx", "hobnob"]
            return user
        case "pip":
            pip = [sys.executable, "-m", "pip", "install", "--no-index", "--prefix", str(user.home)]
            installed = user.run(*pip, "--find-links", str(PACKAGES / "pypi"), "hobnob")
        case _:
            installed = user.run("npm", "install", "--global", "--ignore-scripts", "hobnob")
    assert installed.returncode == 0, installed.stderr
    user.command = ["hobnob"]
    return user
