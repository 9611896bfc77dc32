import asyncio
import contextlib
import email.utils
import json
import threading
import time
from types import SimpleNamespace

import pytest
from attrs import evolve
from model_server import QUICK, caller, model_server, new_attempt, request_for

from reeval_core.protocols import HttpRequest, HttpResponse, InstalledSkill, TurnResult, Usage, UsageError
from reeval_core.testing import RecordingMonitor
from reeval_gateways import endpoint, scripted
from reeval_kit_models import APIS, Answer, MeterOptions, read_call, respond, respond_with_answer

HELLO = [[{"reply": "Hello."}]]
SERVED = Usage(100, 20, 40, 10)
every_api = pytest.mark.parametrize("api", APIS)


def one_turn(gateway, api="messages", prompt="Go.", request=None, **options):
    async def run():
        async with caller(gateway, api, **options) as agent:
            return await agent.turn(prompt, **(request or {})), agent.monitor

    return asyncio.run(run())


def answered(request, model="served", usage=SERVED):
    return respond_with_answer(read_call(request), Answer("1", model, usage, "Hello."))


def stream(*items):
    return respond(200, "".join(f"data: {json.dumps(item)}\n\n" for item in items).encode())


@contextlib.contextmanager
def provider(*first, then=answered):
    """A gateway to a server that gives these responses first."""
    pending = list(first)
    with model_server(lambda request: pending.pop(0) if pending else then(request)) as server:
        yield endpoint(server.url, api=list(APIS), key="TEST_KEY"), server


@every_api
def test_side_calls_are_counted_but_do_not_name_the_model_and_turns_are_apart(api):
    def by_model(request):
        return answered(request, read_call(request).conversation.model + "-served", Usage(3, 2, 1))

    async def run(gateway):
        async with caller(gateway, api) as agent:
            agent.meter.begin("Go.")
            await agent.call("Go.")
            await agent.call("Title this: Go.", tools=(), model="small", stream=False)
            await agent.call("Title this: Go.", model="small")
            await agent.call("Go.", ("assistant", "Hello."), "Summarise.")
            first = agent.meter.finish(TurnResult(usage=Usage(999)))
            return first, await agent.turn("Again."), agent.monitor

    with provider(then=by_model) as (gateway, _):
        first, second, monitor = asyncio.run(run(gateway))
    assert (first.model, first.usage, second.usage) == ("m-served", Usage(12, 8, 4), Usage(3, 2, 1))
    assert [model for _, model in monitor.model_calls] == ["m-served", None, None, None, "m-served"]


def test_content_streams_through_and_an_abandoned_reply_is_counted():
    release = threading.Event()
    head, mark, tail = APIS["messages"].write_stream(Answer("1", "m", SERVED, "Hi")).partition(b"event: message_delta")

    async def slowly():
        yield head
        release.wait(30)
        yield mark + tail

    async def run(gateway):
        async with caller(gateway) as agent:
            response = await agent.send(request_for(agent.route, [("user", "Go.")]))
            assert b"content_block_start" in await anext(response.body)
            await response.body.aclose()
            return agent.monitor

    with provider(HttpResponse(200, (), slowly())) as (gateway, _):
        monitor = asyncio.run(run(gateway))
        release.set()
    assert monitor.model_calls == [(evolve(SERVED, output_tokens=1), None)]


@every_api
@pytest.mark.parametrize(("fault", "words"), [(401, "rejected"), (429, "limit the rate"), (500, "failed: HTTP 500")])
def test_a_lasting_failure_ends_the_attempt_though_the_agent_claims_success(api, fault, words):
    result, monitor = one_turn(scripted(HELLO, fail=fault), api)
    (failure,) = monitor.failures
    assert words in str(failure)
    assert (result.status, failure.halt, monitor.model_calls) == ("error", fault == 401, [])
    tries = monitor.logs["scripted.jsonl"].count(b"\n")
    assert tries > 3 if fault == 429 else tries == {401: 1, 500: 3}[fault]


@every_api
@pytest.mark.parametrize("fault", [429, 500])
def test_a_passing_failure_is_retried_unseen(api, fault):
    result, monitor = one_turn(scripted(HELLO, fail=fault, fail_times=2), api)
    assert (result.status, result.text, monitor.failures, len(monitor.model_calls)) == ("completed", "Hello.", [], 1)


