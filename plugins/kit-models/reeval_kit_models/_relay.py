"""Carries model calls to the provider and back: retries them, reads the replies and counts them."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable

from attrs import evolve

from reeval_core.errors import InfraError
from reeval_core.protocols import AttemptContext, Forward, HttpResponse, Route, Usage
from reeval_core.toolkit import format_duration, printable
from reeval_kit_models._apis.base import read_error
from reeval_kit_models._conversation import ProviderError, Reply
from reeval_kit_models._failures import asked_wait, backoff, cause_of
from reeval_kit_models._holdup import Holdup
from reeval_kit_models._json import parse
from reeval_kit_models._options import MeterOptions
from reeval_kit_models._prices import PriceList
from reeval_kit_models._recording import Recorder
from reeval_kit_models._wire import ModelCall, ReplyReader, respond, respond_with_error

_LARGEST_REPLY = 256 * 2**20


class _Try:
    """One sending of a call. `seen` holds the bytes that have come."""

    def __init__(self, call: ModelCall, response: HttpResponse, silence: float):
        self._silence = silence
        self.response = response
        self.seen = bytearray()
        self.ended = False
        self._reader = ReplyReader(call.api)
        self.reply = self._reader.reply

    async def read(self) -> bytes:
        """The next piece. The reply's `error` also covers a bad status and a stream that broke off."""
        try:
            async with asyncio.timeout(self._silence):
                chunk = await anext(self.response.body, None)
        except InfraError:
            raise
        except Exception:  # Each transport has its own exceptions for a lost connection.
            chunk = None
        if chunk is None or len(self.seen) > _LARGEST_REPLY:
            self._end()
            return b""
        self.seen += chunk
        if self.response.status < 300:
            self._reader.feed(chunk)
        return chunk

    async def read_head(self) -> None:
        """Read until content begins. Up to there, the caller has seen nothing and the call can be repeated."""
        while not (self.ended or self.reply.started or self.reply.complete or self.reply.error):
            await self.read()

    async def close(self) -> None:
        if hasattr(self.response.body, "aclose"):
            await self.response.body.aclose()

    def _end(self) -> None:
        self.ended = True
        self._reader.close()
        if self.response.status >= 300:
            body = parse(bytes(self.seen)) or self.seen[:2000].decode(errors="replace")
            self.reply.error = read_error(body[0] if isinstance(body, list) else body, self.response.status)
        elif not self.reply.complete and not self.reply.error:
            words = "broke off" if self.reply.started else f"held no answer: {bytes(self.seen[:200])!r}"
            self.reply.error = ProviderError(502, f"the reply {words}")


