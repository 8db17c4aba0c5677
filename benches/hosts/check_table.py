#!/usr/bin/env python3
"""Holds what hobnob says of other hosts to what those hosts really do.

Usage: check_table.py HOBNOB HOST=PROGRAM...

It makes a server with a tool on each side of each limit in src/workbench/hosts/table.toml. The hosts contact their
makers, so it runs them in a network namespace that has only loopback. It exits with 1 if the two differ.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterator
from pathlib import Path

from real_hosts import SERVER, ClaudeCode, Codex, Gemini, Json, RealHost, Seen

HERE = Path(__file__).resolve().parent
TABLE = tomllib.loads((HERE / "../../src/workbench/hosts/table.toml").read_text())
HOSTS: dict[str, type[RealHost]] = {"claude-code": ClaudeCode, "codex": Codex, "gemini": Gemini}
TEXT = {"type": "string"}
COMBINATORS = ["anyOf", "oneOf", "allOf"]
KEYWORDS: dict[str, Json] = {
    "string": {"default": "a", "format": "date", "maxLength": 9, "minLength": 1, "pattern": "a", "enum": ["a"]},
    "number": {"exclusiveMaximum": 9, "exclusiveMinimum": 0, "maximum": 9, "minimum": 1, "multipleOf": 1},
    "array": {"maxItems": 9, "minItems": 1, "uniqueItems": True},
}
# A host's own words count towards the limit of a result.
MARGIN = 100


def tool(name: str, properties: Json = None, **more: Json) -> Json:
    """Its description starts with its name, by which it is known whatever a host calls it."""
    schema = {"type": "object", "properties": properties or {}}
    return {
        "name": name,
        "description": f"<{name}>",
        "inputSchema": schema,
        "annotations": {"readOnlyHint": True},
    } | more


def around(key: str) -> list[int]:
    return sorted({host[key] + step for host in TABLE.values() if key in host for step in (0, 1)})


def first_page() -> Iterator[Json]:
    rooms = {host["longest_name"] - len(host["prefix"].format(server=SERVER)) for host in TABLE.values()}
    yield from (tool(f"n{room + step}".ljust(room + step, "x")) for room in rooms for step in (0, 1))
    yield from (tool(f"m{index}{mark}b") for index, mark in enumerate(".-: /"))
    yield from (
        tool(f"p{index}", {name: TEXT}) for index, name in enumerate(["f[n]", "a.b-c", "é", "x" * 64, "x" * 65])
    )
    yield from (tool(f"d{size}", description=f"<d{size}>".ljust(size, "x")) for size in around("longest_description"))
    yield from (tool(key, inputSchema={"type": "object", key: [{"properties": {"a": TEXT}}]}) for key in COMBINATORS)
    yield tool("app", _meta={"ui": {"visibility": ["app"]}})
    for kind, keywords in KEYWORDS.items():
        items = {"items": TEXT} if kind == "array" else {}
        yield from (tool(key, {"a": {"type": kind, key: value} | items}) for key, value in keywords.items())
    empty = len(json.dumps(tool("", {"a": TEXT | {"description": ""}})["inputSchema"], separators=(",", ":")))
    for size in around("largest_described_schema"):
        yield tool(f"s{size}", {"a": TEXT | {"description": "y" * (size - empty)}})


def results() -> Json:
    text = [{"type": "text", "text": "THE-TEXT"}]
    both = {"content": text, "structuredContent": {"v": "THE-DATA"}}
    sizes = [host["long_result"]["over"] + step for host in TABLE.values() for step in (-MARGIN, MARGIN)]
    long = {f"r{size}": {"content": [{"type": "text", "text": "z" * size}]} for size in sizes}
    return {"both": both, "alone": both | {"content": []}, "error": both | {"isError": True}} | long


def keys_in(value: Json) -> set[str]:
    parts = list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else []
    return set(value if isinstance(value, dict) else []).union(*map(keys_in, parts))


def real_findings(offer: Json, seen: Seen) -> Iterator[tuple[str | None, str]]:
    offered = {match[1]: one for one in seen.tools if (match := re.search("<(.+?)>", one["description"]))}
    if "later" not in offered:
        yield None, "host-drops"
    if offer["instructions"] not in seen.first_request:
        yield None, "host-cuts"
    for listed in offer["pages"][0]:
        name, given = listed["name"], offered.get(listed["name"])
        if name == "app":
            yield from [(name, "host-offers")] if given else []
        elif not given:
            yield name, "host-drops"
        else:
            if not given["name"].endswith(name):
                yield name, "host-renames"
            if listed["description"] not in given["description"] or keys_in(listed["inputSchema"]) - keys_in(
                given["schema"]
            ):
                yield name, "host-cuts"


def gist(text: str) -> tuple[list[str], int]:
    """The marks that a result holds, and the thousands of its filling."""
    return re.findall("THE-[A-Z]+", text), round(sum(map(len, re.findall("z{9,}", text))) / 1000)


def differences(hobnob: str, name: str, program: str, home: Path) -> Iterator[str]:
    pages = [[*first_page(), *map(tool, results())], [tool("later")]]
    offer = {"instructions": "w" * max(around("longest_description")), "pages": pages, "results": results()}
    (home / "offer.json").write_text(json.dumps(offer))
    server = [sys.executable, str(HERE / "offering_server.py"), str(home / "offer.json")]
    (home / "ours.json").write_text(json.dumps({"mcpServers": {SERVER: {"command": server[0], "args": server[1:]}}}))
    seen = HOSTS[name](program).observe(home, server, list(results()))

    def ours(*words: str) -> str:
        command = [hobnob, "--config", "ours.json", *words, "--host", name]
        return subprocess.run(command, cwd=home, env={"HOME": str(home)}, capture_output=True, text=True).stdout

    said = {(one.get("tool"), one["rule"]) for one in json.loads(ours("check", "--json"))["findings"] if "host" in one}
    real = set(real_findings(offer, seen))
    print(f"{name}: {len(real)} findings in {len(pages[0]) + 1} tools, and {len(seen.results)} results")
    yield from (f"only hobnob says {finding}" for finding in said - real)
    yield from (f"only the host does {finding}" for finding in real - said)
    for called, result in zip(results(), seen.results, strict=True):
        if (expected := gist(ours("call", called))) != gist(result):
            yield f"of the result {called}, hobnob says {expected} and the host gave {gist(result)}"


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    if "ISOLATED" not in os.environ:
        again = f"ip link set lo up && ISOLATED=1 exec {shlex.join([sys.executable, *sys.argv])}"
        os.execvp("unshare", ["unshare", "--map-root-user", "--net", "sh", "-c", again])
    found = []
    for name, program in (argument.split("=", 1) for argument in sys.argv[2:]):
        with tempfile.TemporaryDirectory() as home:
            found += [f"{name}: {one}" for one in differences(os.path.abspath(sys.argv[1]), name, program, Path(home))]
    sys.exit("\n".join(found) or 0)


main()
