"""Keeps the helper out of the way of the commands that it runs, which are often the same user's."""

from __future__ import annotations

import contextlib
import os
import pwd

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    import _signal as signal  # `signal` would bring in `enum`.

NAME = b"reeval-helper"

_PR_SET_DUMPABLE = 4
_PR_SET_CHILD_SUBREAPER = 36


def block_signals() -> None:
    """Blocked, unlike ignored, is easy to undo for a command."""
    numbers = set(range(1, 32)) - {signal.SIGKILL, signal.SIGSTOP}
    signal.pthread_sigmask(signal.SIG_SETMASK, numbers - {signal.SIGCHLD, signal.SIGALRM})
    for number in numbers:
        signal.signal(number, signal.SIG_DFL)


def unblock_signals() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, ())


def rename() -> None:
    """Change the name and the command line, so that `pkill python3` and `pkill -f python` pass us by."""
    with contextlib.suppress(OSError), open("/proc/self/comm", "wb") as name:
        name.write(NAME)
    with contextlib.suppress(OSError, ValueError), open("/proc/self/stat", "rb") as status:
        start, end = map(int, status.read().rpartition(b") ")[2].split()[45:47])
        with open("/proc/self/mem", "r+b", buffering=0) as memory:
            memory.seek(start)
            memory.write(NAME.ljust(end - start, b"\0")[: end - start])


def seal() -> bool:
    """Adopt orphans, and close our memory and descriptors to other processes. False where that can't be done."""
    try:
        import ctypes

        prctl = ctypes.CDLL(None).prctl
    except (ImportError, OSError, AttributeError):
        return False
    return not (prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) | prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0))


def account(user: str) -> tuple[int, int, str | None]:
    """The user id, group id and name for a `name`, a `uid` or a `uid:gid`."""
    name, _, group = user.partition(":")
    try:
        entry = pwd.getpwuid(int(name)) if name.isdigit() else pwd.getpwnam(name)
    except KeyError:
        if not name.isdigit():
            raise OSError(f"there is no user {name!r}") from None
        return int(name), int(group or name), None
    return entry.pw_uid, int(group or entry.pw_gid), entry.pw_name


def become(user: str) -> None:
    uid, gid, name = account(user)
    if (uid, gid) != (os.getuid(), os.getgid()):
        os.setgroups(os.getgrouplist(name, gid) if name else [])
        os.setgid(gid)
        os.setuid(uid)


class OomScore:
    """Has the kernel end commands before the helper when memory runs out. Make it before `seal`."""

    def __init__(self) -> None:
        self._fd, self._own = -1, b"0"
        with contextlib.suppress(OSError):
            self._fd = os.open("/proc/self/oom_score_adj", os.O_RDWR)
            self._own = os.read(self._fd, 16)

    def raise_for_child(self) -> None:
        with contextlib.suppress(OSError):
            os.write(self._fd, b"1000")

    def restore(self) -> None:
        with contextlib.suppress(OSError):
            os.write(self._fd, self._own)
