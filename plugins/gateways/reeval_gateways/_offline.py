"""What the gateways that use no network share: a route on which nothing is ever forwarded."""

from collections.abc import Callable
from urllib.parse import urlsplit

from reeval_core.errors import InfraError
from reeval_core.protocols import (
    Forward,
    HttpRequest,
    HttpResponse,
    ModelNeed,
    Offer,
    Route,
    RouteContext,
)
from reeval_gateways._addresses import STAND_IN, base_url, choose_api
from reeval_gateways._keys import credential
from reeval_kit_models import APIS, ModelCall, ProviderError, read_call, respond, respond_with_error, split_model


def offline_offer(need: ModelNeed, default_model: str) -> Offer | None:
    """Serve a caller in the API that it would speak to its provider, so that the same code is tried."""
    if (api := choose_api(need, tuple(APIS))) is None:
        return None
    if need.direct and need.direct.api in need.apis and need.direct.api in APIS:
        api = need.direct.api
    model = split_model(need.model)[1] if need.model else default_model
    prefix = need.direct.key_prefix if need.direct else ""
    return Offer(api, base_url(f"https://{STAND_IN}", api), model, (STAND_IN, *need.maker_hosts), (), prefix)


def offline_route(
    gateway: str, context: RouteContext, offer: Offer, answer: Callable[[ModelCall], HttpResponse]
) -> Route:
    """A route whose model calls go to `answer`, which may raise `InfraError` to end the attempt."""
    host, direct = urlsplit(offer.url).netloc, context.need.direct

    async def intercept(request: HttpRequest, forward: Forward) -> HttpResponse:
        try:
            call = read_call(request)
            return answer(call) if call else _answer_other(request, offer)
        except InfraError as error:
            if isinstance(request, ModelCall):  # The meter or the judge sent it, and will report the error.
                raise
            context.attempt.monitor.fail(error)
            return respond_with_error(APIS[offer.api], ProviderError(400, str(error)))

    hosts = tuple(dict.fromkeys((host, *offer.hosts, *(direct.hosts if direct else ()))))
    return Route(gateway, offer.api, offer.url, offer.model, hosts, credential(context), [intercept])


def _answer_other(request: HttpRequest, offer: Offer) -> HttpResponse:
    path = urlsplit(request.url).path
    if path.endswith(("/count_tokens", "/input_tokens", ":countTokens")):
        tokens = len(request.body) // 4
        return respond(200, {"input_tokens": tokens, "totalTokens": tokens})
    if request.method == "GET" and path.endswith("/models"):
        listed = {"id": offer.model, "object": "model", "type": "model", "created": 1, "owned_by": "reeval"}
        return respond(200, {"object": "list", "data": [listed], "has_more": False, "models": []})
    return respond_with_error(APIS[offer.api], ProviderError(404, "reeval's stand-in model has no such path."))
