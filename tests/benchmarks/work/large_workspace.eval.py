"""Times all that `c.send` does around an agent which changes one file, then git on that change."""

import contextlib
import json
import os
import subprocess
import time
from pathlib import Path

from attrs import frozen

from reeval_core import Environment, evaluate, here
from reeval_core.protocols import Harness, Session, TurnResult
from reeval_harness_fake import fake_harness
from reeval_sandbox_fake import fake_sandbox

FILES, TURNS = int(os.environ["FILES"]), int(os.environ["TURNS"])
TIMES = here("../times.json")

agent_times = []


def path(number):
    return f"package-{number // 1000}/folder-{number // 100}/file-{number}.js"


def text(number, word):
    return "".join(f"export const value{line} = {number};\n" for line in range(40)) + f"// {word}\n"


@frozen
class Editing(Session):
    sandbox: object

    async def send(self, prompt, emit):
        began = time.perf_counter()
        await self.sandbox.write_file(path(0), text(0, prompt).encode())
        agent_times.append((began, time.perf_counter()))
        return TurnResult("Done.")


@frozen
class Editor(Harness):
    """It reads the clock where its turn starts and ends, so that its own time can be left out."""

    id = kind = "editor"
    layout = fake_harness().layout

    @contextlib.asynccontextmanager
    async def start(self, context):
        yield Editing(context.sandbox)


def git(workspace, *args):
    settings = ["-c", "user.name=reeval", "-c", "user.email=reeval@example.com", "-c", "gc.auto=0"]
    return subprocess.run(["git", *settings, *args], cwd=workspace, capture_output=True, text=True, check=True).stdout


def fill(workspace):
    for number in range(FILES):
        file = workspace / path(number)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text(number, "first"))
    time.sleep(1)  # git reads again each file that is as new as its index.
    git(workspace, "init")
    git(workspace, "add", ".")
    git(workspace, "commit", "--quiet", "--message=Start")


@evaluate("changes one file", harness=Editor(), environment=Environment("large", sandbox=fake_sandbox()))
def _(c):
    workspace = Path(c.exec("pwd").stdout.strip())
    fill(workspace)
    times = {"reeval": [], "of which after the turn": [], "git": []}
    for number in range(TURNS + 1):
        word = f"edit {number}"
        began = time.perf_counter()
        turn = c.send(word)
        sent = time.perf_counter()
        status, diff = git(workspace, "status", "--porcelain"), git(workspace, "diff")
        ended = time.perf_counter()
        assert list(turn.changed_files) == [path(0)] and f"+// {word}\n" in turn.diff
        assert status == f" M {path(0)}\n" and f"+// {word}\n" in diff
        if number:  # The first turn takes the snapshot, as the commit did for git.
            agent_began, agent_ended = agent_times[-1]
            times["reeval"].append(agent_began - began + sent - agent_ended)
            times["of which after the turn"].append(sent - agent_ended)
            times["git"].append(ended - sent)
    TIMES.write_text(json.dumps(times))
