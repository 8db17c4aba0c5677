"""Runs another host with one server and a scripted model, and returns what that model was given."""

import json
import os
import subprocess
import threading
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Json = Any
SERVER = "s"


@dataclass
class Seen:
    """Each tool has `name`, `description` and `schema`. The results are in the order of the calls."""

    tools: list[Json] = field(default_factory=list)
    results: list[str] = field(default_factory=list)
    first_request: str = ""


def text_of(content: Json) -> str:
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


class RealHost(ABC):
    def __init__(self, program: str) -> None:
        self.program = program

    @abstractmethod
    def command(self, home: Path, url: str, server: list[str]) -> tuple[list[str], dict[str, str]]:
        """Writes the host's settings, and returns its arguments and its variables."""

    @abstractmethod
    def tools_in(self, request: Json) -> list[Json]: ...

    @abstractmethod
    def results_in(self, request: Json) -> list[str]: ...

    @abstractmethod
    def reply(self, tool: str | None, step: int) -> list[Json]:
        """The events of a reply that calls a tool of the server, or else ends the job."""

    def observe(self, home: Path, server: list[str], calls: list[str]) -> Seen:
        seen, host = Seen(), self

        class Model(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers["Content-Length"])).decode()
                request, tool = json.loads(body), None
                if request.get("tools"):
                    seen.tools, seen.results = host.tools_in(request), host.results_in(request)
                    seen.first_request = seen.first_request or body
                    tool = next(iter(calls[len(seen.results) :]), None)
                self.send_response(200)
                self.send_header("Content-Type", "text/event-stream")
                self.end_headers()
                for event in host.reply(tool, len(seen.results)):
                    name = f"event: {event['type']}\n" if "type" in event else ""
                    self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

            def log_message(self, format: str, *args: Any) -> None:
                pass

        with ThreadingHTTPServer(("127.0.0.1", 0), Model) as model:
            threading.Thread(target=model.serve_forever, daemon=True).start()
            arguments, variables = self.command(home, f"http://127.0.0.1:{model.server_port}", server)
            variables |= {"HOME": str(home), "PATH": os.environ["PATH"]}
            run = subprocess.run(
                [self.program, *arguments],
                cwd=home,
                env=variables,
                input="",
                text=True,
                capture_output=True,
                timeout=180,
            )
            model.shutdown()
        if len(seen.results) != len(calls) or not seen.first_request:
            raise RuntimeError(f"{self.program} did not make every call:\n{run.stderr[-2000:]}")
        return seen


class ClaudeCode(RealHost):
    def command(self, home: Path, url: str, server: list[str]) -> tuple[list[str], dict[str, str]]:
        config = json.dumps({"mcpServers": {SERVER: {"command": server[0], "args": server[1:]}}})
        variables = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "none", "ENABLE_TOOL_SEARCH": "false"}
        arguments = ["-p", "hi", "--strict-mcp-config", "--mcp-config", config, "--allowedTools", f"mcp__{SERVER}"]
        return arguments, variables | {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}

    def tools_in(self, request: Json) -> list[Json]:
        return [
            tool | {"schema": tool["input_schema"]} for tool in request["tools"] if tool["name"].startswith("mcp__")
        ]

    def results_in(self, request: Json) -> list[str]:
        contents = [message["content"] for message in request["messages"] if isinstance(message["content"], list)]
        return [
            text_of(block["content"]) for content in contents for block in content if block["type"] == "tool_result"
        ]

    def reply(self, tool: str | None, step: int) -> list[Json]:
        call = {"type": "tool_use", "id": f"toolu_{step}", "name": f"mcp__{SERVER}__{tool}", "input": {}}
        message = {"id": f"msg_{step}", "role": "assistant", "model": "m", "content": [], "usage": {"input_tokens": 9}}
        stop = {"stop_reason": "tool_use" if tool else "end_turn"}
        return [
            {"type": "message_start", "message": message},
            {
                "type": "content_block_start",
                "index": 0,
                "content_block": call if tool else {"type": "text", "text": "."},
            },
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 5}},
            {"type": "message_stop"},
        ]


class Codex(RealHost):
    def command(self, home: Path, url: str, server: list[str]) -> tuple[list[str], dict[str, str]]:
        (home / ".codex").mkdir()
        (home / ".codex/config.toml").write_text(f"""
            model = "m"
            model_provider = "scripted"
            check_for_update_on_startup = false
            analytics.enabled = false
            features.plugins = false
            model_providers.scripted = {{ name = "scripted", base_url = "{url}", env_key = "KEY" }}
            [mcp_servers.{SERVER}]
            command = {json.dumps(server[0])}
            args = {json.dumps(server[1:])}
            required = true
        """)
        return ["exec", "--skip-git-repo-check", "hi"], {"KEY": "none"}

    def tools_in(self, request: Json) -> list[Json]:
        spaces = [tool for tool in request["tools"] if tool.get("name") == f"mcp__{SERVER}"]
        return [tool | {"schema": tool["parameters"]} for space in spaces for tool in space["tools"]]

    def results_in(self, request: Json) -> list[str]:
        return [text_of(item["output"]) for item in request["input"] if item.get("type") == "function_call_output"]

    def reply(self, tool: str | None, step: int) -> list[Json]:
        call = {"type": "function_call", "call_id": f"c{step}", "namespace": f"mcp__{SERVER}", "name": tool}
        text = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "."}]}
        return [
            {"type": "response.output_item.done", "item": call | {"arguments": "{}"} if tool else text},
            {"type": "response.completed", "response": {"id": f"r{step}"}},
        ]


class Gemini(RealHost):
    def command(self, home: Path, url: str, server: list[str]) -> tuple[list[str], dict[str, str]]:
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "mcpServers": {SERVER: {"command": server[0], "args": server[1:], "trust": True}},
        }
        (home / ".gemini").mkdir()
        (home / ".gemini/settings.json").write_text(json.dumps(settings))
        variables = {"GEMINI_API_KEY": "none", "GOOGLE_GEMINI_BASE_URL": url, "GEMINI_CLI_TRUST_WORKSPACE": "true"}
        return ["-m", "gemini-2.5-pro", "-p", "hi"], variables

    def tools_in(self, request: Json) -> list[Json]:
        declared = [tool for group in request["tools"] for tool in group["functionDeclarations"]]
        return [tool | {"schema": tool["parametersJsonSchema"]} for tool in declared if tool["name"].startswith("mcp_")]

    def results_in(self, request: Json) -> list[str]:
        parts = [part for content in request["contents"] for part in content["parts"] if "functionResponse" in part]
        return ["".join(map(str, part["functionResponse"]["response"].values())) for part in parts]

    def reply(self, tool: str | None, step: int) -> list[Json]:
        part = {"functionCall": {"name": f"mcp_{SERVER}_{tool}", "args": {}}} if tool else {"text": "."}
        return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]
