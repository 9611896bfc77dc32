import asyncio

import pytest
from model_server import SHAPES, caller, new_attempt, request_for, scripted_server

from reeval_core.protocols import ModelNeed, UsageError
from reeval_core.testing import opened_route
from reeval_gateways import endpoint, openrouter, scripted, vercel
from reeval_kit_models import APIS, respond


@pytest.mark.parametrize(
    ("gateway", "api", "model", "url", "name"),
    [
        (
            openrouter(),
            "messages",
            "claude-sonnet-4-5-20250929",
            "https://openrouter.ai/api",
            "anthropic/claude-sonnet-4.5",
        ),
        (openrouter(), "chat-completions", "xai/grok-4", "https://openrouter.ai/api/v1", "x-ai/grok-4"),
        (openrouter(), "responses", "qwen/qwen3:free", "https://openrouter.ai/api/v1", "qwen/qwen3:free"),
        (
            vercel(),
            "messages",
            "anthropic/claude-opus-4.1",
            "https://ai-gateway.vercel.sh",
            "anthropic/claude-opus-4.1",
        ),
        (vercel(), "responses", "gpt-5", "https://ai-gateway.vercel.sh/v1", "openai/gpt-5"),
        (vercel(), "responses", "grok-4.5", "https://ai-gateway.vercel.sh/v1", "spacexai/grok-4.5"),
        (openrouter(), "responses", "spacexai/grok-4.5", "https://openrouter.ai/api/v1", "x-ai/grok-4.5"),
        (endpoint("http://localhost:1/"), "chat-completions", "openai/x", "http://localhost:1/v1", "openai/x"),
        (endpoint("https://a.test/b/v1/chat/completions"), "chat-completions", "x", "https://a.test/b/v1", "x"),
        (endpoint("https://a.test/v1", api="messages", model="y"), "messages", None, "https://a.test", "y"),
    ],
)
def test_the_address_and_the_models_name(gateway, api, model, url, name):
    offer = gateway.offer(ModelNeed(model, ("gemini", api)))
    assert (offer.api, offer.url, offer.model) == (api, url, name)


def test_a_hosted_gateway_gets_the_key_as_a_bearer_token():
    async def run():
        async def forward(request):
            sent.append(request.headers)
            return respond(200, {})

        async with opened_route(openrouter(), ModelNeed("claude-x", ("messages",)), new_attempt()) as route:
            await route.handle(request_for(route, []), forward)
            return route.key

    sent = []
    key = asyncio.run(run())
    assert sent == [(("authorization", f"Bearer {key.placeholder}"),)]
    assert (key.name, key.hosts) == ("OPENROUTER_API_KEY", ("openrouter.ai",))


@pytest.mark.parametrize("api", APIS)
def test_a_local_server_gets_the_key_and_the_agent_only_a_placeholder(api):
    async def run(gateway):
        async with caller(gateway, api) as agent:
            return await agent.turn("Go."), agent.route

    with scripted_server(scripted([[{"reply": "Hi."}]]), ModelNeed("m", (api,), tools=SHAPES)) as server:
        result, route = asyncio.run(run(endpoint(server.url, api=api, key="MY_KEY")))
    assert (result.text, result.model) == ("Hi.", "scripted-model")
    assert route.url.startswith("https://model.reeval.test")
    assert dict(server.requests[0].headers)["x-api-key"] == route.key.value != route.key.placeholder


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: endpoint("localhost:11434"), "an http or https address"),
        (lambda: endpoint("http://localhost:port"), "an http or https address"),
        (lambda: endpoint("http://me:hunter2@a.test"), "no password"),
        (lambda: endpoint("http://a.test", api="chat"), "chat-completions"),
        (lambda: endpoint("http://a.test", key="sk-hunter2"), "the name of the variable"),
        (lambda: endpoint("http://a.test").offer(ModelNeed("m", ("messages",))), "speaks chat-completions"),
        (lambda: endpoint("http://a.test").offer(ModelNeed(None, tuple(APIS))), "needs a model's name"),
        (lambda: vercel().offer(ModelNeed("gemini-3", ("gemini",))), "gemini is needed"),
        (lambda: openrouter().offer(ModelNeed("sonnet", ("messages",))), "maker/model"),
    ],
)
def test_mistakes_are_explained_without_repeating_a_secret(make, words):
    with pytest.raises(UsageError, match=words) as caught:
        make()
    assert "hunter2" not in str(caught.value)
