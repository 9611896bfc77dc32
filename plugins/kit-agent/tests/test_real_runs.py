"""The seven real programs, through `reeval run`."""

import json
import os
import re
import secrets
import signal
import subprocess
import time

import pytest
from model_server import scripted_server
from real_agents import KINDS, node_folder
from whole_eval import config, docker_sandbox, lines_of, run_the_failures, run_the_whole_eval

from reeval_core.registry import HARNESSES
from reeval_gateways import scripted

pytestmark = [pytest.mark.agent, pytest.mark.slow]


@pytest.mark.parametrize("kind", KINDS)
def test_one_eval_passes_on_every_agent(project, kind, http_mcp):
    run_the_whole_eval(project, kind, http_mcp)


@pytest.mark.engine
@pytest.mark.timeout(900)
@pytest.mark.parametrize("kind", ["claude-code", "gemini"])
def test_it_passes_in_a_docker_image_that_reeval_built(project, kind, http_mcp):
    run_the_whole_eval(project, kind, http_mcp, docker_sandbox())


@pytest.mark.parametrize("kind", KINDS)
def test_a_providers_failure_is_an_infra_error_and_a_full_context_a_fail(project, kind):
    run_the_failures(project, kind)


# An endpoint leaves the maker's hosts open. On the route, the meter refuses whatever is sent to them.
FENCED = """
import contextlib

class Fenced:
    def __init__(self, gateway):
        self.id, self.offer, self._open = gateway.id, gateway.offer, gateway.open

    @contextlib.asynccontextmanager
    async def open(self, context):
        async with self._open(context) as route:
            route.hosts += context.need.maker_hosts + layout().egress_hosts
            yield route
"""

MODELS = {"messages": "claude-sonnet-4-6", "responses": "gpt-5.5", "gemini": "gemini-3-flash-preview"}


@pytest.mark.parametrize(
    ("kind", "api"), [(kind, api) for kind in KINDS for api in HARNESSES.load(kind).agent.apis], ids=str
)
def test_the_key_reaches_only_the_model_and_an_interrupt_aborts_the_turn(project, kind, api):
    key, nap = f"sk-test-{secrets.token_hex(12)}", f"sleep 900.{secrets.randbelow(10**9)}"
    model = MODELS.get(api, "gpt-4.1" if kind == "opencode" else "o4-mini")
    # The brackets keep the command itself, which agents save, from matching.
    search = (
        f"for word in '{key[:-1]}[{key[-1]}]' 'reeval-placeholde[r]'; do "
        "if { env; cat /proc/*/environ; find ~ /tmp -type f -exec cat {} +; } 2>/dev/null | grep -aq $word; "
        "then printf 'found, '; else printf 'absent, '; fi; done"
    )
    need = HARNESSES.load(kind)(model).model_need()
    with scripted_server(scripted([[{"exec": search}, {"exec": nap}]]), need) as server:
        gateway = f"Fenced(endpoint({server.url!r}, api={api!r}, key='TEST_MODEL_KEY'))"
        environment = "Environment('plain', sandbox=sandbox, egress='deny-all')"
        harness = f"agent({model!r}, effort='low')"
        config(
            project,
            kind,
            None,
            f"{FENCED}\nconfig = Config(harness={harness}, gateway={gateway}, environment={environment})",
        )
        project.write({"evals/a.eval.py": "from reeval_core import evaluate\nevaluate('a')(lambda c: c.send('Look.'))"})
        with project.start("run", "--json", env={"TEST_MODEL_KEY": key}) as run:
            try:
                while run.poll() is None and not is_running(nap):
                    time.sleep(0.1)
                run.send_signal(signal.SIGINT)
                stdout, stderr = run.communicate(timeout=120)
            finally:
                run.kill()

    assert run.returncode == 130, stdout + stderr
    assert not is_running(nap)
    (attempt,) = json.loads(stdout)["attempts"]
    assert [turn["status"] for turn in attempt["turns"]] == ["aborted"]
    looked = next(event for event in lines_of(project, attempt, "transcript.jsonl") if event["type"] == "tool")
    assert looked["output"].strip() == "absent, found,"
    calls = [request for request in server.requests if request.method == "POST"]
    assert all(any(value.removeprefix("Bearer ") == key for _, value in call.headers) for call in calls)
    assert model in calls[-1].url + calls[-1].body.decode()
    options = {name: value for name, value in json.loads(calls[-1].body).items() if not isinstance(value, list)}
    options.pop("text", None)
    assert '"low"' in json.dumps(options).lower(), "the effort reaches the model"
    for folder, _, files in os.walk(project.root):
        for file in files:
            with open(os.path.join(folder, file), "rb") as saved:
                assert key.encode() not in saved.read()


def is_running(command):
    return subprocess.run(["pgrep", "--exact", "--full", command], capture_output=True).returncode == 0


def test_the_project_that_init_writes_passes_on_the_free_profile(project):
    assert project.reeval("init", "--harness", "claude-code").exit_code == 0
    written = (project.root / "reeval.config.py").read_text()
    here = f"from reeval_sandbox_bubblewrap import bubblewrap\nhere = bubblewrap(read_only=[{node_folder()!r}])\n"
    project.write({"reeval.config.py": here + re.sub(r"sandbox=\w+\(\)", 'sandbox=here, egress="deny-all"', written)})

    done = project.reeval("run", "--profile", "free", "--json")

    assert [attempt["outcome"] for attempt in done.json["attempts"]] == ["pass"]
