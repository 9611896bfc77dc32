"""A stand-in model that makes a real agent perform a script."""

import json
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any, Literal

from attrs import evolve, field, frozen

from reeval_core.errors import InfraError, UsageError
from reeval_core.protocols import (
    ErrorStep,
    Gateway,
    HttpResponse,
    ModelNeed,
    Offer,
    ReplyStep,
    Route,
    RouteContext,
    Script,
    Usage,
)
from reeval_core.toolkit import Duration, check_range, checked, seconds, to_data
from reeval_gateways._offline import offline_offer, offline_route
from reeval_kit_models import (
    NO_TOOLS,
    Answer,
    Conversation,
    ModelCall,
    ProviderError,
    ToolCall,
    ToolShapes,
    respond_with_answer,
    respond_with_error,
)

_USAGE = Usage(input_tokens=100, output_tokens=20, cache_read_tokens=40, cache_write_tokens=10)
_LAST_WORDS = "Done."
_SIDE_REPLY = "Scripted session"
_FAULTS = {
    401: ProviderError(401, "the scripted model rejects this key"),
    429: ProviderError(429, "the scripted model is rate limited"),
    500: ProviderError(500, "the scripted model is down"),
}
# Agents know an overflow by their provider's wording.
_OVERFLOWS = {
    "messages": "prompt is too long: 300000 tokens > 200000 maximum",
    "gemini": "The input token count (3000000) exceeds the maximum number of tokens allowed (1048576).",
}
_OVERFLOW = "This model's maximum context length is 200000 tokens, and the input exceeds the context window."

_Move = tuple[str, ToolCall | None] | ProviderError


@frozen
class _Scripted(Gateway):
    id: str
    script: Script | Callable[[Conversation], object] = field(hash=False)
    model: str
    fail: int | str | None
    fail_times: int | None
    retry_after: float | None
    score: float | None

    def offer(self, need: ModelNeed) -> Offer | None:
        offer = offline_offer(need, self.model)
        turns = self.script.turns if isinstance(self.script, Script) else ()
        uses_tools = any(not isinstance(step, ReplyStep | ErrorStep) for turn in turns for step in turn)
        if offer and uses_tools and not isinstance(need.tools, ToolShapes):
            if need.tools != NO_TOOLS:
                raise UsageError(
                    "its script uses tools, and this harness doesn't describe its own. Use only reply steps"
                )
            if self.score is None:
                raise UsageError("its script is for an agent. To answer a judge as well, give it score=")
        return offer

    @asynccontextmanager
    async def open(self, context: RouteContext) -> AsyncIterator[Route]:
        yield offline_route(self.id, context, context.offer, _Model(self, context).answer)


