"""Starts commands, reaps them and their orphans, and ends them with all that they started."""

from __future__ import annotations

import contextlib
import fcntl
import os
import resource
import struct
import termios
import time
import warnings  # noqa: F401  # Or `execvpe` would import it anew for each command.

from reeval_kit_isolation._helper import shield, wire
from reeval_kit_isolation._helper.streams import Link, Stream

_SIGKILL = 9
_KILL_PATIENCE = 5.0
# The kernel ignores the limit on file locks and every descendant inherits it, so it can hold a command's mark.
_RLIMIT_LOCKS = 10
_FIRST_MARK = 2**30


class Commands:
    """Each command is known by the first of its three channels."""

    def __init__(self, link: Link):
        self._link = link
        self._oom_score = shield.OomScore()
        self._pids: dict[int, int] = {}
        self._running: dict[int, int] = {}

    def spawn(self, channel: int, argv: list[bytes], cwd: bytes, env: dict[bytes, bytes], user: str | None) -> None:
        fds: list[int] = []
        self._oom_score.raise_for_child()
        try:
            for _ in range(3):
                fds += os.pipe()
            pid = os.fork()
            if pid == 0:
                _run(_FIRST_MARK + channel, (fds[0], fds[3], fds[5]), argv, cwd, env, user)
        except OSError as error:  # Earlier commands have used up the processes, the memory or the descriptors.
            for fd in fds:
                os.close(fd)
            self._link.send(wire.DATA, channel + 2, f"could not start a process: {error.strerror}\n".encode())
            for offset in range(3):
                self._link.send(wire.CLOSE, channel + offset)
            self._link.send(wire.EXITED, channel, wire.NUMBER.pack(126))
            return
        finally:
            self._oom_score.restore()
        for fd in (fds[0], fds[3], fds[5]):
            os.close(fd)
        for offset, fd in enumerate((fds[1], fds[2], fds[4])):
            Stream(self._link, channel + offset, fd, reads=offset > 0, writes=offset == 0)
        self._pids[channel], self._running[pid] = pid, channel

    def reap(self) -> bool:
        """Report the commands that have exited. True if any child is left."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if not pid:
                return True
            if pid in self._running:
                code = 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
                self._exited(self._running.pop(pid), code)

    def _exited(self, channel: int, code: int) -> None:
        streams = self._link.streams
        if channel in streams:
            streams[channel].abort()
        for output in (channel + 1, channel + 2):
            if output in streams:
                unread = fcntl.ioctl(streams[output].fd, termios.FIONREAD, bytes(4))
                streams[output].end_after(struct.unpack("i", unread)[0])
        self._link.send(wire.EXITED, channel, wire.NUMBER.pack(code))

    def signal(self, channel: int, number: int) -> None:
        pid = self._pids.get(channel, 0)
        if self._running.get(pid) == channel:
            with contextlib.suppress(OSError):
                try:
                    os.killpg(pid, number)
                except ProcessLookupError:  # It has yet to make its group.
                    os.kill(pid, number)

    def kill(self, channel: int) -> None:
        if channel not in self._pids:
            return
        pid = self._pids[channel]
        deadline = time.monotonic() + _KILL_PATIENCE
        while time.monotonic() < deadline:
            table = _process_table()
            # Once the command has exited, a process with its id means that its session is gone.
            session = pid if self._running.get(pid) == channel or pid not in table else None
            own = [
                other
                for other in _descendants(table, [os.getpid()])
                if session in (other, table[other][1]) or _mark_of(other) == _FIRST_MARK + channel
            ]
            self.signal(channel, _SIGKILL)
            _kill_each(own + _descendants(table, own))
            self.reap()
            if not own and self._running.get(pid) != channel:
                return
            time.sleep(0.001)

    def kill_all(self) -> bool:
        """End every process that a command started. True if none is left."""
        deadline = time.monotonic() + _KILL_PATIENCE
        while self.reap():
            if time.monotonic() > deadline:
                return False
            # The first process of a PID namespace can signal all the others at once, which no fork outruns.
            _kill_each([-1] if os.getpid() == 1 else _descendants(_process_table(), [os.getpid()]))
            for channel in self._running.values():
                self.signal(channel, _SIGKILL)
            time.sleep(0.001)
        return True


def _run(
    mark: int, fds: tuple[int, int, int], argv: list[bytes], cwd: bytes, env: dict[bytes, bytes], user: str | None
) -> None:
    """The child's part, which never returns."""
    code, subject = 126, argv[0]
    try:
        for target, fd in enumerate(fds):
            os.dup2(fd, target)
        os.setsid()
        shield.unblock_signals()
        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(_RLIMIT_LOCKS, (mark, resource.getrlimit(_RLIMIT_LOCKS)[1]))
        if user is not None and os.getuid() == 0:
            subject = b"could not run as " + user.encode()
            for fd in fds:  # Or it couldn't open /dev/stdout.
                with contextlib.suppress(OSError):
                    os.fchmod(fd, 0o666)
            shield.become(user)
        subject = cwd
        os.chdir(cwd)
        subject = argv[0]
        os.execvpe(argv[0], argv, env)
    except (OSError, ValueError) as error:
        code = 127 if isinstance(error, FileNotFoundError) else 126
        os.write(2, subject[:1000] + f": {getattr(error, 'strerror', None) or error}\n".encode())
    finally:
        os._exit(code)


def _process_table() -> dict[int, tuple[int, int]]:
    """Each process's parent and session."""
    table = {}
    for name in os.listdir("/proc") if os.path.isdir("/proc") else ():
        if name.isdigit():
            with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb", buffering=0) as file:
                fields = file.read(1024).rpartition(b") ")[2].split()
                table[int(name)] = (int(fields[1]), int(fields[3]))
    return table


def _descendants(table: dict[int, tuple[int, int]], roots: list[int]) -> list[int]:
    children: dict[int, list[int]] = {}
    for pid, (parent, _) in table.items():
        children.setdefault(parent, []).append(pid)
    found, pending = [], list(roots)
    while pending:
        below = children.pop(pending.pop(), [])
        found += below
        pending += below
    return found


def _mark_of(pid: int) -> int | None:
    with contextlib.suppress(OSError, ValueError, IndexError), open(f"/proc/{pid}/limits", "rb") as file:
        return int(file.read().partition(b"Max file locks")[2].split()[0])
    return None


def _kill_each(pids: list[int]) -> None:
    for pid in pids:
        with contextlib.suppress(OSError):
            os.kill(pid, _SIGKILL)
