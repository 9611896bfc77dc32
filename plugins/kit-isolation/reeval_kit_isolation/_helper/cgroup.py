"""How often the sandbox has run into its limits, where it has a control group of its own."""

from __future__ import annotations

import contextlib
import os

# For version 2, then version 1: the controller's folder, its file and the counter in it.
_OOM_KILLS = (("", "memory.events", b"oom_kill"), ("memory", "memory.oom_control", b"oom_kill"))
_REFUSED_FORKS = (("", "pids.events", b"max"), ("pids", "pids.events", b"max"))


def counters(root: str = "/sys/fs/cgroup") -> tuple[int, int]:
    """The processes killed for want of memory, and the forks refused."""
    return _count(root, _OOM_KILLS), _count(root, _REFUSED_FORKS)


def _count(root: str, places: tuple[tuple[str, str, bytes], ...]) -> int:
    for folder, file, counter in places:
        with contextlib.suppress(OSError, ValueError, IndexError):
            words = _words(f"{root}/{folder}/{file}")
            # Only the top of a hierarchy has a release agent, and its counters are the whole machine's.
            is_top = os.path.exists(f"{root}/{folder}/release_agent")
            if not is_top and b"%d" % os.getpid() in _words(f"{root}/{folder}/cgroup.procs"):
                return int(words[words.index(counter) + 1])
    return 0


def _words(path: str) -> list[bytes]:
    with open(path, "rb") as file:
        return file.read().split()