@pytest.mark.parametrize(
    ("headers", "body", "least"),
    [
        ({"retry-after": "30"}, {}, 30),
        ({"retry-after-ms": "2500", "retry-after": "3"}, {}, 2.5),
        ({"retry-after": "date"}, {}, 30),
        ({}, {"error": {"details": [{"retryDelay": "12s"}]}}, 12),
        ({"retry-after": "nan"}, {}, 0),
    ],
)
def test_the_wait_that_a_429_asks_for_is_kept_off_the_clock(monkeypatch, headers, body, least):
    waits, real_sleep = [], asyncio.sleep

    class Clock(RecordingMonitor):
        @contextlib.contextmanager
        def rate_limited(self):
            with monkeypatch.context() as patch:
                patch.setattr(asyncio, "sleep", lambda length: waits.append(length) or real_sleep(0))
                yield

    if headers.get("retry-after") == "date":
        headers = {"retry-after": email.utils.formatdate(time.time() + 60, usegmt=True)}
    with provider(respond(429, body, tuple(headers.items()))) as (gateway, _):
        result, _ = one_turn(gateway, attempt=new_attempt(monitor=Clock()), retries={"delay": "1ms"})
    assert result.text == "Hello."
    assert least <= max(waits) <= 2 * least + 0.001


def test_a_wait_longer_than_allowed_is_not_begun():
    _, monitor = one_turn(scripted(HELLO, fail=429, retry_after="1h"), retries={})
    assert "for over 10m" in str(monitor.failures[0])


@pytest.mark.parametrize(
    ("status", "error", "words"),
    [
        (400, {"message": "API key not valid. Please pass a valid API key."}, "rejected TEST_KEY"),
        (429, {"message": "Check your plan.", "code": "insufficient_quota"}, "no credit"),
        (402, "pay", "no credit"),
        (403, {"message": "Key limit exceeded (total limit)."}, "no credit"),
        (400, {"message": "You have reached your specified API usage limits."}, "no credit"),
        (429, "Your team has either used all available credits or reached its monthly spending limit.", "no credit"),
    ],
)
def test_an_unusable_key_halts_whatever_its_status(status, error, words):
    with provider(respond(status, {"error": error})) as (gateway, server):
        _, monitor = one_turn(gateway)
    assert words in str(monitor.failures[0])
    assert (monitor.failures[0].halt, len(server.requests)) == (True, 1)


@pytest.mark.parametrize("ours", [True, False])
def test_a_side_call_halts_only_if_the_rejected_key_is_the_routes(ours):
    async def run():
        async with caller(scripted(fail=401)) as agent:
            request = request_for(agent.route, [("user", "Hi.")], tools=())
            await agent.send(request if ours else evolve(request, headers=(("x-api-key", "a-test-key"),)))
            return [failure.halt for failure in agent.monitor.failures]

    assert asyncio.run(run()) == [True] * ours


