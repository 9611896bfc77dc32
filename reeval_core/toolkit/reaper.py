"""Finds and ends a command's descendants on Linux, even those that detached themselves.

This process becomes a subreaper, so orphans become its children. To tell whose they are, each command
starts with a number in its soft limit on file locks: the kernel ignores that limit, and every descendant
inherits it through `setsid`, `env -i` and `exec` alike.
"""

import contextlib
import functools
import itertools
import os
import signal
import sys
from collections.abc import Container, Iterator

if sys.platform == "linux":
    import resource

_RLIMIT_LOCKS = 10
_PR_SET_CHILD_SUBREAPER = 36
_numbers = itertools.count(1)


@functools.cache
def _available() -> bool:
    if sys.platform != "linux":
        return False
    try:
        import ctypes

        unlimited = resource.getrlimit(_RLIMIT_LOCKS)[1] == resource.RLIM_INFINITY
        return unlimited and ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    except (ImportError, OSError, AttributeError):
        return False


@contextlib.contextmanager
def marking() -> Iterator[int | None]:
    """Give the mark that a process started inside this block bears, or `None` where there can be none."""
    if not _available():
        yield None
        return
    mark = os.getpid() << 32 | next(_numbers)
    soft, hard = resource.getrlimit(_RLIMIT_LOCKS)
    resource.setrlimit(_RLIMIT_LOCKS, (mark, hard))
    try:
        yield mark
    finally:
        resource.setrlimit(_RLIMIT_LOCKS, (soft, hard))


def _mark_of(pid: int) -> int:
    try:
        return resource.prlimit(pid, _RLIMIT_LOCKS)[0]
    except OSError:
        return 0


def _all_processes() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


@functools.cache
def _lists_children() -> bool:
    return os.path.exists(f"/proc/self/task/{os.getpid()}/children")


def _candidates() -> list[int]:
    """This process's children, or every process where the kernel doesn't list children."""
    if not _lists_children():
        return _all_processes()
    with open(f"/proc/self/task/{os.getpid()}/children", "rb", buffering=0) as listing:
        return [int(pid) for pid in listing.readall().split()]


def sweep(marks: Container[int], commands: Container[int], *, kill: bool) -> bool:
    """Reap the orphans that bear these marks, killing them if asked. True if there were any.

    A killed orphan's own children turn up in the next sweep. `commands` are waited for elsewhere.
    """
    found = False
    for pid in _candidates():
        if pid in commands or _mark_of(pid) not in marks:
            continue
        with contextlib.suppress(OSError):
            # Another thread may have started a process of its own while the mark was set.
            if os.getsid(pid) != os.getsid(0):
                found = True
                if kill:
                    os.killpg(os.getpgid(pid), signal.SIGKILL)
                os.waitpid(pid, os.WNOHANG)
    return found


def end_leftovers(owner: str) -> int:
    """Kill the host processes that a reeval process left when it was killed, and count them."""
    if sys.platform != "linux":
        return 0
    left = [pid for pid in _all_processes() if str(_mark_of(pid) >> 32) == owner.partition("x")[0]]
    for pid in left:
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGKILL)
    return len(left)
