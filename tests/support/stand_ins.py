"""Puts stand_in_agent.py into a sandbox under an agent's name, and runs scripts on it."""

import asyncio
import json
import shutil
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from reeval_core.protocols import Command
from reeval_core.testing import HarnessSuite, started_session
from reeval_sandbox_bubblewrap import bubblewrap

KEYS = {"CURSOR_API_KEY": "dummy-cursor-key", "AI_GATEWAY_API_KEY": "dummy-gateway-key"}


@pytest.fixture(scope="session")
def stand_ins():
    """A folder whose bin/ has the stand-in as `cursor-agent`, `fx` and `stand-in`."""
    if not shutil.which("bwrap"):
        pytest.skip("bubblewrap is not installed")
    source = "#!/usr/bin/env python3\n" + Path(__file__).with_name("stand_in_agent.py").read_text()
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        (programs := Path(name, "bin")).mkdir()
        for path in (programs / program for program in ("cursor-agent", "fx", "stand-in")):
            path.write_text(source)
        for path in (Path(name), programs, *programs.iterdir()):
            path.chmod(0o755)  # The sandbox's user is not root.
        yield name


def _session(harness, folder, script, env=None, **options):
    env = {**KEYS, "SCRIPT": json.dumps(script), **(env or {})}
    return started_session(harness, bubblewrap(read_only=[folder]), env=env, **options)


def perform(harness, folder, *script, prompts=("Go.",), **options):
    """Send each prompt; `None` is a check that holds a secret. Gives the `turns`, `events` and what was `heard`."""

    async def scenario():
        done = SimpleNamespace(turns=[], events=[])
        async with _session(harness, folder, script or [[]], **options) as agent:
            for prompt in prompts:
                if prompt is None:
                    assert await agent.sandbox.exec(Command("true", env={"KEY": "k"}, role="checks", private=True))
                else:
                    done.turns.append(await agent.send(prompt, done.events.append))
            done.heard = [json.loads(line) for line in (await agent.sandbox.read_file("~/heard.jsonl")).splitlines()]
        return done

    return asyncio.run(scenario())


def run_with(project, folder, kind, env="{}", sandbox=None):
    """`reeval run` on one eval that wants the reply "Hi.". The host has the keys, and nothing calls a maker's host."""
    sandbox = sandbox or f"{{kind: bubblewrap, read_only: [{folder}]}}"
    project.write(
        {
            "reeval.yaml": f"harness: {kind}\n"
            f"environment: {{name: e, sandbox: {sandbox}, rules: Be brief., env: {env}}}",
            "evals/a.eval.py": "from reeval_core import evaluate\n"
            "evaluate('a')(lambda c: c.check('greets', c.send('Go.').text == 'Hi.'))",
        }
    )
    return project.reeval("run", "--json", env=KEYS)


class StandInSuite(HarnessSuite):
    """The conformance suite, with the script in the stand-in's variables. Give it a `harness` fixture."""

    @pytest.fixture
    def harness_for(self, harness):
        return lambda script: harness

    @pytest.fixture
    def perform(self, harness, stand_ins):
        return lambda *turns, harness=harness, **options: _session(harness, stand_ins, turns, **options)
