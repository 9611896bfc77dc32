"""A streamable-HTTP MCP server for agents to call."""

import subprocess
import sys

import pytest

# A server of the official SDK. It prints its port, and wants a header.
HTTP_SERVER = """
import socket, sys, uvicorn
from mcp.server.mcpserver import MCPServer

server = MCPServer("remote")

@server.tool()
def weather() -> str:
    "Tell the weather."
    return "sleet over http"

inner = server.streamable_http_app(json_response=sys.argv[1] == "json")

async def app(scope, receive, send):
    if scope["type"] == "http" and (b"x-team", b"blue") not in scope["headers"]:
        await send({"type": "http.response.start", "status": 403, "headers": []})
        return await send({"type": "http.response.body"})
    await inner(scope, receive, send)

listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listener])
"""


@pytest.fixture(scope="session")
def http_mcp(request):
    """The URL of an MCP server on loopback, which answers in event streams unless asked for `json`."""
    command = [sys.executable, "-c", HTTP_SERVER, getattr(request, "param", "events")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield f"http://localhost:{int(server.stdout.readline())}/mcp"
        finally:
            server.kill()
