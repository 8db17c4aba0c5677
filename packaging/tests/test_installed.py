"""hobnob does its work, whichever way it was installed."""

import json
import os
import signal
from collections.abc import Iterator

import pytest
from user import PATIENCE, SHELL_PROMPT, User, eventually, install, new_user

WAYS = [("uvx", "22"), ("pip", "22"), ("npx", "20"), ("npx", "22"), ("npm", "20"), ("npm", "22")]
ANSWER = "The tool said"
PRODUCT = str(1234 * 5678)


@pytest.fixture(scope="module", params=WAYS, ids="-".join)
def user(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory, registry: str, model: str
) -> Iterator[User]:
    """Fails at the end if any test has left a server, or anything else, running."""
    installer, node = request.param
    user = new_user(tmp_path_factory.mktemp(installer), node, registry)
    user.variables |= {"OPENAI_BASE_URL": f"{model}/v1", "HOBNOB_MODEL": "scripted"}
    yield install(user, installer)
    eventually(lambda: not user.processes())
    left_running = user.processes()
    for process in left_running:
        os.kill(process, signal.SIGKILL)
    assert not left_running


def test_a_question_is_answered_with_a_tool(user: User) -> None:
    result = user.run("ask", "Multiply them.", stdin="1234 and 5678")
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith(ANSWER)
    assert PRODUCT in result.stdout


def test_each_bundled_server_starts(user: User) -> None:
    names = ["files", "github", "shell", "sqlite", "time", "wikipedia"]
    config = {"mcpServers": {name: {"command": "hobnob", "args": ["serve", name]} for name in names}}
    (user.home / "all servers.json").write_text(json.dumps(config))
    result = user.run("--config", "all servers.json", "servers", "--json")
    assert {server["name"]: server["state"] for server in json.loads(result.stdout)} == dict.fromkeys(names, "ready")


@pytest.mark.parametrize(
    ("arguments", "status"),
    [(["call", "get_current_time", "timezone=Nowhere"], 1), (["--unknown"], 2)],
)
def test_the_exit_status_is_kept(user: User, arguments: list[str], status: int) -> None:
    assert user.run(*arguments).returncode == status


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda number: number.name)
def test_a_signal_ends_hobnob_and_its_servers(user: User, number: signal.Signals) -> None:
    is_npx = user.command[0] == "npx"
    process = user.start("ask", "--json", "wait")
    assert process.stdout
    assert any("Thinking" in line for line in process.stdout)
    assert eventually(lambda: any("serve time" in command for command in user.processes().values()))
    # npx and its shell let no other signal through, so those have to go to the whole group, as a terminal's do.
    send = os.killpg if is_npx and number != signal.SIGTERM else os.kill
    send(process.pid, number)
    # npx dies of the signal, which a shell reports with the same status.
    assert process.wait(PATIENCE) == (-number if is_npx else 128 + number)


def test_a_chat_outlives_ctrl_c_and_ctrl_z(user: User) -> None:
    with user.type_at_shell() as terminal:
        terminal.expect_exact("You:")
        terminal.send("wait\r")
        terminal.expect_exact("Thinking")
        terminal.sendintr()
        terminal.expect_exact("Cancelled")
        terminal.expect_exact("You:")

        terminal.sendcontrol("z")
        terminal.expect_exact("Stopped")
        terminal.sendline("fg")
        terminal.expect_exact("You:")

        terminal.send("Multiply them.\r")
        terminal.expect_exact(ANSWER)
        terminal.expect_exact("You:")
        terminal.sendeof()
        terminal.expect_exact(SHELL_PROMPT)
        terminal.sendline("echo status $?")
        terminal.expect(r"status (\d+)")
        # npx puts dash in front of us, and dash ends with 130 after any Ctrl-C, whatever its child does.
        assert terminal.after == ("status 130" if user.command[0] == "npx" else "status 0")
