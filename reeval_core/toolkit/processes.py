"""Host processes that keep the `Process` contract, for sandboxes that run or wrap local programs."""

import asyncio
import contextlib
import errno
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from typing import Self

from reeval_core.errors import InfraError
from reeval_core.protocols import Process
from reeval_core.toolkit import reaper
from reeval_core.toolkit.pipes import Input, Output, ThreadedOutput

HOST_VARIABLES = (
    *("PATH", "LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "TZ", "TERM", "USER", "LOGNAME"),
    *("SYSTEMROOT", "SYSTEMDRIVE", "COMSPEC", "PATHEXT", "WINDIR"),
)

_SWEEP_EVERY = 0.25
_KILL_PATIENCE = 5.0
# A command that ends sooner has its output read in one go, which costs far less than following it.
_QUICK_COMMAND = 0.02
_commands: set[int] = set()


def host_variables() -> dict[str, str]:
    """The few variables of the host's that programs need and that hold no key."""
    return {name: os.environ[name] for name in HOST_VARIABLES if name in os.environ}


class HostProcesses:
    """An async context manager that starts processes, and on leaving ends them and all that they started.

    On Linux that includes processes that detached themselves; elsewhere, each command's process group.
    """

    def __init__(self) -> None:
        self._started: list[_HostProcess] = []
        self._closed = False
        self._timer: asyncio.TimerHandle | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._closed = True
        if self._timer:
            self._timer.cancel()
        try:
            await _kill(self._started)
        finally:
            for process in self._started:
                process.close()
            reaper.release(self)

    def spawn(self, argv: Sequence[str], *, cwd: str | None = None, env: Mapping[str, str] | None = None) -> Process:
        """Start a program. One that can't be run exits with 127 or 126, as it would in a shell."""
        if self._closed:
            raise InfraError("the sandbox has ended")
        reaper.adopt_orphans(self)
        try:
            process = _HostProcess(argv, cwd, env)
        except OSError as error:
            raise InfraError(f"could not start {argv[0]}: {error}") from None
        self._started.append(process)
        if self._timer is None and process.mark:
            self._timer = asyncio.get_running_loop().call_later(_SWEEP_EVERY, self._reap)
        return process

    def _reap(self) -> None:
        """Dead orphans would linger as zombies, and seem alive to `kill -0`."""
        reaper.sweep({process.mark for process in self._started if process.mark}, _commands, kill=False)
        self._timer = asyncio.get_running_loop().call_later(_SWEEP_EVERY, self._reap)


class _HostProcess:
    def __init__(self, argv: Sequence[str], cwd: str | None, env: Mapping[str, str] | None):
        loop = asyncio.get_running_loop()
        self.exited = asyncio.Event()
        self.pid: int | None = None
        self.mark: int | None = None
        self._code = 0
        ours: list[int] = []
        theirs: list[int] = []
        try:
            for readers, writers in ((theirs, ours), (ours, theirs), (ours, theirs)):
                read, write = os.pipe()
                readers.append(read)
                writers.append(write)
            popen = self._start(argv, cwd, env, theirs)
        except BaseException:
            theirs += ours
            raise
        finally:
            for fd in theirs:
                os.close(fd)
        reader = ThreadedOutput if sys.platform == "win32" else Output
        self._stdin, self.stdout, self.stderr = Input(ours[0]), reader(ours[1]), reader(ours[2])
        self._following = loop.call_later(_QUICK_COMMAND, self._follow)
        if popen is None:
            self._finish(self._code)
        else:
            self._await_exit(popen, loop)

    def _start(
        self, argv: Sequence[str], cwd: str | None, env: Mapping[str, str] | None, fds: Sequence[int]
    ) -> subprocess.Popen[bytes] | None:
        try:
            with reaper.marking() as mark:
                popen = subprocess.Popen(
                    argv, cwd=cwd, env=env, stdin=fds[0], stdout=fds[1], stderr=fds[2], start_new_session=True
                )
        except (OSError, ValueError) as error:
            number = error.errno if isinstance(error, OSError) else errno.ENOEXEC
            if number not in (errno.ENOENT, errno.EACCES, errno.ENOEXEC, errno.ENOTDIR, errno.E2BIG):
                raise
            os.write(fds[2], f"{error}\n".encode(errors="replace")[:2000])
            self._code = 127 if number == errno.ENOENT else 126
            return None
        self.pid, self.mark = popen.pid, mark
        _commands.add(popen.pid)
        return popen

    def _await_exit(self, popen: subprocess.Popen[bytes], loop: asyncio.AbstractEventLoop) -> None:
        def in_thread() -> None:
            code = popen.wait()
            with contextlib.suppress(RuntimeError):  # The loop may be gone.
                loop.call_soon_threadsafe(self._finish, code)

        def on_exit() -> None:
            loop.remove_reader(pidfd)
            os.close(pidfd)
            self._finish(popen.wait())

        try:
            pidfd = os.pidfd_open(popen.pid)
        except (AttributeError, OSError):
            threading.Thread(target=in_thread, daemon=True).start()
        else:
            loop.add_reader(pidfd, on_exit)

    def _follow(self) -> None:
        self.stdout.follow()
        self.stderr.follow()

    def _finish(self, code: int) -> None:
        self._following.cancel()
        _commands.discard(self.pid or 0)
        self._code = code if code >= 0 else 128 - code
        self._stdin.close()
        self.stdout.command_exited()
        self.stderr.command_exited()
        self.exited.set()

    async def write(self, data: bytes) -> None:
        await self._stdin.write(data)

    async def close_stdin(self) -> None:
        self._stdin.close()

    async def wait(self) -> int:
        await self.exited.wait()
        return self._code

    async def signal(self, number: int) -> None:
        if not self.exited.is_set():
            self.signal_group(number)

    def signal_group(self, number: int) -> None:
        if self.pid is None:
            return
        if sys.platform == "win32":
            if not self.exited.is_set():
                subprocess.run(["taskkill", "/F", "/T", "/PID", str(self.pid)], capture_output=True)
            return
        # A group's id isn't reused while it has members. So once the command has exited, a process with
        # its id means that the group is gone and the number is a stranger's.
        with contextlib.suppress(OSError):
            if not self.exited.is_set() or not _exists(self.pid):
                os.killpg(self.pid, number)

    async def kill(self) -> None:
        await _kill([self])

    def close(self) -> None:
        self._stdin.close()
        self.stdout.close()
        self.stderr.close()


def _exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


async def _kill(processes: Sequence[_HostProcess]) -> None:
    for process in processes:
        if not (process.mark and process.exited.is_set()):
            process.signal_group(getattr(signal, "SIGKILL", signal.SIGTERM))
    marks = {process.mark for process in processes if process.mark}
    if all(process.exited.is_set() for process in processes) and not (
        marks and reaper.sweep(marks, _commands, kill=True)
    ):
        return
    with contextlib.suppress(TimeoutError):  # A process stuck in the kernel can't be helped.
        async with asyncio.timeout(_KILL_PATIENCE):
            for process in processes:
                await process.exited.wait()
            while marks and reaper.sweep(marks, _commands, kill=True):
                await asyncio.sleep(0.002)
