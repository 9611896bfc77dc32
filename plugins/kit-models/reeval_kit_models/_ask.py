"""One question to a model from the host, retried, priced and recorded like an agent's calls."""

from attrs import evolve

from reeval_core.errors import InfraError
from reeval_core.protocols import AttemptContext, Forward, Route
from reeval_kit_models._apis import APIS
from reeval_kit_models._conversation import Question, Reply
from reeval_kit_models._options import MeterOptions
from reeval_kit_models._relay import Relay
from reeval_kit_models._wire import read_call


async def ask(attempt: AttemptContext, route: Route, send: Forward, options: MeterOptions, question: Question) -> Reply:
    """Get a judge's reply, or raise `InfraError`. `send` leads down the route."""
    key = route.key.placeholder if route.key else "none"
    call = read_call(APIS[route.api].write_request(route.url, key, route.model or "", question))
    if call is None:
        raise InfraError(f"{route.model!r} can't be a model's name in the {route.api} API. Check its spelling.")
    replies, errors = [Reply()], []
    relay = Relay(
        attempt, route, options, lambda _, reply: replies.append(reply), lambda _, error, __: errors.append(error)
    )
    response = await relay.send(evolve(call, main=True, caller="judge"), send)
    async for _ in response.body:
        pass
    if errors[-1]:
        raise relay.explain(errors[-1])
    return replies[-1]
