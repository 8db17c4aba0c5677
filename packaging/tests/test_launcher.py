"""What npm's launcher passes on. A stand-in for the binary reports it, since hobnob cannot count signals."""

import json
import signal
import sys
import time
from pathlib import Path

import pytest
from loopback import PACKAGES
from user import NODES, PATIENCE, User, new_user

STAND_IN = Path(__file__).with_name("stand_in.py")


@pytest.fixture(scope="module", params=NODES)
def user(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory, registry: str) -> User:
    user = new_user(tmp_path_factory.mktemp("launcher"), request.param, registry)
    (user.home / "package.json").write_text("{}")
    assert user.run("npm", "install", "hobnob").returncode == 0
    [program] = user.home.glob("node_modules/hobnob-*/hobnob")
    program.write_text(f"#!{sys.executable}\n{STAND_IN.read_text()}")
    user.command = [str(user.home / "node_modules/.bin/hobnob")]
    return user


def test_arguments_and_input_arrive_unchanged(user: User) -> None:
    arguments = ["", "two words", "--version", "'$HOME\"", "é\n*"]
    report = user.run(*arguments, stdin="piped\n").stdout.splitlines()[0]
    assert json.loads(report) == {"arguments": arguments, "input": "piped\n"}


@pytest.mark.parametrize("command", [[], ["npx", "--script-shell=sh"], ["npx", "--script-shell=bash"]], ids=" ".join)
def test_each_ctrl_c_arrives_once(user: User, command: list[str]) -> None:
    typist = User(user.home, user.variables, [*command, "hobnob"] if command else user.command)
    with typist.type_at_shell("listen") as terminal:
        terminal.expect_exact("listening")
        for _ in range(2):
            terminal.sendintr()
            terminal.expect_exact("SIGINT")
            # Long enough for a copy to come, and for the launcher to be ready for the next.
            time.sleep(0.4)
        terminal.sendcontrol("\\")
        assert terminal.expect_exact(["SIGINT", "SIGQUIT"]) == 1


def test_signals_for_the_launcher_alone_arrive(user: User) -> None:
    with user.start("listen") as process:
        assert process.stdout
        assert process.stdout.readline() == "listening\n"
        for name in ("SIGINT", "SIGINT", "SIGHUP", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGQUIT"):
            process.send_signal(signal.Signals[name])
            assert process.stdout.readline() == f"{name}\n"
        assert process.wait(PATIENCE) == 0


def test_death_by_a_signal_is_kept(user: User) -> None:
    assert user.run("die").returncode == -signal.SIGTERM


def test_a_missing_or_unknown_platform_is_explained(tmp_path: Path, registry: str) -> None:
    user = new_user(tmp_path, "22", registry)
    [launcher] = PACKAGES.glob("npm/*.tgz")
    assert user.run("npm", "install", "--omit=optional", str(launcher)).returncode == 0
    missing = user.run("node_modules/.bin/hobnob")
    assert missing.returncode == 1
    assert "which holds the binary, is missing" in missing.stderr

    on_mips = "Object.defineProperty(process, 'arch', {value: 'mips'}); require('hobnob/hobnob')"
    unknown = user.run("node", "--eval", on_mips)
    assert unknown.returncode == 1
    assert "no binary for linux on mips" in unknown.stderr
