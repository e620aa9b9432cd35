"""A real MCP server, on the official SDK. Given the number of a listening socket, it serves HTTP there."""

import asyncio
import os
import sys
from pathlib import Path

from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("tracker")


@server.tool()
def add(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b


@server.tool(name="dump.all")
def dump() -> str:
    return "\n".join(
        [*(f"{name}={value}" for name, value in os.environ.items() if "TRACKER" in name), *["line"] * 50_000]
    )


@server.tool()
def login(context: Context) -> str:
    return context.request_context.request.headers["authorization"]


@server.tool()
def fail() -> str:
    raise ValueError("no")


@server.tool()
async def stall(trace: str) -> str:
    with Path(trace).open("a") as stream:
        print(os.getpid(), file=stream)
    return await asyncio.Future()


@server.tool()
def die() -> str:
    os._exit(1)


if __name__ == "__main__":
    if sys.argv[1:]:
        import uvicorn

        uvicorn.run(server.streamable_http_app(), fd=int(sys.argv[1]), log_level="error")
    else:
        server.run()