STREAM_ERRORS = {
    "messages": {"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}},
    "responses": {"type": "response.failed", "response": {"error": {"code": "server_error", "message": "Busy"}}},
    "chat-completions": {"error": {"code": 502, "message": "Busy"}, "choices": [{"finish_reason": "error"}]},
    "gemini": {"error": {"code": 503, "message": "Busy"}},
}
FIRST_WORDS = {
    "messages": {"type": "content_block_delta", "delta": {"text": "He"}},
    "responses": {"type": "response.output_text.delta", "delta": "He"},
    "chat-completions": {"choices": [{"delta": {"content": "He"}}]},
    "gemini": {"candidates": [{"content": {"parts": [{"text": "He"}]}}]},
}


@every_api
def test_an_error_or_a_web_page_in_place_of_a_stream_is_retried(api):
    with provider(stream(STREAM_ERRORS[api]), respond(200, b"<html>")) as (gateway, server):
        result, _ = one_turn(gateway, api)
    assert (result.status, result.text, len(server.requests)) == ("completed", "Hello.", 3)


@every_api
@pytest.mark.parametrize("words", ["Busy", "broke off"])
def test_a_stream_that_fails_midway_is_an_error_unless_the_agent_mends_it(api, words):
    def broken():
        return stream(FIRST_WORDS[api], *([STREAM_ERRORS[api]] if words == "Busy" else []))

    async def run(gateway):
        async with caller(gateway, api) as agent:
            left = await agent.turn("Go.")
            await agent.turn("Again.")
            await agent.call("Again.")
            return left, agent.meter.finish(TurnResult())

    with provider(broken(), broken()) as (gateway, _):
        left, mended = asyncio.run(run(gateway))
    assert (left.status, mended.status) == ("error", "completed")
    assert words in left.error


def test_a_silent_or_absent_provider_is_a_failure():
    release = threading.Event()
    with provider(then=lambda request: release.wait(30) and respond(200, {})) as (gateway, _):
        _, silent = one_turn(gateway, retries={"times": 0, "silence": "50ms"})
        release.set()
    _, absent = one_turn(gateway)
    assert "no reply in 50ms" in str(silent.failures[0])
    assert "HTTP 502" in str(absent.failures[0])


@pytest.mark.parametrize(
    ("trouble", "words"), [("silent", "no reply in"), ("stalled", "no reply in"), ("down", "HTTP 503"), ("none", None)]
)
def test_a_time_limit_is_not_the_agents_while_its_provider_holds_it_up(monkeypatch, trouble, words):
    release, now = threading.Event(), [1.0]
    monkeypatch.setattr("reeval_kit_models._holdup.time", SimpleNamespace(monotonic=lambda: now[0]))

    async def stall():
        yield f"data: {json.dumps(FIRST_WORDS['messages'])}\n\n".encode()
        release.wait(30)

    answer = {
        "silent": lambda request: release.wait(30) and answered(request),
        "stalled": lambda request: HttpResponse(200, (), stall()),
        "down": lambda request: respond(503, {}),
        "none": answered,
    }[trouble]

    class Excusing(RecordingMonitor):
        def excuse(self, ask):
            self.ask = ask

    async def run(gateway, server):
        async with caller(gateway, attempt=new_attempt(monitor=Excusing()), retries={"delay": "1m"}) as agent:
            agent.meter.begin("Go.")
            call = asyncio.ensure_future(agent.call("Go."))
            while not (server.requests and (trouble in ("silent", "stalled") or agent.monitor.logs)):
                await asyncio.sleep(0.01)
            # The clock runs on until there is an excuse, as a stalled stream's first words may come late.
            for _ in range(500 if words else 1):
                now[0] *= 2
                if excuse := agent.monitor.ask():
                    break
                await asyncio.sleep(0.01)
            call.cancel()
            await asyncio.gather(call, return_exceptions=True)
            agent.meter.finish(TurnResult())
            return excuse, agent.monitor.ask()

    with provider(then=answer) as (gateway, server):
        during, after = asyncio.run(run(gateway, server))
        release.set()
    assert words in str(during) if words else during is None
    assert after is None


def test_a_short_pause_excuses_no_time_limit(monkeypatch):
    release, now = threading.Event(), [1.0]
    monkeypatch.setattr("reeval_kit_models._holdup.time", SimpleNamespace(monotonic=lambda: now[0]))

    async def run(gateway, server):
        async with caller(gateway) as agent:
            await agent.turn("Go.")
            now[0] = 100
            turn = asyncio.ensure_future(agent.turn("Again."))
            while len(server.requests) < 2:
                await asyncio.sleep(0.01)
            now[0] = 110
            excuse = agent.meter.excuse()
            release.set()
            await turn
            return excuse

    with provider(then=lambda r: (b"Go." in r.body or release.wait(30)) and answered(r)) as (gateway, server):
        assert asyncio.run(run(gateway, server)) is None


def test_an_agent_that_repeats_a_refused_call_is_stopped():
    async def run():
        async with caller(scripted([[{"error": "no such model"}]])) as agent:
            agent.meter.begin("Go.")
            return [(await agent.call("Go."), len(agent.monitor.failures))[1] for _ in range(4)]

    assert asyncio.run(run()) == [0, 0, 1, 1]


def test_a_refused_title_call_harms_nothing():
    async def run(gateway):
        async with caller(gateway) as agent:
            await agent.turn("Go.")
            await agent.call("Title: Go.", tools=(), model="small")
            return agent.meter.finish(TurnResult()).status, agent.monitor.failures

    with provider(then=lambda r: respond(404, {}) if b"small" in r.body else answered(r)) as (gateway, _):
        assert asyncio.run(run(gateway)) == ("completed", [])


@every_api
def test_a_context_that_grew_too_long_is_the_agents_unless_it_recovers(api):
    async def run():
        async with caller(scripted(HELLO, fail="context", fail_times=1), api) as agent:
            stuck = await agent.turn("Go.")
            await agent.call("A summary, in place of the prompt.")
            return stuck.status, agent.meter.finish(TurnResult()).status, agent.monitor.failures

    assert asyncio.run(run()) == ("gave-up", "completed", [])


@pytest.mark.parametrize(
    ("overflow", "side_call", "failures"),
    [(True, {"tools": ()}, 1), (False, {"model": "small"}, 1), (False, {"tools": ()}, 0)],
    ids=["compaction", "subagent", "title"],
)
def test_an_outage_in_a_side_call_that_the_work_needs_is_not_the_agents(overflow, side_call, failures):
    async def run(gateway):
        async with caller(gateway) as agent:
            await agent.turn("Go.")
            await agent.call("Something else.", **side_call)
            return agent.monitor.failures

    def answer(request):
        if b"Something else." in request.body:
            return respond(503, {})
        return respond(400, {"error": "prompt is too long"}) if overflow else answered(request)

    with provider(then=answer) as (gateway, _):
        assert ["HTTP 503" in str(failure) for failure in asyncio.run(run(gateway))] == [True] * failures


OVER_ALLOWANCE = {"message": "Request too large for m on tokens per minute (TPM): Limit 6000, Requested 6294."}


@pytest.mark.parametrize(
    ("status", "body", "ending"),
    [
        (413, {"error": {"type": "request_too_large", "message": "Too many bytes."}}, "gave-up"),
        (413, {"error": OVER_ALLOWANCE}, "error"),
        (429, {"error": OVER_ALLOWANCE}, "error"),
        (413, b"<html>413 Request Entity Too Large</html>", "error"),
    ],
)
def test_an_accounts_or_a_web_servers_limit_on_size_is_not_a_full_context(status, body, ending):
    with provider(respond(status, body)) as (gateway, server):
        assert (one_turn(gateway)[0].status, len(server.requests)) == (ending, 1)


def test_only_the_model_apis_own_paths_are_sent_on():
    allowed = ["GET /v1/models", "POST /v1/messages/count_tokens", "POST /v1/responses"]
    refused = [
        "POST /v1/files", "DELETE /v1/models/m", "POST /v1/messages/batches", "GET /v1/responses", "POST /api/pull",
        "GET /v1/models/../files", "GET /v1/models/%2e%2e/files", "POST /v1/assistants/messages", "GET /v1/key",
    ]  # fmt: skip

    async def run(gateway, server):
        async with caller(gateway) as agent:
            requests = [HttpRequest(line.split()[0], agent.route.url + line.split()[1]) for line in allowed + refused]
            requests.append(HttpRequest("GET", f"{server.url}/v1/models"))
            return [(await agent.send(request)).status for request in requests]

    with provider(then=lambda request: respond(200, {})) as (gateway, server):
        assert asyncio.run(run(gateway, server)) == [200] * len(allowed) + [403] * (len(refused) + 1)
    assert len(server.requests) == len(allowed)


RULES = '---\ntitle: x\n---\n# House\n<!-- a note -->\nSay "Ahoy" & <b>mean</b> it,\n  in café   style.\n@more.md\n'
SKILLS = (InstalledSkill("house-greeting", "Greets.", "~/skills/house-greeting"),)


@pytest.mark.parametrize(
    "shown",
    [
        RULES,
        json.dumps(RULES),
        '# House Say "Ahoy" & <b>mean</b> it, in\r\ncafé style.',
        "# House\nSay &quot;Ahoy&quot; &amp; &lt;b&gt;mean&lt;/b&gt; it,\nin café style.",
    ],
)
def test_the_treatment_is_found_however_it_is_spelled(shown):
    request = {"system": f"{shown}\n- house-greeting: Greets."}
    result, monitor = one_turn(scripted(HELLO), request=request, rules=RULES, skills=SKILLS)
    assert (result.status, monitor.treatments) == ("completed", {"rules": True, "skill house-greeting": True})


@pytest.mark.parametrize(
    ("system", "words"),
    [("house-greeting House", "the text of AGENTS.md"), (f"{RULES} house-greeting-2", "the skill 'house-greeting'")],
)
def test_a_missing_treatment_ends_the_attempt_before_any_call_is_paid_for(system, words):
    options = {"prompt": "Use house-greeting.", "request": {"system": system}, "rules": RULES, "skills": SKILLS}
    _, monitor = one_turn(scripted(HELLO), **options)
    assert words in str(monitor.failures[0])
    assert "scripted.jsonl" not in monitor.logs
    result, lazy = one_turn(scripted(HELLO), sends=False, **options)
    assert (result.status, all(lazy.treatments.values())) == ("completed", False)


@pytest.mark.parametrize(
    ("system", "status", "verified"),
    [
        ("- review: Looks for &quot;smells&quot;.", "completed", True),
        ("- review: (file: r0/review/SKILL.md)", "completed", True),
        ("- review", "completed", False),
        ("<name>review</name> The agent's own skill of that name.", "completed", False),
        ("Always review your work.\n- review the tests", "error", False),
        ("", "error", False),
    ],
)
def test_a_skill_is_not_found_in_a_common_word_or_in_the_rules(system, status, verified):
    rules = "- review: see skills/review/SKILL.md"
    skills = (InstalledSkill("review", 'Looks for "smells".', "~/skills/review"),)
    result, monitor = one_turn(scripted(HELLO), request={"system": f"{system}\n{rules}"}, rules=rules, skills=skills)
    assert (result.status, monitor.treatments["skill review"]) == (status, verified)


def test_rules_that_the_agent_cut_short_are_not_verified():
    rules = "".join(f"Rule number {n} stands.\n" for n in range(500))
    result, monitor = one_turn(scripted(HELLO), request={"system": rules[:5000]}, rules=rules)
    assert (result.status, monitor.treatments) == ("completed", {"rules": False})


@pytest.mark.parametrize(
    ("served", "prices", "cost"),
    [
        ("claude-sonnet-4-5-20250929", None, (100 * 3 + 20 * 15 + 40 * 0.3 + 10 * 3.75) / 1e6),
        ("anthropic/claude-sonnet-4.5", None, (100 * 3 + 20 * 15 + 40 * 0.3 + 10 * 3.75) / 1e6),
        ("claude-sonnet-4-5", {"anthropic/claude-*": {"input": 1, "output": 2, "cacheRead": 0}}, 150 / 1e6),
        ("local", {"m": {"input": 0, "output": 0}}, 0),
        ("claude-unheard-of", None, None),
        ("mistral-small", None, None),
    ],
)
def test_a_price_is_the_users_or_the_librarys_or_unknown(served, prices, cost):
    result, _ = one_turn(scripted(HELLO, model=served), prices=prices)
    assert result.usage.cost_usd == (cost and pytest.approx(cost))


@pytest.mark.parametrize(("own_key", "cost"), [(False, 0.25), (True, 4.25)])
def test_a_gateways_own_figure_beats_the_library(own_key, cost):
    usage = {"prompt_tokens": 1, "cost": 0.25, "is_byok": own_key, "cost_details": {"upstream_inference_cost": 4}}
    with provider(respond(200, {"model": "m", "choices": [{"message": {}}], "usage": usage})) as (gateway, _):
        assert one_turn(gateway, "chat-completions")[0].usage.cost_usd == cost


def test_a_reply_without_counts_is_unknown_and_not_zero():
    async def run(gateway):
        async with caller(gateway, "chat-completions", prices={"*": {"input": 1, "output": 1}}) as agent:
            return (await agent.turn("Go.")).usage, (await agent.turn("Again.")).usage

    with provider(respond(200, {"choices": [{"message": {"content": "Hi"}}]})) as (gateway, _):
        assert asyncio.run(run(gateway)) == (None, SERVED)


@pytest.mark.parametrize(
    ("retries", "prices", "words"),
    [
        ({"time": 1}, None, "Did you mean 'times'"),
        ({"times": -1}, None, "whole number"),
        ({**QUICK, "delay": "soon"}, None, "retries.delay takes a duration"),
        (None, {"m": 3}, "US dollars for a million tokens"),
        (None, {"m": {"input": 1}}, "US dollars for a million tokens"),
        (None, {"m": {"input": 1, "output": -2}}, "at least 0"),
    ],
)
def test_bad_options_are_explained(retries, prices, words):
    with pytest.raises(UsageError, match=words):
        MeterOptions.parse(retries, prices)
