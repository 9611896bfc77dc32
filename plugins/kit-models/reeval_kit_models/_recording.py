"""Model exchanges in an attempt's folder, as `reeval run --record-model` keeps them.

Each is a file `model/<caller>-<number>.json`, and numbers rise in the order of the replies. A main call
repeats the conversation so far, so its file holds only what follows the part `shared` with the one before.
"""

import itertools
import json
from pathlib import Path

from attrs import evolve, frozen

from reeval_core.errors import InfraError, UsageError
from reeval_core.protocols import Monitor, Route
from reeval_core.toolkit import decode_text, from_data, to_data
from reeval_kit_models._conversation import Message
from reeval_kit_models._wire import ModelCall

_FOLDER = "model"
_FORMAT = 1
_numbers = itertools.count(1)


@frozen
class Exchange:
    """A model call and the reply that the caller got.

    `route_url`, `route_model` and `key_name` are what the caller was given. `system` is `None` in a file where
    it didn't change.
    """

    route_url: str
    route_model: str | None
    api: str
    model: str
    main: bool
    stream: bool
    tools: tuple[str, ...]
    system: str | None
    messages: tuple[Message, ...]
    status: int
    content_type: str
    reply: str
    shared: int = 0
    key_name: str | None = None
    format: int = _FORMAT


class Recorder:
    """Keeps one caller's exchanges."""

    def __init__(self, monitor: Monitor, route: Route):
        self._route = route
        self._monitor = monitor
        self._last: ModelCall | None = None

    def keep(self, call: ModelCall, status: int, content_type: str, reply: bytes) -> None:
        now = call.conversation
        system: str | None = now.system
        shared = 0
        if call.main:
            if self._last:
                before = self._last.conversation
                pairs = zip(before.messages, now.messages, strict=False)
                shared = sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))
                system = None if before.system == now.system else system
            self._last = call
        exchange = Exchange(
            self._route.url, self._route.model, call.api.name, now.model, call.main, now.stream, now.tools,
            system, now.messages[shared:], status, content_type, reply.decode(errors="replace"), shared,
            self._route.key.name if self._route.key else None,
        )  # fmt: skip
        # Unescaped, so that the monitor can find any secret in it.
        data = json.dumps(to_data(exchange), ensure_ascii=False, indent=1).encode(errors="backslashreplace")
        self._monitor.save(f"{_FOLDER}/{call.caller}-{next(_numbers):08}.json", data)


def has_exchanges(folder: Path) -> bool:
    """Whether an attempt's folder holds any recorded call."""
    return any((folder / _FOLDER).glob("*.json"))


def read_exchanges(folder: Path, caller: str) -> list[Exchange]:
    """The calls of `agent` or `judge` in an attempt's folder, whole and in order. Raises `InfraError`."""
    exchanges = []
    last: Exchange | None = None
    for file in sorted((folder / _FOLDER).glob(f"{caller}-*.json")):
        try:
            exchange = from_data(json.loads(decode_text(file.read_bytes(), file)), Exchange)
            if exchange.format != _FORMAT:
                raise ValueError(f"it has format {exchange.format}, and this reeval reads format {_FORMAT}")
            if exchange.shared > len(last.messages if last else ()):
                raise ValueError("the call before it is missing")
        except (OSError, ValueError, RecursionError, UsageError) as error:
            raise InfraError(f"the recorded call {file} can't be read: {error}. Restore it, or record again.") from None
        if exchange.main:
            if last:
                system = last.system if exchange.system is None else exchange.system
                exchange = evolve(
                    exchange, system=system, messages=last.messages[: exchange.shared] + exchange.messages
                )
            last = exchange
        exchanges.append(exchange)
    return exchanges
