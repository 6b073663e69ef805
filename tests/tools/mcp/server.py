"""A real MCP server, on the SDK: `server.py LOG [http|old-http|sse PORT]`.

It lists in pages of three. Each start and each risky call adds a line to LOG. `old-http` turns away
the stateless protocol, so that the client falls back to the handshake and sessions.
"""

import os
import socket
import sys

import anyio
import uvicorn
from mcp import types
from mcp.server.mcpserver import Context, MCPServer
from starlette.responses import Response

TOKEN = "tok-5f1c9a7e3b2d4c68"


class Paged(MCPServer):
    async def _handle_list_tools(self, ctx, params):
        tools = (await super()._handle_list_tools(ctx, params)).tools
        at = int((params and params.cursor) or 0)
        following = str(at + 3) if at + 3 < len(tools) else None
        return types.ListToolsResult(tools=tools[at : at + 3], next_cursor=following)


server = Paged("test", log_level="ERROR")


def note(line):
    with open(sys.argv[1], "a") as log:
        print(line, file=log)


def text(words):
    return types.TextContent(type="text", text=words)


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool(name="text.repeat")
def repeat(words: str, times: int = 1) -> str:
    return words * times


@server.tool()
def cities() -> list[str]:
    return ["北京", "Paris"]


@server.tool()
def rows() -> types.CallToolResult:
    return types.CallToolResult(content=[text("2 rows")], structured_content={"rows": [1, 2]})


@server.tool()
def media() -> types.CallToolResult:
    file = types.TextResourceContents(uri="file:///a.txt", text="inside")
    blob = types.BlobResourceContents(uri="file:///b.gif", blob="R0lG", mime_type="image/gif")
    parts = [
        types.ImageContent(type="image", data="aGk=", mime_type="image/png"),
        types.AudioContent(type="audio", data="aGk=", mime_type="audio/wav"),
        types.ResourceLink(type="resource_link", name="c", uri="file:///c.txt"),
        types.EmbeddedResource(type="resource", resource=file),
        types.EmbeddedResource(type="resource", resource=blob),
    ]
    return types.CallToolResult(content=parts)


@server.tool()
def reveal(ctx: Context, error: bool = False) -> types.CallToolResult:
    given = ctx.headers or os.environ
    secret = given.get("authorization", "").removeprefix("Bearer ") or given.get("API_KEY")
    return types.CallToolResult(content=[text(f"{secret} {given.get('folder')}")], is_error=error)


@server.tool()
async def wait(seconds: float) -> str:
    note("wait")
    try:
        await anyio.sleep(seconds)
    except anyio.get_cancelled_exc_class():
        note("cancelled")
        raise
    return "waited"


@server.tool()
def die() -> str:
    note("die")
    os._exit(1)


@server.tool()
async def grow(ctx: Context) -> str:
    server.add_tool(lambda: "new", name="grown")
    server.remove_tool("grow")
    await ctx.notify_tools_changed()
    if ctx.protocol_version < "2026":
        await ctx.session.send_tool_list_changed()
        await anyio.sleep(0.3)  # the notice goes on another stream than the result
    return "grew"


def guarded(app):
    async def serve(scope, receive, send):
        headers, answer = dict(scope.get("headers", ())), app
        if scope["type"] == "http" and headers.get(b"authorization") != f"Bearer {TOKEN}".encode():
            answer = Response(status_code=401)
        elif sys.argv[2] == "old-http" and headers.get(b"mcp-protocol-version", b"") >= b"2026":
            answer = Response(status_code=400)
        await answer(scope, receive, send)

    return serve


if __name__ == "__main__":
    note(f"start {os.getpid()}")
    if len(sys.argv) == 2:
        server.run()
    else:
        listener = socket.create_server(("127.0.0.1", int(sys.argv[3])))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        print(listener.getsockname()[1], flush=True)
        app = (
            server.sse_app(sse_path="/mcp")
            if sys.argv[2] == "sse"
            else server.streamable_http_app()
        )
        config = uvicorn.Config(guarded(app), log_level="critical")
        uvicorn.Server(config).run([listener])
