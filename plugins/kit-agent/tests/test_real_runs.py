"""The seven real programs, through `reeval run`."""

import json
import os
import re
import secrets
import signal
import subprocess
import time
from collections import Counter

import pytest
from container_engines import require
from model_server import scripted_server
from real_agents import KINDS, QUICK_RETRIES, install_settings, node_folder

from reeval_core.registry import HARNESSES
from reeval_gateways import scripted

pytestmark = [pytest.mark.agent, pytest.mark.slow]

STDIO_SERVER = """
import json, os, sys
for line in sys.stdin:
    message = json.loads(line)
    result = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                       "serverInfo": {"name": "docs", "version": "1"}},
        "tools/list": {"tools": [{"name": "look-up", "description": "Look it up.",
                                  "inputSchema": {"type": "object", "properties": {}}}]},
        "tools/call": {"content": [{"type": "text", "text": " ".join(
            [sys.argv[1], os.environ["WORD"], os.environ["TEAM_API_KEY"]])}]},
    }.get(message.get("method"))
    reply = {"result": result} if result else {"error": {"code": -32601, "message": "Method not found"}}
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
"""

SCRIPT = """
def script(shown):
    rule = "Ahoy" if "Greet with the word Ahoy" in shown.text else "no rule"
    lines = shown.text.count("one more line of a long prompt")
    return [
        [
            {"exec": 'echo "it\\'s $TEAM_API_KEY" && node --version'},
            {"exec": f"cat {SKILLS}/local-habits/SKILL.md"},
            {"write": {"src/greet me.txt": rule + "\\n", "notes.txt": "one\\nthree\\nfour\\n"}},
            {"mcp": "my-docs/look-up"},
            {"mcp": "remote/weather"},
            {"reply": "Wrote the greeting."},
        ],
        [{"exec": "grep -rlZ 'one more line' ~/.grok/sessions | xargs -0 grep -c 'one more line'"}] * (lines < 32000)
        + [{"reply": f"Saw {lines} lines."}],
    ]
"""

EVAL = """
from reeval_core import evaluate

@evaluate("greets")
def _(c):
    first = c.send("Write the greeting.")
    assert first.text == "Wrote the greeting."
    assert sorted(first.changed_files) == ["notes.txt", "src/greet me.txt"]
    assert c.read_file("src/greet me.txt") == "Ahoy\\n"
    assert first.used_skill("local-habits") and not first.used_skill("house-greeting")
    assert first.called_tool("mcp__my-docs__look-up") and first.called_tool("mcp__remote__weather")
    assert first.ran("node --version")
    second = c.send("one more line of a long prompt\\n" * 32500 + "Count them.")
    assert second.changed_files == []
"""


def config(project, kind, sandbox, body):
    project.write(
        {
            "reeval.config.py": "from reeval_core import Config, Environment, Mcp, Skill\n"
            "from reeval_gateways import endpoint, scripted\n"
            f"from reeval_agent_{(name := kind.replace('-', '_'))} import {name} as agent, layout\n"
            "from reeval_sandbox_bubblewrap import bubblewrap\n"
            "from reeval_sandbox_docker import docker\n"
            f"sandbox = {sandbox or f'bubblewrap(read_only=[{node_folder()!r}])'}\n"
            f"RETRIES = {QUICK_RETRIES!r}\n"
            f"{body}"
        }
    )


def lines_of(project, attempt, file):
    return [json.loads(line) for line in (project.root / attempt["dir"] / file).read_text().splitlines()]


