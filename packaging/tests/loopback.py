"""The servers that the tests run: a scripted model, and an npm registry of the packed files."""

import json
import os
import tarfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

PACKAGES = Path(os.environ["PACKAGES"])


@contextmanager
def serve(handler: Callable[..., BaseHTTPRequestHandler]) -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class Handler(BaseHTTPRequestHandler):
    def begin(self, content_type: str) -> None:
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        pass


class Model(Handler):
    """Never ends its answer to "wait". For any other question it calls a tool, and then repeats the result."""

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        latest = request["messages"][-1]
        self.begin("text/event-stream")
        if latest["role"] == "tool":
            self.send_chunk({"content": f"The tool said {latest['content']}"}, "stop")
        elif latest["content"].endswith("wait"):
            self.send_chunk({"content": "Thinking\n\n"}, None)
            self.rfile.read()
            return
        else:
            function = {"name": "read_query", "arguments": json.dumps({"query": "SELECT 1234 * 5678"})}
            self.send_chunk({"tool_calls": [{"index": 0, "id": "1", "function": function}]}, "tool_calls")
        self.wfile.write(b"data: [DONE]\n\n")

    def send_chunk(self, delta: dict[str, Any], finish_reason: str | None) -> None:
        chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}
        self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())


class Registry(Handler):
    """Lets npm find the platform's package from the launcher's, as it does once they are published."""

    def do_GET(self) -> None:
        name = self.path.removeprefix("/")
        if name.endswith(".tgz"):
            self.begin("application/octet-stream")
            self.wfile.write(next(PACKAGES.rglob(name)).read_bytes())
        elif file := next(PACKAGES.glob(f"npm/**/{name}-[0-9]*.tgz"), None):
            self.send_listing(file)
        else:
            self.send_error(404)

    def send_listing(self, file: Path) -> None:
        manifest = npm_manifest(file) | {"dist": {"tarball": f"http://{self.headers['Host']}/{file.name}"}}
        version = manifest["version"]
        listing = {"name": manifest["name"], "dist-tags": {"latest": version}, "versions": {version: manifest}}
        self.begin("application/json")
        self.wfile.write(json.dumps(listing).encode())


def npm_manifest(file: Path) -> dict[str, Any]:
    with tarfile.open(file) as archive:
        member = next(member for member in archive if member.name == "package/package.json")
        content = archive.extractfile(member)
        assert content
        return dict(json.load(content))
