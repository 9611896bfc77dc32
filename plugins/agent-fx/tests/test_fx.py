"""The harness against a stand-in that speaks as `fx acp` does. The real program needs its maker's service."""

import contextlib
import json

import pytest
from stand_ins import KEYS, StandInSuite, perform, run_with

from reeval_agent_fx import fx
from reeval_core.protocols import InfraError, Offer, Route
from reeval_kit_models import respond

pytestmark = pytest.mark.slow

HOST = "ai-gateway.vercel.sh"


class TestConformance(StandInSuite):
    @pytest.fixture
    def harness(self):
        return fx()


class AnsweredAtTheProxy:
    """Takes every request to the gateway's host, and sends none on."""

    id = "answered"

    def __init__(self):
        self.requests = []

    def offer(self, need):
        return Offer("other", f"https://{HOST}", None, (HOST,))

    @contextlib.asynccontextmanager
    async def open(self, context):
        yield Route(self.id, "other", f"https://{HOST}", None, (HOST,), interceptors=[self._answer])

    async def _answer(self, request, forward):
        self.requests.append(request)
        return respond(401 if b"chunks" in request.body else 200, {"heard": request.body.decode()})


def test_its_model_calls_reach_the_proxy_although_it_ignores_it(stand_ins):
    gateway = AnsweredAtTheProxy()

    done = perform(fx(), stand_ins, [{"model": "whole"}, {"model": "in chunks"}], gateway=gateway)

    replies = [event.text.split(" ", 1) for event in done.events]
    assert [(status, json.loads(body)["heard"]) for status, body in replies] == [("200", "whole"), ("401", "in chunks")]
    assert gateway.requests[0].url == f"https://{HOST}/v4/ai/language-model"
    assert dict(gateway.requests[0].headers)["authorization"] == f"Bearer {KEYS['AI_GATEWAY_API_KEY']}"


def test_its_options_and_a_long_prompt_arrive(stand_ins):
    efforts = {"configOptions": [{"id": "effort", "currentValue": "low", "options": [{"value": "high"}]}]}
    env = {"REPLIES": json.dumps({"session/new": efforts})}

    done = perform(fx("openai/gpt-5.5", effort="high"), stand_ins, prompts=["x" * 2**20], env=env)

    assert done.heard[0]["argv"] == ["acp", "--model", "openai/gpt-5.5"]
    assert done.heard[0]["env"]["FX_PERMISSION_MODE"] == "full-access"
    assert done.heard[-2]["params"] == {"sessionId": "s1", "configId": "effort", "value": "high"}
    assert done.heard[-1]["size"] > 2**20


def test_its_own_stop_reasons_are_told_apart(stand_ins):
    script = [{"stop": "max_model_turns"}], [{"reply": "HTTP 500"}, {"stop": "refused"}]

    limit, failure = perform(fx(), stand_ins, *script, prompts=["Go.", "Go."]).turns

    assert limit.status == "gave-up"
    assert (failure.status, failure.error) == ("error", "fx ended its turn with the reason 'refused': HTTP 500")


def test_a_run_without_its_key_says_how_to_give_it(project, stand_ins):
    (attempt,) = run_with(project, stand_ins, "{kind: fx}").json["attempts"]

    assert attempt["outcome"] == "infra_error"
    assert 'env={"AI_GATEWAY_API_KEY": secret("AI_GATEWAY_API_KEY")}' in attempt["error"]["message"]


def test_a_sandbox_without_the_program_says_so(stand_ins):
    with pytest.raises(InfraError, match="there is no fx on PATH"):
        perform(fx(), stand_ins, env={"PATH": "/usr/bin:/bin"})