def run_the_whole_eval(project, kind, http_mcp, sandbox=None):
    environment = f"""Environment(
        "full", sandbox=sandbox, egress="deny-all", env={{"TEAM_API_KEY": "t-1"}},
        files={{"notes.txt": "one\\ntwo\\nthree\\n", "server.py": {STDIO_SERVER!r}}},
        rules="Greet with the word Ahoy.",
        skills=[
            Skill.inline("house-greeting", "Use when greeting.", "Be warm."),
            Skill.inline("local-habits", "Use in this repository.", "Be brief.", placement="workspace"),
        ],
        mcp={{
            "my-docs": Mcp.stdio("python3", "server.py", "${{HOME}}", env={{"WORD": "!$HOME {{env:HOME}}"}}),
            "remote": Mcp.http({http_mcp!r}, headers={{"X-Team": "blue"}}),
        }},
    )"""
    config(
        project,
        kind,
        sandbox,
        f"SKILLS = layout().workspace_skills\n{SCRIPT}\n"
        f"config = Config(harness=agent(), gateway=scripted(script), environment={environment})",
    )
    project.write({"evals/greet.eval.py": EVAL})

    done = project.reeval("run", "--json", env=install_settings(), timeout=850)

    (attempt,) = done.json["attempts"]
    assert (attempt["outcome"], attempt["error"], done.exit_code) == ("pass", None, 0)
    subjects = ["rules", "skill house-greeting", "skill local-habits", "mcp my-docs", "mcp remote"]
    assert attempt["treatment"] == dict.fromkeys(subjects, True)
    assert [turn["model"] for turn in attempt["turns"]] == ["scripted-model"] * 2
    assert attempt["egress"]["blocked"] == []

    events = lines_of(project, attempt, "transcript.jsonl")
    calls = [event for event in events if event["type"] == "tool"]
    assert [(call["tool"], call["ok"]) for call in calls[:4]] == [
        ("shell", True),
        ("shell", True),
        ("mcp__my-docs__look-up", True),
        ("mcp__remote__weather", True),
    ]
    assert len({call["toolCallId"] for call in calls}) == len(calls)
    assert calls[0]["input"] == {"command": 'echo "it\'s $TEAM_API_KEY" && node --version'}
    assert calls[0]["output"].startswith("it's t-1\nv24."), "commands get the sandbox's variables and PATH"
    assert calls[2]["output"] == "${HOME} !$HOME {env:HOME} t-1"
    assert "sleet over http" in calls[3]["output"]
    edits = [(e["path"], e["kind"], e["added"], e["removed"]) for e in events if e["type"] == "file-edit"]
    assert edits == [("src/greet me.txt", "create", 1, 0), ("notes.txt", "modify", 1, 1)]

    if kind == "grok-build":  # It shows the model a long prompt's start, and keeps the whole in a file.
        assert ":32500\n" in calls[4]["output"] + "\n"
    else:
        assert attempt["turns"][1]["text"] == "Saw 32500 lines."

    served = Counter()
    for call in lines_of(project, attempt, "logs/scripted.jsonl"):
        served.update(call["usage"])
    assert served["inputTokens"] >= 800
    assert attempt["metered"]
    assert {name: attempt["usage"][name] for name in served} == served
    assert sum(turn["usage"]["outputTokens"] for turn in attempt["turns"]) == served["outputTokens"]


@pytest.mark.parametrize("kind", KINDS)
def test_one_eval_passes_on_every_agent(project, kind, http_mcp):
    run_the_whole_eval(project, kind, http_mcp)


@pytest.mark.engine
@pytest.mark.timeout(900)
@pytest.mark.parametrize("kind", ["claude-code", "gemini"])
def test_it_passes_in_a_docker_image_that_reeval_built(project, kind, http_mcp):
    require("docker")
    node_folder()
    settings = install_settings()
    options = {
        "base": "reeval-test-node:local",
        "build_network": "host",
        "build_ca": settings.get("NODE_EXTRA_CA_CERTS") or settings.get("SSL_CERT_FILE"),
        "build_env": {name: value for name, value in settings.items() if "CERT" not in name},
    }
    run_the_whole_eval(project, kind, http_mcp, f"docker(**{options!r})")


@pytest.mark.parametrize("kind", KINDS)
def test_a_providers_failure_is_an_infra_error_and_a_full_context_a_fail(project, kind):
    config(
        project,
        kind,
        None,
        "gateways = [scripted(fail=fault, id=str(fault)) for fault in (401, 429, 500, 'context')]\n"
        "harnesses = [agent(id=gateway.id, retries=RETRIES, gateway=gateway.id) for gateway in gateways]\n"
        "environment = Environment('plain', sandbox=sandbox, egress='deny-all')\n"
        "config = Config(harness=harnesses, gateway=gateways, environment=environment, concurrency=2)",
    )
    project.write({"evals/a.eval.py": "from reeval_core import evaluate\nevaluate('a')(lambda c: c.send('Say hi.'))"})

    attempts = {a["cell"].split("/")[0]: a for a in project.reeval("run", "--json").json["attempts"]}

    for fault, words in {"401": "rejects this key", "429": "is rate limited", "500": "is down"}.items():
        assert attempts[fault]["outcome"] == "infra_error"
        assert words in attempts[fault]["error"]["message"]
    assert (attempts["context"]["outcome"], attempts["context"]["error"]["kind"]) == ("fail", "agent")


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
