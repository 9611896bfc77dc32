"""The folder in which mirrors, checkouts and copies of large folders are kept from run to run.

An entry is a folder that appears whole or not at all. One that some process holds is never freed.
"""

import contextlib
import os
import sys
import time
import weakref
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from pathlib import Path

from reeval_core.errors import UsageError
from reeval_core.toolkit import abandoned_folders, cache_folder, owned_folder, remove_tree, scan_tree

if sys.platform != "win32":
    import fcntl

MOST_BYTES = 10 * 1024**3
LONGEST_UNUSED = 14 * 24 * 3600

_JUST_USED = 600  # Whoever asked for it may still be copying from it.
_UNFINISHED = ".unfinished"
_SIZE = "size"


def _root() -> Path:
    return cache_folder() / "workspaces"


class Hold:
    """Keeps an entry from being freed, until it is released or no longer referred to."""

    def __init__(self, path: Path):
        self.path = path
        self._closing = contextlib.ExitStack()
        self._closing.enter_context(_lock(path, shared=True))
        weakref.finalize(self, self._closing.close)
        if (taken := _taken.get()) is not None:
            taken.add(self)

    def release(self) -> None:
        self._closing.close()


_taken: ContextVar[weakref.WeakSet[Hold] | None] = ContextVar("taken", default=None)


@contextlib.contextmanager
def releasing_holds() -> Iterator[None]:
    """Release what this block has taken when it ends, though a traceback or garbage may still refer to it."""
    taken: weakref.WeakSet[Hold] = weakref.WeakSet()
    token = _taken.set(taken)
    try:
        yield
    finally:
        _taken.reset(token)
        for held in list(taken):
            held.release()


def entry(name: str, fill: Callable[[Path], None]) -> Hold:
    """The entry of this name. If there is none, one of all who ask fills an empty folder to make it."""
    path = _root() / name
    try:
        while True:
            with contextlib.suppress(FileNotFoundError):  # It is not made yet, or was freed just now.
                held = Hold(path)
                os.utime(path)
                return held
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            _make(path, fill)
    except OSError as error:
        raise UsageError(
            f"a workspace could not be kept in {path.parent}: {error}. "
            "Make room with `reeval clean`, or set REEVAL_CACHE to a folder that you can write to."
        ) from None


def _make(path: Path, fill: Callable[[Path], None]) -> None:
    turn = path.with_name(f".{path.name}.lock")
    with alone(turn):
        try:
            if not path.exists():
                _make_room()
                with scratch() as folder:
                    (made := folder / "entry").mkdir()
                    fill(made)
                    (made / _SIZE).write_text(str(size_of(made)))
                    if not path.exists():
                        made.rename(path)
        finally:
            turn.unlink(missing_ok=True)


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    """A folder to work in, on the same disk as the entries."""
    folder = owned_folder(_UNFINISHED, _root())
    try:
        yield folder
    finally:
        remove_tree(str(folder))


@contextlib.contextmanager
def alone(file: Path) -> Iterator[None]:
    """Wait until no other thread or process is in a block on this file."""
    with file.open("a") as opened:
        if sys.platform != "win32":
            fcntl.flock(opened, fcntl.LOCK_EX)
        yield


@contextlib.contextmanager
def _lock(folder: Path, *, shared: bool) -> Iterator[None]:
    """Raises `BlockingIOError` if a lock that isn't shared can't be had at once."""
    if sys.platform == "win32":
        yield
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH if shared else fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def cached() -> list[Path]:
    """The entries, the most recently used first."""
    return sorted(_root().glob("[!.]*"), key=_seconds_unused)


def size_of(path: Path) -> int:
    return sum(stamp[1] for stamp in scan_tree(str(path), ()).values())


def free(path: Path) -> bool:
    """Remove an entry, unless it is held."""
    try:
        with scratch() as folder, _lock(path, shared=False):
            path.rename(folder / "freed")
    except OSError:
        return False
    return True


def _make_room() -> None:
    for folder, _ in abandoned_folders(_UNFINISHED, _root()):
        with contextlib.suppress(OSError):  # Another process may be at it too.
            remove_tree(str(folder))
    total = 0
    for path in cached():
        with contextlib.suppress(OSError, ValueError):
            total += int((path / _SIZE).read_text())
        if _seconds_unused(path) > (_JUST_USED if total > MOST_BYTES else LONGEST_UNUSED):
            free(path)


def _seconds_unused(path: Path) -> float:
    try:
        return time.time() - path.stat().st_mtime
    except OSError:
        return 0.0
