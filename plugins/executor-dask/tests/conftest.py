import json
import os
import textwrap
from pathlib import Path

import pytest
from dask_clusters import Cluster, only_loopback, wait_until

CONFIG = """
import contextlib, os
from reeval_core import *
from reeval_core.protocols import Harness, TurnResult, Usage
from reeval_executor_dask import dask_executor
from reeval_harness_fake import fake_harness
from reeval_sandbox_fake import fake_sandbox

class Spender(Harness):
    id = kind = "spender"
    layout = fake_harness().layout

    @contextlib.asynccontextmanager
    async def start(self, context):
        context.attempt.monitor.model_call(Usage(input_tokens=100))
        yield self

    async def send(self, prompt, emit):
        return TurnResult("done")

config = Config(**{{"harness": fake_harness(), "environment": Environment("e", sandbox=fake_sandbox()), **dict({})}})
"""

# Bodies and the test meet in a folder that is no part of the project.
PRELUDE = """
import os, sys, time
from pathlib import Path
from reeval_core import *

BOARD = Path({board!r})

def worker():
    return os.environ.get("WORKER", "here")

def mark(name, *words):
    with open(BOARD / name, "a") as file:
        file.write(" ".join(map(str, words)) + "\\n")

def hold(c):
    '''Wait in a command until the test says go.'''
    c.exec(f"echo {{worker()}} {{os.getpid()}} $$ >> {{BOARD}}/held; until [ -e {{BOARD}}/go ]; do sleep 0.05; done")
"""


def _flag(executor):
    return ["--executor", executor] if executor else []


class Study:
    """A project whose bodies can be held in mid-attempt."""

    def __init__(self, project, board):
        self.project, self.board, self.root = project, board, project.root
        self._started = []

    def write(self, evals, config="", files=None):
        prelude = PRELUDE.format(board=str(self.board))
        own = {"reeval.config.py": CONFIG.format(config), "evals/a.eval.py": prelude + textwrap.dedent(evals)}
        self.project.write({**own, **(files or {})})

    def run(self, executor, *args, env=None):
        return self.project.reeval("run", "--json", *_flag(executor), *args, env=env)

    def start(self, executor, *args):
        self._started.append(self.project.start("run", "--json", *_flag(executor), *args))
        return self._started[-1]

    def finish(self, process):
        stdout, stderr = process.communicate(timeout=120)
        return json.loads(stdout), stderr

    def marks(self, name):
        file = self.board / name
        return [line.split() for line in file.read_text().splitlines()] if file.exists() else []

    def held(self, count):
        """The worker, runner's process id and command's process id of each attempt that has been held."""
        process = self._started[-1]
        wait_until(lambda: len(self.marks("held")) >= count or process.poll() is not None, f"{count} held attempts")
        assert process.poll() is None, process.communicate()[1]
        return [(worker, int(runner), int(command)) for worker, runner, command in self.marks("held")]

    def go(self):
        (self.board / "go").touch()

    def lines(self):
        [file] = self.root.glob(".reeval/runs/*/attempts.jsonl")
        return [json.loads(line) for line in file.read_text().splitlines()]

    def wait_for_end(self, *pids):
        def alive(pid):
            try:
                os.kill(pid, 0)
                return ") Z" not in Path(f"/proc/{pid}/stat").read_text()
            except OSError:
                return False

        wait_until(lambda: not any(map(alive, pids)), f"the end of {pids}")

    def close(self):
        self.go()
        for process in self._started:
            process.kill()
            process.communicate()


@pytest.fixture(scope="session")
def guard(tmp_path_factory):
    return only_loopback(tmp_path_factory.mktemp("dask") / "guard")


@pytest.fixture
def study(project, tmp_path, guard):
    project.env.update(guard)
    (tmp_path / "board").mkdir()
    study = Study(project, tmp_path / "board")
    yield study
    study.close()
    strays = Path(guard["PYTHONPATH"], "strays")
    assert not strays.exists(), strays.read_text()


@pytest.fixture(scope="session")
def shared_cluster(tmp_path_factory, guard):
    with Cluster(tmp_path_factory.mktemp("cluster"), guard, tap=True) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    """Two workers of two slots. `one` has the secret API_KEY in its environment, and `two` in its .env."""
    shared_cluster.add_workers({"one": {"API_KEY": "value-of-worker-one"}, "two": {}})
    (shared_cluster.folder / "two/.env").write_text("API_KEY=value-of-worker-two\n")
    yield shared_cluster
    for name in shared_cluster.processes.keys() - {"scheduler", "one", "two"}:
        shared_cluster.kill(name)


@pytest.fixture
def remote(cluster):
    return f"dask:{cluster.address}"
