"""Real programs over the Agent Client Protocol, under a scripted model."""

import asyncio

import pytest
from own_calls import cancel_when_hanging
from real_agents import agent_sandbox
from whole_eval import run_the_failures, run_the_whole_eval

from reeval_core.protocols import Command, TextEvent, ToolEvent
from reeval_core.registry import HARNESSES
from reeval_core.testing import started_session
from reeval_gateways import scripted
from reeval_harness_acp import acp
from reeval_kit_models import ToolShape, ToolShapes

pytestmark = [pytest.mark.agent, pytest.mark.slow]

OPENCODE = """{"model": "gateway/{model}", "snapshot": false, "provider": {"gateway": {
  "npm": "@ai-sdk/openai-compatible", "options": {"baseURL": "{url}", "apiKey": "{key}"},
  "models": {"{model}": {}}}}}"""

AGENTS = {
    "goose": {
        "command": "goose acp",
        "api": "messages",
        "env": {
            "GOOSE_PROVIDER": "anthropic",
            "GOOSE_MODEL": "{model}",
            "ANTHROPIC_HOST": "{url}",
            "ANTHROPIC_API_KEY": "{key}",
            "GOOSE_DISABLE_KEYRING": "1",
        },
    },
    "gemini": {
        "command": "gemini --acp --model {model}",
        "api": "gemini",
        "auth": "gemini-api-key",
        "env": {"GOOGLE_GEMINI_BASE_URL": "{url}", "GEMINI_API_KEY": "{key}", "GEMINI_CLI_TRUST_WORKSPACE": "true"},
    },
    "opencode": {
        "command": "opencode acp",
        "api": "chat-completions",
        "env": {"OPENCODE_CONFIG_CONTENT": OPENCODE, "OPENCODE_DISABLE_MODELS_FETCH": "1"},
    },
}


def over_acp(kind, **options):
    native = HARNESSES.load(kind).agent
    return acp(**{**AGENTS[kind], "layout": kind, "tools": native.tools, "maker_hosts": native.maker_hosts, **options})


def as_source(kind):
    """The same, for a config in which `agent` is the native helper."""
    return (
        "from functools import partial\nfrom reeval_harness_acp import acp\n"
        f"agent = partial(acp, **{AGENTS[kind]!r}, layout={kind!r}, tools=agent.agent.tools,\n"
        "    maker_hosts=agent.agent.maker_hosts)"
    )


@pytest.mark.parametrize("kind", ["goose", "gemini"])
def test_the_eval_of_the_native_harnesses_passes(project, kind, http_mcp):
    run_the_whole_eval(project, kind, http_mcp, agent=as_source(kind))


@pytest.mark.parametrize("kind", ["goose", "gemini"])
def test_a_providers_failure_is_an_infra_error_and_a_full_context_a_fail(project, kind):
    run_the_failures(project, kind, as_source(kind))


@pytest.mark.parametrize("kind", AGENTS)
def test_it_goes_on_after_a_check_with_secrets_and_cancelling_stops_its_command(kind):
    skill, argument = HARNESSES.load(kind).agent.skill_tool
    tools = HARNESSES.load(kind).agent.tools
    harness = over_acp(kind, tools=ToolShapes(tools.shell, tools.write, ToolShape(skill, {argument: "{tool}"})))
    gateway = scripted(
        [
            [{"mcp": "skill/manners"}, {"exec": "exit 3"}, {"reply": "One."}],
            [{"exec": "true"}, {"reply": "Two."}],
            [{"exec": "sh hang.sh"}],
        ]
    )
    files = {"hang.sh": "echo $$ > pid; exec sleep 900"}
    first, second = [], []

    async def scenario():
        async with started_session(
            harness, agent_sandbox(), gateway=gateway, files=files, skills={"manners": "Use when greeting."}
        ) as agent:
            assert (await agent.send("Begin.", first.append)).text == "One."
            assert await agent.sandbox.exec(Command("true", env={"KEY": "value"}, role="checks", private=True))
            result = await agent.send("Go on.", second.append)
            assert (result.text, result.error) == ("Two.", None), "the model was shown the first turn"
            await cancel_when_hanging(agent, [])

    asyncio.run(scenario())

    assert [(event.tool, event.input) for event in first if isinstance(event, ToolEvent)] == [
        ("skill", {"name": "manners"}),
        ("shell", {"command": "exit 3"}),
    ]
    assert first[1].ok == (kind == "gemini"), "Gemini CLI alone reports no exit code"
    assert [event.text if isinstance(event, TextEvent) else event.input for event in second] == [
        {"command": "true"},
        "Two.",
    ], "what the agent replays on loading is no part of the turn"
