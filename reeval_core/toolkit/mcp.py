"""Just enough of an MCP client to make one request of a stdio server inside a sandbox.

The official SDK can only start servers on the host, and takes a second to import.
"""

import asyncio
import contextlib
import json
from collections.abc import Mapping
from typing import Any

from reeval_core.errors import InfraError
from reeval_core.protocols import CappedOutput, Command, Process, StartedSandbox, StdioServer
from reeval_core.toolkit.durations import format_duration

_PROTOCOL_VERSION = "2025-06-18"
_MESSAGE_LIMIT = 16 * 1024 * 1024
_METHOD_NOT_FOUND = -32601


async def call_stdio_server(
    sandbox: StartedSandbox,
    name: str,
    server: StdioServer,
    method: str,
    params: Mapping[str, Any] | None = None,
    *,
    timeout: float = 60,
) -> dict[str, Any]:
    """Start the server, make one request, and stop it.

    Returns the JSON-RPC reply, which has `result` or `error`. A server that doesn't answer is an `InfraError`.
    """
    process = await sandbox.spawn(Command([server.command, *server.args], env=server.env))
    errors = CappedOutput(4096)
    draining = asyncio.ensure_future(errors.drain(process.stderr))
    connection = _Connection(process)
    try:
        async with asyncio.timeout(timeout):
            client = {"name": "reeval", "version": "1"}
            hello = {"protocolVersion": _PROTOCOL_VERSION, "capabilities": {}, "clientInfo": client}
            if refusal := (await connection.request(1, "initialize", hello)).get("error"):
                raise ConnectionError(f"it refused to initialise ({refusal})")
            await connection.send(method="notifications/initialized")
            reply = await connection.request(2, method, params or {})
        await process.close_stdin()
        with contextlib.suppress(TimeoutError):  # Let it save its state.
            await asyncio.wait_for(process.wait(), 1)
        return reply
    except TimeoutError:
        cause = f"no reply came within {format_duration(timeout)}"
    except ConnectionError as error:
        cause = str(error)
    finally:
        await process.kill()
        await asyncio.gather(draining, return_exceptions=True)
    raise InfraError(f'The MCP server "{name}" did not answer: {cause}.\n{errors.text()}'.strip())


class _Connection:
    def __init__(self, process: Process):
        self._process = process
        self._unread = bytearray()

    async def send(self, **message: object) -> None:
        await self._process.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    async def request(self, number: int, method: str, params: Mapping[str, Any]) -> dict[str, Any]:
        await self.send(id=number, method=method, params=params)
        while True:
            message = await self._receive()
            if "method" not in message:
                if message.get("id") == number:
                    return message
            elif message["method"] == "ping":
                await self.send(id=message.get("id"), result={})
            elif "id" in message:
                await self.send(id=message["id"], error={"code": _METHOD_NOT_FOUND, "message": "Not supported"})

    async def _receive(self) -> dict[str, Any]:
        while (end := self._unread.find(b"\n")) < 0:
            if len(self._unread) > _MESSAGE_LIMIT:
                raise ConnectionError(f"it sent a message over {_MESSAGE_LIMIT // 2**20} MiB")
            if not (data := await self._process.stdout.read(256 * 1024)):
                raise ConnectionError(f"it exited with code {await self._process.wait()}")
            self._unread += data
        line = self._unread[:end]
        del self._unread[: end + 1]
        await asyncio.sleep(0)  # A server that chatters without end must not starve the loop.
        try:
            message = json.loads(line)
        except (ValueError, RecursionError):
            return {}  # Servers print banners.
        return message if isinstance(message, dict) else {}