class Relay:
    """One caller's traffic on one route.

    `count` hears of each reply that used tokens, with its cost filled in. `conclude` hears how each call
    ended: of its error, if any, and whether retrying has been given up.
    """

    def __init__(
        self,
        attempt: AttemptContext,
        route: Route,
        options: MeterOptions,
        count: Callable[[ModelCall, Reply], None],
        conclude: Callable[[ModelCall, ProviderError | None, bool], None],
    ):
        self._monitor = attempt.monitor
        self._route = route
        self._retries = options.retries
        self._prices = PriceList(route.url, options.prices)
        self._recorder = Recorder(attempt.monitor, route) if attempt.run.record_model else None
        self._count = count
        self._conclude = conclude
        self.holdup = Holdup()

    async def send(self, call: ModelCall, forward: Forward) -> HttpResponse:
        """The provider's response to the last try, which streams from where its content begins."""
        outages, limits, waited = 0, 0, 0.0
        while True:
            self.holdup.asked(call)
            sent = await self._try(call, forward)
            try:
                await sent.read_head()
                if sent.reply.usage or not sent.reply.error:
                    await self._prices.prepare(sent.reply.model or call.conversation.model)
            except BaseException:
                await sent.close()
                raise
            response, error = sent.response, sent.reply.error
            if error is None or sent.reply.started:
                return evolve(response, body=self._rest(call, sent))
            await sent.close()
            cause, wait = cause_of(error), asked_wait(response.headers, bytes(sent.seen))
            wait = max(wait, backoff(self._retries, limits if cause == "rate" else outages))
            if cause == "rate" and waited + wait <= self._retries.rate_limit_wait:
                limits, waited = limits + 1, waited + wait
            elif cause == "outage" and outages < self._retries.times and wait <= self._retries.rate_limit_wait:
                outages += 1
            else:
                self._settle(call, sent, lasting=cause in ("rate", "outage"))
                return respond(response.status, bytes(sent.seen), response.headers)
            self._account(call, sent.reply, f"; trying again in {format_duration(wait)}")
            self.holdup.heard(call, error if cause == "outage" else None, waiting=False)
            with self._monitor.rate_limited() if cause == "rate" else contextlib.nullcontext():
                await asyncio.sleep(wait)

    async def _try(self, call: ModelCall, forward: Forward) -> _Try:
        silence = self._retries.silence
        try:
            async with asyncio.timeout(silence):
                response = await forward(call)
        except TimeoutError:
            response = respond_with_error(call.api, ProviderError(504, f"no reply in {format_duration(silence)}"))
        return _Try(call, response, silence)

    async def _rest(self, call: ModelCall, sent: _Try) -> AsyncIterator[bytes]:
        reply, chunk, settled = sent.reply, bytes(sent.seen), False
        try:
            while True:
                if not settled:
                    self.holdup.heard(call)
                # An agent may exit on seeing the last event, so the call is counted before that goes out.
                if not settled and (sent.ended or reply.error or reply.closed):
                    settled = True
                    self._settle(call, sent)
                if chunk:
                    yield chunk
                if sent.ended:
                    return
                chunk = await sent.read()
        finally:
            if not settled and reply.complete:
                self._settle(call, sent)
            elif not settled:
                self._account(call, reply, "; the caller stopped reading")
            await sent.close()

    def _settle(self, call: ModelCall, sent: _Try, *, lasting: bool = False) -> None:
        self.holdup.heard(call, waiting=False)
        self._account(call, sent.reply)
        if self._recorder:
            content_type = dict(sent.response.headers).get("content-type", "application/json")
            self._recorder.keep(call, sent.response.status, content_type, bytes(sent.seen))
        self._conclude(call, sent.reply.error, lasting)

    def _account(self, call: ModelCall, reply: Reply, note: str = "") -> None:
        if reply.usage:
            reply.usage = evolve(reply.usage, cost_usd=self._prices.cost(reply, call.conversation.model))
        outcome = f"{reply.error.status} {reply.error.message[:500]!r}" if reply.error else _describe(reply.usage)
        kind = call.caller if call.main else f"{call.caller}, side call"
        line = f"[{kind}] {call.api.name} {reply.model or call.conversation.model}: {outcome}{note}"
        self._monitor.log("model.log", f"{printable(line)}\n")
        if reply.usage or reply.complete:
            self._count(call, reply)

    def explain(self, error: ProviderError) -> InfraError:
        """The infra error for a call that failed for good."""
        cause, key = cause_of(error), self._route.key
        name = key.name if key and key.hosts else None
        what, fix = {
            "key": (
                f"rejected {name or 'the key'}",
                f"Set {name} to a valid key." if name else "Give the gateway a valid key.",
            ),
            "credit": (f"has no credit left for {name or 'the key'}", "Add credit, or use another key."),
            "rate": (
                f"would limit the rate for over {format_duration(self._retries.rate_limit_wait)}",
                "Lower max_concurrent, or raise retries.rate_limit_wait.",
            ),
            "outage": ("failed", "Check that it is up, then use `reeval run --resume`."),
        }.get(cause, ("refused the call", "Check the model's name and options, and the account's limits."))
        said = printable(" ".join(error.message.split())[:500]).rstrip(".")
        return InfraError(
            f"the model provider (gateway {self._route.gateway}) {what}: HTTP {error.status}: {said}. {fix}",
            halt=cause in ("key", "credit"),
        )


def _describe(usage: Usage | None) -> str:
    if usage is None:
        return "no token counts"
    cost = "cost unknown" if usage.cost_usd is None else f"${usage.cost_usd:.6f}"
    cached = f"{usage.cache_read_tokens} read from cache, {usage.cache_write_tokens} written to it"
    return f"{usage.input_tokens} in, {usage.output_tokens} out, {cached}, {cost}"
