"""A command that the helper runs."""

import asyncio
import contextlib

from reeval_core.protocols import InfraError
from reeval_kit_isolation._helper import wire
from reeval_kit_isolation._link import Link

_KILL_PATIENCE = 10.0


class RemoteProcess:
    def __init__(self, link: Link, argv: list[bytes], cwd: bytes, env: dict[bytes, bytes], user: str | None):
        self._link = link
        self._number, self._exit, (self._stdin, self.stdout, self.stderr) = link.spawn(argv, cwd, env, user)

    async def write(self, data: bytes) -> None:
        with contextlib.suppress(BrokenPipeError):
            await self._stdin.write(data)

    async def close_stdin(self) -> None:
        await self._stdin.write_eof()

    async def wait(self) -> int:
        await self._link.wait_for(self._exit)
        if self._exit.kind != wire.EXITED:
            await self._link.give_up("sent garbage in place of an exit code")
        return int.from_bytes(self._exit.data)

    async def signal(self, number: int) -> None:
        if self._exit.kind is None:
            await self._link.call("signal a command", "signal", self._number, int(number))

    async def kill(self) -> None:
        """Never raises or waits long, as it is called while tidying up. A hung helper is the link's to find."""
        with contextlib.suppress(InfraError, TimeoutError):
            async with asyncio.timeout(_KILL_PATIENCE):
                await self._link.call("end a command", "kill", self._number)