class _Model:
    """Finds its place in the script from the conversation, so a repeated or a side request uses up nothing."""

    def __init__(self, gateway: _Scripted, context: RouteContext):
        self._gateway = gateway
        self._tools = context.need.tools
        self._monitor = context.attempt.monitor
        self._faults = 0
        self._answers = 0
        self._endings: set[str] = set()

    def answer(self, call: ModelCall) -> HttpResponse:
        gateway, judging = self._gateway, self._tools == NO_TOOLS
        main = call.main or judging
        if fault := self._fault(call, main):
            move: _Move = fault
        elif judging and gateway.score is not None:
            move = json.dumps({"reason": "The scripted model gives this score.", "score": gateway.score}), None
        else:
            move = self._next_move(call) if main else (_SIDE_REPLY, None)
        entry: dict[str, Any] = {"caller": "judge" if judging else "agent", "main": main, "model": gateway.model}
        if isinstance(move, ProviderError):
            self._log({**entry, "status": move.status})
            wait = gateway.retry_after if move.status == 429 else None
            return respond_with_error(call.api, move, (("retry-after", f"{wait:g}"),) if wait else ())
        self._answers += 1
        id, (text, tool) = f"scripted{self._answers:04}", move
        usage = evolve(_USAGE, cache_write_tokens=0) if call.api.name == "gemini" else _USAGE
        self._log({**entry, "status": 200, "usage": {k: n for k, n in to_data(usage).items() if n is not None}})
        return respond_with_answer(call, Answer(id, gateway.model, usage, text, tool and evolve(tool, id=id)))

    def _log(self, entry: dict[str, Any]) -> None:
        self._monitor.log("scripted.jsonl", json.dumps(entry) + "\n")

    def _fault(self, call: ModelCall, main: bool) -> ProviderError | None:
        fail, times = self._gateway.fail, self._gateway.fail_times
        if fail is None or (times is not None and (not main or self._faults >= times)):
            return None
        self._faults += 1
        if isinstance(fail, int):
            return _FAULTS[fail]
        return ProviderError(400, _OVERFLOWS.get(call.api.name, _OVERFLOW), "context_length_exceeded")

    def _next_move(self, call: ModelCall) -> _Move:
        turn = done = 0
        for message in call.conversation.messages:
            # Some agents open with words that they put in the model's mouth, and those end no turn.
            if message.ends_turn and message.text.strip() in self._endings:
                turn, done = turn + 1, 0
            done += len(message.calls)
        moves = self._moves(call, turn)
        move = moves[min(done, len(moves) - 1)]
        if isinstance(move, tuple) and move[1] is None:
            self._endings.add(move[0].strip())
        return move

    def _moves(self, call: ModelCall, turn: int) -> list[_Move]:
        """A turn's replies. Words go with the next tool call, as words alone would end the turn."""
        moves: list[_Move] = []
        words: list[str] = []
        for step in self._script(call.conversation).steps(turn):
            if isinstance(step, ErrorStep):
                return [*moves, ProviderError(400, step.message)]
            if isinstance(step, ReplyStep):
                words.append(step.text)
            elif not isinstance(self._tools, ToolShapes):
                raise InfraError("the script uses tools, and this caller describes none. Use only reply steps.")
            else:
                for tool in self._tools.calls(step, call.workspace, call.home):
                    moves.append(("\n\n".join(words), tool))
                    words = []
        return [*moves, ("\n\n".join(words) if "".join(words).strip() else _LAST_WORDS, None)]

    def _script(self, conversation: Conversation) -> Script:
        if isinstance(script := self._gateway.script, Script):
            return script
        try:
            return Script.parse(script(conversation), "scripted")
        except Exception as error:
            raise InfraError(f"the function given to scripted() failed: {type(error).__name__}: {error}") from error


@checked
def scripted(
    script: Sequence[Any] | Callable[[Conversation], object] = (),
    *,
    model: str = "scripted-model",
    fail: Literal[401, 429, 500, "context"] | None = None,
    fail_times: int | None = None,
    retry_after: Duration | None = None,
    score: float | None = None,
    id: str = "scripted",
) -> Gateway:
    """A model that needs no key and no network, and has the agent perform one list of steps in each turn.

    `script` may be a function that is given what the model is shown, and returns the lists. `model` is the
    name that replies carry. `fail` makes every call fail, or the first `fail_times` main calls of each
    attempt; a 429 asks for a wait of `retry_after`. `score` is what it answers a judge.
    """
    check_range("scripted(score=...)", score, 0, 1)
    check_range("scripted(fail_times=...)", fail_times, 0)
    if fail is None and fail_times is not None:
        raise UsageError('scripted(fail_times=...) needs fail=, which is 401, 429, 500 or "context".')
    if fail != 429 and retry_after is not None:
        raise UsageError("scripted(retry_after=...) is the wait that a 429 asks for. Add fail=429.")
    wait = None if retry_after is None else seconds(retry_after, "scripted(retry_after=...)")
    steps = script if callable(script) else Script.parse(script, "scripted")
    return _Scripted(id, steps, model, fail, fail_times, wait, score)
