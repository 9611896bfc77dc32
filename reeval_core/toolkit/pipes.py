"""The host's ends of a command's pipes."""

import asyncio
import contextlib
import os
import sys
import threading

_CHUNK = 64 * 1024
_HIGH_WATER = 1024 * 1024
_LARGEST_PIPE = 1024 * 1024


class Output:
    """Reads a pipe, and ends the stream when the command exits, whoever else still holds the pipe.

    Until `follow` or the command's exit, its output waits in the pipe.
    """

    def __init__(self, fd: int):
        self._fd: int | None = fd
        self._loop = asyncio.get_running_loop()
        self._buffer = bytearray()
        self._ended = False
        self._watching = False
        self._changed = asyncio.Event()
        self._begin(fd)

    def _begin(self, fd: int) -> None:
        os.set_blocking(fd, False)

    def follow(self) -> None:
        self._watch(len(self._buffer) < _HIGH_WATER)

    def _watch(self, wanted: bool) -> None:
        if self._fd is not None and wanted != self._watching:
            self._watching = wanted
            if wanted:
                self._loop.add_reader(self._fd, self._pull)
            else:
                self._loop.remove_reader(self._fd)

    def _pull(self) -> int:
        if self._fd is None:
            return 0
        try:
            data = os.read(self._fd, _CHUNK)
        except BlockingIOError:
            return 0
        self._take(data)
        return len(data)

    def _take(self, data: bytes) -> None:
        if not data:
            self.close()
        elif not self._ended:  # Later output is read and dropped, so that its writer gets no SIGPIPE.
            self._buffer += data
            self._changed.set()
            if len(self._buffer) >= _HIGH_WATER:
                self._watch(False)

    def command_exited(self) -> None:
        left = _LARGEST_PIPE
        while left > 0 and (pulled := self._pull()):
            left -= pulled
        self._end()
        self._watch(True)

    def _end(self) -> None:
        self._ended = True
        self._changed.set()

    @property
    def closed(self) -> bool:
        return self._fd is None

    def close(self) -> None:
        if self._fd is not None:
            self._end()
            self._watch(False)
            os.close(self._fd)
            self._fd = None

    async def read(self, size: int, /) -> bytes:
        while not self._buffer and not self._ended:
            self._changed.clear()
            await self._changed.wait()
        data = bytes(self._buffer[:size])
        del self._buffer[:size]
        self.follow()
        return data


class ThreadedOutput(Output):
    """The same for Windows, whose event loop can't watch a pipe."""

    def _begin(self, fd: int) -> None:
        self._room = threading.Event()
        self._room.set()
        threading.Thread(target=self._pump, args=(fd,), daemon=True).start()

    def _pump(self, fd: int) -> None:
        with contextlib.suppress(RuntimeError), open(fd, "rb", buffering=0) as pipe:  # The loop may be gone.
            while data := pipe.read(_CHUNK):
                self._loop.call_soon_threadsafe(self._take, data)
                self._room.wait()
            self._loop.call_soon_threadsafe(self.close)

    def _watch(self, wanted: bool) -> None:
        (self._room.set if wanted or self._ended else self._room.clear)()

    def command_exited(self) -> None:
        self._room.set()
        self._loop.call_later(0.2, self._end)

    def close(self) -> None:
        self._end()
        self._room.set()
        self._fd = None


class Input:
    """Writes to a pipe without blocking the event loop."""

    def __init__(self, fd: int):
        self._fd: int | None = fd
        self._turn = asyncio.Lock()
        self._writable: asyncio.Future[None] | None = None
        if sys.platform != "win32":
            os.set_blocking(fd, False)

    async def write(self, data: bytes) -> None:
        rest = memoryview(data)
        async with self._turn:
            while rest and (fd := self._fd) is not None:
                try:
                    if sys.platform == "win32":
                        rest = rest[await asyncio.to_thread(os.write, fd, rest) :]
                    else:
                        rest = rest[os.write(fd, rest) :]
                except BlockingIOError:
                    loop = asyncio.get_running_loop()
                    self._writable = loop.create_future()
                    loop.add_writer(fd, self._wake)
                    await self._writable
                except OSError:
                    self.close()

    def _wake(self) -> None:
        writable, self._writable = self._writable, None
        if writable is not None and self._fd is not None:
            writable.get_loop().remove_writer(self._fd)
            if not writable.done():
                writable.set_result(None)

    def close(self) -> None:
        self._wake()
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None
