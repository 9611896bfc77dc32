"""What the tests that start bubblewrap share."""

import contextlib
import re
import secrets
import shutil
import time
from pathlib import Path

import pytest

NEEDS_BWRAP = [pytest.mark.engine, pytest.mark.skipif(not shutil.which("bwrap"), reason="bwrap is not installed")]


def eventually(holds):
    deadline = time.monotonic() + 60
    while not (value := holds()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


class Sleeper:
    """A command that can be found among the host's processes."""

    def __init__(self):
        self.argument = f"300.{secrets.randbelow(10**12)}"
        self.command = f"sleep {self.argument}"

    def pids(self):
        found = []
        for file in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if (file / "cmdline").read_bytes() == f"sleep\0{self.argument}\0".encode():
                    found.append(int(file.name))
        return found

    def helper(self):
        (pid,) = eventually(self.pids)
        while Path(f"/proc/{pid}/comm").read_text() != "reeval-helper\n":
            pid = int(re.search(r"PPid:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
        return pid
