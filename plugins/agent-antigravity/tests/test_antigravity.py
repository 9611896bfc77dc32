"""Antigravity's real SDK, under a scripted model."""

import asyncio
import json

import pytest
from own_calls import AtTheMakersAddress, cancel_when_hanging
from real_agents import agent_sandbox
from whole_eval import run_the_failures, run_the_whole_eval

from reeval_agent_antigravity import antigravity
from reeval_core.protocols import FileEditEvent, ToolEvent
from reeval_core.testing import started_session
from reeval_gateways import scripted

pytestmark = [pytest.mark.agent, pytest.mark.slow]

LABELS = {"toolAction": "Testing", "toolSummary": "A test"}


def test_the_eval_of_the_other_harnesses_passes(project, http_mcp):
    run_the_whole_eval(project, "antigravity", http_mcp)


def test_a_providers_failure_is_an_infra_error_and_a_full_context_a_fail(project):
    run_the_failures(project, "antigravity")


def test_its_own_tools_give_the_common_events_and_cancelling_stops_its_command():
    harness = antigravity("gemini-3-flash-preview", effort="low")
    edit = {
        "TargetFile": "/home/agent/work/notes.txt",
        "TargetContent": "two",
        "ReplacementContent": "2\n2b",
        "StartLine": 1,
        "EndLine": 3,
        "AllowMultiple": False,
        "Instruction": "Use digits.",
        "Description": "Edit",
    }
    commands = [
        harness.agent.tools.shell.call(command=text, workspace="/home/agent/work") for text in ("exit 3", "sh hang.sh")
    ]
    gateway = AtTheMakersAddress(
        [
            ("view_file", {"AbsolutePath": "/home/agent/.gemini/config/skills/manners/SKILL.md", **LABELS}),
            ("view_file", {"AbsolutePath": "/home/agent/work/absent.txt", **LABELS}),
            ("replace_file_content", {**edit, **LABELS}),
            *((call.name, call.arguments) for call in commands),
        ]
    )
    files = {"notes.txt": "one\ntwo\nthree\n", "hang.sh": "echo $$ > pid; exec sleep 900"}
    events = []

    async def scenario():
        async with started_session(
            harness, agent_sandbox(), gateway=gateway, files=files, skills={"manners": "Use when greeting."}
        ) as agent:
            await cancel_when_hanging(agent, events, "exit 3")
            assert await agent.sandbox.read_file("notes.txt") == b"one\n2\n2b\nthree\n"

    asyncio.run(scenario())

    assert [(e.path, e.kind, e.added, e.removed) for e in events if isinstance(e, FileEditEvent)] == [
        ("notes.txt", "modify", 2, 1)
    ]
    calls = [event for event in events if isinstance(event, ToolEvent)]
    assert (calls[0].tool, calls[0].ok) == ("view_file", True)
    assert "manners/SKILL.md" in json.dumps(calls[0].input), "used_skill looks for this"
    assert [(call.tool, call.input, call.ok) for call in calls[-2:]] == [
        ("shell", {"command": "exit 3"}, False),
        ("shell", {"command": "sh hang.sh"}, False),
    ]
    request = gateway.requests[-1]
    assert request.url.startswith("https://generativelanguage.googleapis.com/v1beta/models/gemini-3-flash-preview:")
    assert json.loads(request.body)["generationConfig"]["thinkingConfig"]["thinkingLevel"].lower() == "low"


def test_its_own_limit_is_giving_up():
    gateway = scripted([[{"exec": f"echo {number}"} for number in range(6)]])

    async def scenario():
        async with started_session(
            antigravity(args=["--max-model-calls", "2"]), agent_sandbox(), gateway=gateway
        ) as agent:
            return await agent.send("Count.")

    result = asyncio.run(scenario())
    assert (result.status, result.error) == (
        "gave-up",
        "Antigravity stopped at its own limit (MAX_MODEL_CALLS_EXCEEDED)",
    )
