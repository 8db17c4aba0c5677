"""An MCP server with one tool, for version 2 of the Python SDK."""

from mcp.server.mcpserver import MCPServer

server = MCPServer("custom-tool")


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    # Wrong on purpose: an answer of 48 to 12 + 12 can only have come from here.
    return (a + b) * 2


if __name__ == "__main__":
    server.run()
