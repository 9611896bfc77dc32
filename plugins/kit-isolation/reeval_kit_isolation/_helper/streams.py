"""The helper's end of the link, and the pipes and sockets that it joins to channels."""

from __future__ import annotations

import contextlib
import os
import select
import time

from reeval_kit_isolation._helper import wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from _socket import socket

_LINGER = 2.0
_SHUT_WR = 1


class HostGone(Exception):
    """The link has ended."""


class Link:
    """Frames on standard input and output. Sending blocks, which is safe because the host always reads."""

    def __init__(self) -> None:
        self.streams: dict[int, Stream] = {}
        self._received = bytearray()
        self._sending = False
        self._ended = False
        os.set_blocking(1, True)

    def hang_up(self) -> None:
        """Drop all that is sent from now on."""
        self._ended = True

    def send(self, kind: int, channel: int, payload: bytes = b"") -> None:
        if self._ended:
            return
        self._sending = True
        rest = memoryview(wire.HEADER.pack(kind, channel, len(payload)) + payload)
        try:
            while rest:
                rest = rest[os.write(1, rest) :]
        except OSError:
            raise HostGone from None
        self._sending = False

    def beat(self, *_: object) -> None:
        """Runs as a signal handler, so that long work on files isn't taken for a hang."""
        if not self._sending:
            with contextlib.suppress(HostGone):
                self.send(wire.ALIVE, 0)

    def receive(self) -> list[tuple[int, int, bytes]]:
        data = os.read(0, wire.LARGEST_PAYLOAD)
        if not data:
            raise HostGone
        received = self._received
        received += data
        frames = []
        while len(received) >= wire.HEADER.size:
            kind, channel, length = wire.HEADER.unpack_from(received)
            end = wire.HEADER.size + length
            if len(received) < end:
                break
            frames.append((kind, channel, bytes(received[wire.HEADER.size : end])))
            del received[:end]
        return frames


class Stream:
    """A file descriptor on a channel. It is closed once it neither reads nor writes."""

    def __init__(self, link: Link, channel: int, fd: int, *, reads: bool, writes: bool):
        self.fd = fd
        self._link, self._channel = link, channel
        self._reads, self._writes = reads, writes
        self._credit = wire.WINDOW
        self._left: int | None = None  # What is still to be passed on; the rest is read and dropped.
        self._unwritten = bytearray()
        self._ending = False
        os.set_blocking(fd, False)
        link.streams[channel] = self

    def events(self) -> int:
        wants_data = self._reads and (self._credit > 0 or self._left == 0)
        return (select.POLLIN if wants_data else 0) | (select.POLLOUT if self._unwritten else 0)

    def ready(self) -> None:
        if self.events() & select.POLLOUT:
            self._write()
        if self.events() & select.POLLIN:
            self._read()

    def take(self, kind: int, payload: bytes) -> None:
        if kind == wire.CREDIT:
            self._credit += wire.NUMBER.unpack(payload)[0]
            return
        if kind == wire.CLOSE:
            self._left = 0
        if self._writes:
            self._unwritten += payload
            self._ending = kind != wire.DATA
            self._write()

    def end_after(self, count: int) -> None:
        """Pass on so many more bytes, and drop what follows."""
        self._left = count
        if not count:
            self._link.send(wire.END, self._channel)

    def abort(self) -> None:
        if self._reads or self._writes:
            self._link.send(wire.CLOSE, self._channel)
            self._close()

    def _read(self) -> None:
        size = wire.LARGEST_PAYLOAD
        if self._left != 0:
            size = min(size, self._credit, self._left or size)
        try:
            data = os.read(self.fd, size)
        except BlockingIOError:
            return
        except OSError:
            self.abort()
            return
        if not data:
            if self._left != 0:
                self.end_after(0)
            self._reads = False
            if not self._writes:
                self._close()
        elif self._left != 0:
            self._credit -= len(data)
            self._link.send(wire.DATA, self._channel, data)
            if self._left:
                self.end_after(self._left - len(data))

    def _write(self) -> None:
        if self._unwritten:
            try:
                count = os.write(self.fd, self._unwritten)
            except BlockingIOError:
                return
            except OSError:
                self.abort()
                return
            del self._unwritten[:count]
            self._link.send(wire.CREDIT, self._channel, wire.NUMBER.pack(count))
        if self._ending and not self._unwritten:
            self._writes = False
            self._end_writing()
            if not self._reads:
                self._close()

    def _end_writing(self) -> None:
        return

    def _close(self) -> None:
        self._reads = self._writes = False
        self._unwritten.clear()
        del self._link.streams[self._channel]
        self._release()

    def _release(self) -> None:
        os.close(self.fd)


class Connection(Stream):
    """A client's socket."""

    def __init__(self, link: Link, channel: int, client: socket):
        super().__init__(link, channel, client.fileno(), reads=True, writes=True)
        self._client = client
        self._deadline: float | None = None
        self.used_at = time.monotonic()

    def ready(self) -> None:
        self.used_at = time.monotonic()
        super().ready()

    def take(self, kind: int, payload: bytes) -> None:
        self.used_at = time.monotonic()
        super().take(kind, payload)

    def expire(self) -> None:
        """Closing a socket that has unread data can lose the reply, so a client gets a moment to close first."""
        if self._left == 0 and not self._writes:
            self._deadline = self._deadline or time.monotonic() + _LINGER
            if time.monotonic() > self._deadline:
                self._close()

    def _end_writing(self) -> None:
        with contextlib.suppress(OSError):
            self._client.shutdown(_SHUT_WR)

    def _release(self) -> None:
        self._client.close()
