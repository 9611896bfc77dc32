"""A real Dask scheduler and worker processes on loopback, each worker with a folder and a TMPDIR of its own."""

import json
import subprocess
import sys
import time
from pathlib import Path

from reeval_core.toolkit import host_variables

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]

# Every Python process under test gets this as its sitecustomize.
ONLY_LOOPBACK = """
import sys

def watch(event, arguments):
    if event in ("socket.connect", "socket.bind") and isinstance(arguments[1], tuple):
        if arguments[1][0] not in ("127.0.0.1", "::1"):
            with open({strays!r}, "a") as file:
                print(event, arguments[1], file=file)
            raise PermissionError("not loopback")

sys.addaudithook(watch)
"""

# The scheduler's preload. It keeps every message that the scheduler receives, after decryption.
TAP = """
from distributed.comm import tcp

seen, from_frames = open({seen!r}, "ab", buffering=0), tcp.from_frames

async def tapped(frames, *args, **options):
    seen.write(b"".join(frames))
    return await from_frames(frames, *args, **options)

def dask_setup(scheduler):
    tcp.from_frames = tapped
"""


def wait_until(condition, what, patience=120):
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.02)
    return value


def only_loopback(folder):
    """Variables under which a Python process can't leave loopback. Its tries are listed in `folder/strays`."""
    folder.mkdir()
    (folder / "sitecustomize.py").write_text(ONLY_LOOPBACK.format(strays=str(folder / "strays")))
    return {"PYTHONPATH": str(folder)}


class Cluster:
    def __init__(self, folder, env=None, *, protocol="tcp", tap=False):
        self.folder, self.env = folder, {**host_variables(), **(env or {})}
        self.processes = {}
        self.seen, listed = folder / "seen", folder / "scheduler.json"
        options = ["--port", "0", "--protocol", protocol, "--scheduler-file", str(listed)]
        if tap:
            (folder / "tap.py").write_text(TAP.format(seen=str(self.seen)))
            options += ["--preload", str(folder / "tap.py")]
        self._start("scheduler", "dask_scheduler", options, {})
        wait_until(lambda: listed.exists() and listed.read_text().endswith("}"), "the scheduler")
        self.address = json.loads(listed.read_text())["address"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for name in list(self.processes):
            self.kill(name)

    def _start(self, name, module, arguments, env):
        home = self.folder / name
        (home / "tmp").mkdir(parents=True, exist_ok=True)
        with open(home / "log", "wb") as log:
            self.processes[name] = subprocess.Popen(
                [sys.executable, "-P", "-m", f"distributed.cli.{module}", *arguments, *LOOPBACK],
                cwd=home,
                env={**self.env, "HOME": str(home), "TMPDIR": str(home / "tmp"), "WORKER": name, **env},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def add_workers(self, workers, threads=2):
        """Start those of these workers that aren't running, each with its own variables, and wait for them."""
        for name in workers.keys() - self.processes.keys():
            options = [self.address, "--name", name, "--nthreads", str(threads), "--no-nanny"]
            self._start(name, "dask_worker", options, workers[name])
        for name in workers:
            wait_until(lambda name=name: "Registered to" in self.log(name), f"the worker {name}")

    def kill(self, name):
        process = self.processes.pop(name)
        process.kill()
        process.wait()

    def log(self, name):
        return (self.folder / name / "log").read_text()

    def leftovers(self):
        return list(Path(self.folder).glob("*/tmp/reeval-*"))
