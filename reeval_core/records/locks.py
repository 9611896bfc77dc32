"""The lock that one writer holds on a record. The system drops it when that process dies."""

import os
import sys
import time
from pathlib import Path

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl


def _try_lock(fd: int, *, shared: bool) -> bool:
    try:
        if sys.platform == "win32":
            msvcrt.locking(fd, msvcrt.LK_NBLCK, 1)
        else:
            fcntl.flock(fd, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True


def acquire(path: Path) -> int | None:
    """Return a descriptor that holds the lock, or `None` if a writer has it."""
    fd = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    for _ in range(5):  # A reader holds it for an instant, to see whether the run is live.
        if _try_lock(fd, shared=False):
            return fd
        time.sleep(0.02)
    os.close(fd)
    return None


def is_held(path: Path) -> bool:
    try:
        with open(path, "rb") as file:
            return not _try_lock(file.fileno(), shared=True)
    except OSError:
        return False
