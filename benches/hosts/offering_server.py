"""A stdio server whose pages of tools, instructions and results are in the JSON file that its argument names."""

import json
import sys
from pathlib import Path
from typing import Any


def result_of(method: str, params: dict[str, Any], offer: dict[str, Any]) -> Any:
    if method == "initialize":
        greeting = {"capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}
        return greeting | {"protocolVersion": params["protocolVersion"], "instructions": offer["instructions"]}
    if method == "tools/list":
        page = int(params.get("cursor") or 0)
        return {"tools": offer["pages"][page]} | ({"nextCursor": str(page + 1)} if offer["pages"][page + 1 :] else {})
    return offer["results"][params["name"]] if method == "tools/call" else None


def main() -> None:
    offer = json.loads(Path(sys.argv[1]).read_text())
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            result = result_of(request["method"], request.get("params") or {}, offer)
            body = {"error": {"code": -32601, "message": "Method not found"}} if result is None else {"result": result}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | body), flush=True)


main()
