"""The loopback ports that lead to the host: the proxy's, and those that the egress policy names."""

from __future__ import annotations

import _socket
import contextlib
import time

from reeval_kit_isolation._helper import wire
from reeval_kit_isolation._helper.streams import Connection, Link

PROXY = 0

# Below the ports that a system hands out, since a host's server on one of those may have to be forwarded.
_PROXY_PORTS = range(31411, 32768)
_MOST_IDLE = wire.MOST_CONNECTIONS // 2


class Ports:
    def __init__(self, link: Link):
        self._link = link
        self._listeners: dict[int, list[_socket.socket]] = {}
        self._next_channel = wire.FIRST_CONNECTION
        self._paused_until = 0.0
        self._longest_wait = self._admitted_at = 0.0

    def open_proxy(self, longest_wait: float) -> int:
        self._longest_wait = longest_wait
        for port in _PROXY_PORTS:
            with contextlib.suppress(OSError):
                self._listeners[PROXY] = [_listen(_socket.AF_INET, "127.0.0.1", port)]
                return port
        raise OSError(f"no loopback port from {_PROXY_PORTS[0]} to {_PROXY_PORTS[-1]} is free for the proxy")

    def forward(self, ports: list[int]) -> None:
        """Listen on just these ports, besides the proxy's."""
        for port in set(self._listeners) - {PROXY, *ports}:
            for listener in self._listeners.pop(port):
                listener.close()
        for port in set(ports) - set(self._listeners):
            try:
                self._listeners[port] = [_listen(_socket.AF_INET, "127.0.0.1", port)]
            except OSError as error:
                fix = "Use a port from 1024 up" if isinstance(error, PermissionError) else "Use another port"
                raise OSError(f"port {port}: {error.strerror}. {fix} for the host's server.") from None
            with contextlib.suppress(OSError):  # There may be no IPv6.
                self._listeners[port].append(_listen(_socket.AF_INET6, "::1", port))

    def accepting(self) -> dict[int, int]:
        """The port of each listening descriptor. With too many connections, new ones wait their turn."""
        if time.monotonic() < self._paused_until or (self._is_full() and not self._is_stuck()):
            return {}
        return {listener.fileno(): port for port, listeners in self._listeners.items() for listener in listeners}

    def accept(self, fd: int, port: int) -> None:
        full = self._is_full()
        if full and not self._is_stuck():  # Another listener has just taken the last place.
            return
        listener = next(listener for listener in self._listeners[port] if listener.fileno() == fd)
        try:
            client = _socket.socket(fileno=listener._accept()[0])  # type: ignore[attr-defined]
        except (BlockingIOError, ConnectionError):
            return
        except OSError:  # Out of descriptors or memory.
            self._paused_until = time.monotonic() + 0.1
            return
        if full:
            client.close()
            port = wire.TURNED_AWAY
        else:
            client.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
            Connection(self._link, self._next_channel, client)
            self._admitted_at = time.monotonic()
        self._link.send(wire.CONNECTED, self._next_channel, wire.NUMBER.pack(port))
        self._next_channel += 1

    def expire(self) -> None:
        for connection in self._connections():
            connection.expire()

    def _is_full(self) -> bool:
        return len(self._connections()) >= wire.MOST_CONNECTIONS

    def _is_stuck(self) -> bool:
        """A client's pool may keep its idle connections until the waiting ones have had their replies."""
        since = time.monotonic() - self._longest_wait
        return self._admitted_at < since and sum(c.used_at < since for c in self._connections()) > _MOST_IDLE

    def _connections(self) -> list[Connection]:
        return [stream for stream in self._link.streams.values() if isinstance(stream, Connection)]


def _listen(family: int, address: str, port: int) -> _socket.socket:
    listener = _socket.socket(family)
    listener.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR, 1)
    listener.bind((address, port))
    listener.listen(1024)
    listener.setblocking(False)
    return listener
