"""A server on the official Python SDK. With a port as its argument it speaks HTTP, and otherwise stdio."""

import os
import sys

from mcp.server.mcpserver import Context, MCPServer
from pydantic import BaseModel

server = MCPServer("python")


class Point(BaseModel):
    x: int
    y: int


@server.tool()
def mirror(point: Point) -> Point:
    """Swaps a point's coordinates."""
    return Point(x=point.y, y=point.x)


@server.tool()
async def count(up_to: int, ctx: Context) -> str:
    """Counts, and reports its progress."""
    for done in range(up_to):
        await ctx.report_progress(done, up_to)
    return f"counted to {up_to}"


@server.tool()
def crash() -> str:
    """Ends the process."""
    os._exit(9)


@server.resource("note://{name}")
def note(name: str) -> str:
    return f"A note on {name}."


@server.prompt()
def greet(who: str) -> str:
    return f"Say hello to {who}."


if len(sys.argv) > 1:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
