import asyncio
import gzip
import json
import random

import pytest
from attrs import evolve
from model_server import request_for

from reeval_core.protocols import HttpRequest, HttpResponse, Route, Usage
from reeval_kit_models import APIS, Answer, Question, direct_offer, read_call, read_reply, split_model

HISTORY = [("user", "One."), ("assistant", "Did."), ("user", "Two."), ("call", "sh"), ("tool", "out")]


def read(api, *chunks):
    async def body():
        for chunk in chunks:
            yield chunk

    return asyncio.run(read_reply(APIS[api], HttpResponse(200, (), body())))


def events(*items):
    return "".join(f"data: {json.dumps(item)}\n\n" for item in items).encode()


def route(api):
    return Route("test", api, "https://x.test", "m", ())


@pytest.mark.parametrize("api", APIS)
def test_every_api_reads_as_the_same_conversation(api):
    call = read_call(request_for(route(api), HISTORY))
    said = call.conversation
    assert (call.api.name, said.model, said.system, said.tools, said.stream) == (api, "m", "Be brief.", ("sh",), True)
    assert [(m.role, m.text, [c.name for c in m.calls]) for m in said.messages] == [
        ("user", "One.", []),
        ("assistant", "Did.", []),
        ("user", "Two.", []),
        ("assistant", "", ["sh"]),
        ("tool", "out", []),
    ]
    assert said.prompt == "Two."


def test_gemini_fields_may_be_in_snake_case_and_lists_may_be_one_object():
    body = {
        "system_instruction": {"parts": {"text": "S"}},
        "contents": {"parts": {"text": "P"}},
        "tools": {"function_declarations": [{"name": "sh"}]},
    }
    said = read_call(evolve(request_for(route("gemini"), []), body=json.dumps(body).encode())).conversation
    assert (said.system, said.prompt, said.tools) == ("S", "P", ("sh",))


@pytest.mark.parametrize(
    ("last", "usage"),
    [
        ({"input_tokens": 0, "cache_read_input_tokens": 0}, Usage(900, 20, 50)),
        ({"input_tokens": 0, "cache_read_input_tokens": 950}, Usage(0, 20, 950)),
        ({"input_tokens": 880}, Usage(880, 20, 50)),
    ],
)
def test_zeros_at_the_end_of_a_stream_do_not_erase_its_input(last, usage):
    start = {"type": "message_start", "message": {"usage": {"input_tokens": 900, "cache_read_input_tokens": 50}}}
    end = {"type": "message_delta", "usage": {**last, "output_tokens": 20}}
    assert read("messages", events(start, end)).usage == usage


def test_a_compressed_request_is_read():
    plain = request_for(route("responses"), HISTORY)
    packed = evolve(plain, headers=(("content-encoding", "gzip"),), body=gzip.compress(plain.body))
    assert read_call(packed).conversation == read_call(plain).conversation


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("schema", [None, {"type": "object"}])
def test_a_written_question_reads_back(api, schema):
    said = read_call(APIS[api].write_request("https://x.test", "k", "m", Question("S", "P", 99, schema))).conversation
    assert (said.model, said.system, said.prompt, said.structured) == ("m", "S", "P", schema is not None)


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("form", ["whole", "stream", "stream with CRLF"])
def test_a_reply_reads_the_same_however_it_is_split(api, form):
    answer = Answer("1", "served", Usage(7, 5, 3, 0 if api == "gemini" else 2), "héllo\n\ndata: 漢")
    data = json.dumps(APIS[api].write_whole(answer)).encode() if form == "whole" else APIS[api].write_stream(answer)
    data = data.replace(b"\n", b"\r\n") if "CRLF" in form else data
    for size in (1, 7, len(data)):
        reply = read(api, *(data[start : start + size] for start in range(0, len(data), size)))
        assert (reply.model, reply.usage, reply.text, reply.complete) == ("served", answer.usage, answer.text, True)


@pytest.mark.parametrize(
    ("api", "items", "usage"),
    [
        (
            "messages",
            [
                {"type": "message_start", "message": {"usage": {"input_tokens": 9, "cache_read_input_tokens": 4}}},
                {"type": "message_delta", "usage": {"output_tokens": 3, "input_tokens": None}},
                {"type": "message_delta", "usage": {"output_tokens": 8}},
            ],
            Usage(9, 8, 4),
        ),
        (
            "chat-completions",
            [{"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 42, "cost": 0.5}}],
            Usage(10, 32, cost_usd=0.5),
        ),
        (
            "responses",
            [{"response": {"usage": {"input_tokens": 10, "input_tokens_details": {"cached_tokens": 6}}}}],
            Usage(4, 0, 6),
        ),
        (
            "gemini",
            [
                {"usageMetadata": {"promptTokenCount": 10}},
                {"usageMetadata": {"promptTokenCount": 10, "candidatesTokenCount": 2, "thoughtsTokenCount": 30}},
            ],
            Usage(10, 32),
        ),
    ],
)
def test_counts_are_running_totals_that_include_reasoning_and_do_not_overlap(api, items, usage):
    assert read(api, events(*items)).usage == usage


def _scrambled(value, chance):
    if chance.random() < 0.12:
        return chance.choice([None, -1, 1e400, True, "x", [], {}, [None], {"type": []}])
    if isinstance(value, dict):
        return {key: _scrambled(item, chance) for key, item in value.items()}
    return [_scrambled(item, chance) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("api", APIS)
def test_parts_of_the_wrong_type_read_as_empty(api):
    chance, request = random.Random(1), request_for(route(api), HISTORY)
    whole = APIS[api].write_whole(Answer("1", "served", Usage(7, 5, 3), "hi"))
    for _ in range(150):
        call = read_call(evolve(request, body=json.dumps(_scrambled(json.loads(request.body), chance)).encode()))
        assert call is None or isinstance(call.conversation.prompt, str)
        assert 0 <= (read(api, events(_scrambled(whole, chance))).usage or Usage()).tokens < 40


@pytest.mark.parametrize("body", [b"", b"\xff", b"[]", b"[" * 100_000])
def test_a_body_that_is_no_object_is_no_model_call(body):
    assert read_call(HttpRequest("POST", "https://x.test/v1/messages", (), body)) is None


@pytest.mark.parametrize(
    ("model", "apis", "expected"),
    [
        ("claude-x", ["chat-completions", "messages"], ("messages", "https://api.anthropic.com", "claude-x")),
        ("openai/gpt-5", ["responses"], ("responses", "https://api.openai.com/v1", "gpt-5")),
        ("x-ai/grok-4", ["chat-completions"], ("chat-completions", "https://api.x.ai/v1", "grok-4")),
        ("gemini-3", ["gemini"], ("gemini", "https://generativelanguage.googleapis.com", "gemini-3")),
        ("gpt-5", ["messages"], None),
        ("gpt-oss-20b", ["responses"], None),
        (None, ["messages"], None),
    ],
)
def test_a_model_name_leads_to_its_provider(model, apis, expected):
    offer = direct_offer(model, apis)
    assert (offer and (offer.api, offer.url, offer.model)) == expected


def test_a_default_provider_takes_names_that_say_none():
    offer = direct_offer("sonnet", ["messages"], "anthropic")
    assert (offer.model, offer.hosts, offer.keys) == ("sonnet", ("api.anthropic.com",), ("ANTHROPIC_API_KEY",))
    assert split_model("Qwen/Qwen3-8B") == (None, "Qwen/Qwen3-8B")
