"""The makers' own SDKs are the reference for the wire formats."""

import json

import pytest
from model_server import SHAPES, scripted_server

from reeval_core.protocols import ModelNeed
from reeval_gateways import scripted
from reeval_kit_models import APIS, Question

pytestmark = pytest.mark.slow

SCRIPT = [[{"reply": "Looking."}, {"exec": "ls"}, {"reply": "Seen."}]]
SCHEMA = {"type": "object", "properties": {}}
QUESTION = Question("S", "P", 99, SCHEMA)
GO = {"role": "user", "content": "Go."}


@pytest.fixture
def server():
    """Its first answer is a 429."""
    with scripted_server(scripted(SCRIPT, fail=429, fail_times=1), ModelNeed("m", tuple(APIS), tools=SHAPES)) as server:
        yield server


def assert_written_alike(api, base, request):
    ours = APIS[api].write_request(base, "dummy", "m", QUESTION)
    assert ours.url == request.url
    assert json.loads(ours.body) == json.loads(request.body)


def test_anthropic(server):
    import anthropic

    client = anthropic.Anthropic(base_url=server.url, api_key="dummy", max_retries=0, _strict_response_validation=True)
    options = {"model": "m", "max_tokens": 99, "tools": [{"name": "sh", "input_schema": SCHEMA}]}
    with pytest.raises(anthropic.RateLimitError, match="rate limited"):
        client.messages.create(messages=[GO], **options)
    with client.messages.stream(messages=[GO], **options) as stream:
        first = stream.get_final_message()
    words, call = first.content
    assert (words.text, call.name, call.input, first.stop_reason) == ("Looking.", "sh", {"command": "ls"}, "tool_use")
    usage = first.usage
    counts = (usage.input_tokens, usage.output_tokens, usage.cache_read_input_tokens, usage.cache_creation_input_tokens)
    assert counts == (100, 20, 40, 10)
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call.id, "content": "a"}]}
    last = client.messages.create(messages=[GO, {"role": "assistant", "content": first.content}, result], **options)
    assert (last.content[0].text, last.model) == ("Seen.", "scripted-model")

    schema = {"format": {"type": "json_schema", "schema": SCHEMA}}
    messages = [{"role": "user", "content": "P"}]
    client.messages.create(model="m", max_tokens=99, system="S", messages=messages, output_config=schema)
    assert_written_alike("messages", server.url, server.requests[-1])


@pytest.fixture
def openai_client(server):
    import openai

    client = openai.OpenAI(
        base_url=f"{server.url}/v1", api_key="dummy", max_retries=0, _strict_response_validation=True
    )
    with pytest.raises(openai.RateLimitError, match="rate limited"):
        client.responses.create(model="m", input="Go.", tools=[{"type": "function", "name": "sh"}])
    return client


def test_openai_responses(server, openai_client):
    options = {"model": "m", "tools": [{"type": "function", "name": "sh", "parameters": SCHEMA}]}
    with openai_client.responses.stream(input=[GO], **options) as stream:
        first = stream.get_final_response()
    call = first.output[1]
    assert (first.output_text, call.name, json.loads(call.arguments)) == ("Looking.", "sh", {"command": "ls"})
    assert (first.usage.input_tokens, first.usage.input_tokens_details.cached_tokens) == (150, 40)
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "a"}
    assert openai_client.responses.create(input=[GO, *first.output, result], **options).output_text == "Seen."

    text = {"format": {"type": "json_schema", "name": "reply", "strict": True, "schema": SCHEMA}}
    openai_client.responses.create(model="m", instructions="S", input="P", max_output_tokens=99, store=False, text=text)
    assert_written_alike("responses", f"{server.url}/v1", server.requests[-1])


def test_openai_chat_completions(server, openai_client):
    chat = openai_client.chat.completions
    options = {"model": "m", "tools": [{"type": "function", "function": {"name": "sh", "strict": True}}]}
    with chat.stream(messages=[GO], **options) as stream:
        first = stream.get_final_completion()
    message = first.choices[0].message
    (call,) = message.tool_calls
    assert (message.content, call.function.parsed_arguments) == ("Looking.", {"command": "ls"})
    assert (first.usage.prompt_tokens, first.usage.prompt_tokens_details.cached_tokens) == (150, 40)
    result = {"role": "tool", "tool_call_id": call.id, "content": "a"}
    assert chat.create(messages=[GO, message, result], **options).choices[0].message.content == "Seen."

    form = {"type": "json_schema", "json_schema": {"name": "reply", "strict": True, "schema": SCHEMA}}
    messages = [{"role": "system", "content": "S"}, {"role": "user", "content": "P"}]
    chat.create(model="m", max_tokens=99, messages=messages, response_format=form)
    assert_written_alike("chat-completions", f"{server.url}/v1", server.requests[-1])


def test_google(server):
    from google import genai

    client = genai.Client(vertexai=False, api_key="dummy", http_options={"base_url": server.url})
    options = {"model": "m", "config": {"tools": [{"function_declarations": [{"name": "sh"}]}]}}
    with pytest.raises(genai.errors.ClientError, match="RESOURCE_EXHAUSTED"):
        client.models.generate_content(contents="Go.", **options)
    (first,) = client.models.generate_content_stream(contents="Go.", **options)
    (call,) = first.function_calls
    assert (call.name, call.args, first.model_version) == ("sh", {"command": "ls"}, "scripted-model")
    assert (first.usage_metadata.prompt_token_count, first.usage_metadata.cached_content_token_count) == (140, 40)
    result = genai.types.Part.from_function_response(name="sh", response={"output": "a"})
    assert (
        client.models.generate_content(contents=["Go.", first.candidates[0].content, result], **options).text == "Seen."
    )

    config = {"max_output_tokens": 99, "response_mime_type": "application/json", "response_json_schema": SCHEMA}
    config["system_instruction"] = {"parts": [{"text": "S"}]}
    config["http_options"] = {"api_version": "v1beta"}
    client.models.generate_content(model="m", contents="P", config=config)
    assert_written_alike("gemini", server.url, server.requests[-1])
