"""Writes a project around one eval, and runs it in this process, which is quicker than the command line."""

import json
import os
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from reeval_core import UsageError
from reeval_core.reporting import document
from reeval_core.workflows import Selection, load_project, make_plan, run_plan

IMPORTS = """\
import os, sys, time
from pathlib import Path
from reeval_core import *
from reeval_harness_fake import fake_harness
from reeval_judge_fake import fake_judge
from reeval_sandbox_fake import fake_sandbox
"""
SKILL = "Skill.inline('house-style', 'How we write.', 'Be brief.')"


def write(project, body="c.send('Go.')", *, harness="", sandbox="", environment="", config="", options="", head=""):
    """Each keyword is Python source: the arguments of that call. `head` goes above both files."""
    top = IMPORTS + textwrap.dedent(head)
    given = harness if harness.startswith("[") else f"fake_harness({harness})"
    world = f"Environment('env', sandbox=fake_sandbox({sandbox}), {environment})"
    parameters = "c, case" if "cases=" in options else "c"
    lines = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    project.write(
        {
            "reeval.config.py": f"{top}\nconfig = Config(harness={given}, environment={world}, {config})\n",
            "evals/one.eval.py": f"{top}\n@evaluate('one', {options})\ndef _({parameters}):\n{lines}\n",
        }
    )


@dataclass
class Result:
    root: Path
    doc: dict
    exit_code: int

    @property
    def attempts(self):
        return self.doc["attempts"]

    @property
    def attempt(self):
        (only,) = self.attempts
        return only

    @property
    def ending(self):
        return self.attempt["outcome"], self.attempt["error"] and self.attempt["error"]["kind"]

    @property
    def message(self):
        return self.attempt["error"]["message"]

    @property
    def folder(self):
        return self.root / self.attempt["dir"]

    @property
    def transcript(self):
        return [json.loads(line) for line in (self.folder / "transcript.jsonl").read_text().splitlines()]

    def events(self, kind):
        return [event for event in self.transcript if event["type"] == kind]

    def passed(self):
        """Fail with the attempt's own explanation, unless every attempt passed."""
        for attempt in self.attempts:
            assert attempt["outcome"] == "pass", (attempt["error"], attempt["checks"])
        assert self.attempts
        return self


def plan_of(project, *, seed=0, concurrency=None, file=None, **selection):
    config = file or next(name for name in os.listdir(project.root) if name.startswith("reeval."))
    return make_plan(load_project(project.root / config), Selection(**selection), seed=seed, concurrency=concurrency)


def run_written(project, **choices):
    ran = run_plan(plan_of(project, **choices))
    return Result(project.root, json.loads(json.dumps(document(ran.summary))), ran.exit_code)


def run(project, *args, **kwargs):
    write(project, *args, **kwargs)
    return run_written(project)


def refusal_of_written(project, **choices):
    with pytest.raises(UsageError) as raised:
        plan_of(project, **choices)
    return str(raised.value).replace(f"{project.root}/", "")


def refusal(project, *args, **kwargs):
    write(project, *args, **kwargs)
    return refusal_of_written(project)


def alive(pid):
    try:
        return not Path(f"/proc/{int(pid)}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except OSError:
        return False


def wait_until(condition, patience=60):
    deadline = time.monotonic() + patience
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
