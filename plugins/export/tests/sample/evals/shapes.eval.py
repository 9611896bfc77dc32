"""An attempt of each shape that a trajectory must hold."""

import asyncio
import contextlib

from attrs import frozen

from reeval_core import Environment, evaluate
from reeval_core.protocols import (
    ErrorEvent,
    FileEditEvent,
    Harness,
    Image,
    Layout,
    ReasoningEvent,
    TextEvent,
    ToolEvent,
    TurnResult,
    Usage,
)
from reeval_harness_fake import fake_harness


@frozen
class Canned(Harness):
    events: tuple = ()
    result: TurnResult | None = None
    id: str = "canned"
    kind: str = "canned"
    version: str = "1.2.3"
    layout: Layout = Layout("canned", Image("none"))  # noqa: RUF009

    @contextlib.asynccontextmanager
    async def start(self, context):
        yield self

    async def send(self, prompt, emit):
        for event in self.events:
            emit(event)
        return self.result or await asyncio.Future()


script = [[{"exec": "echo one"}, {"write": {"a.txt": "a\n"}}, {"reply": "First."}], [{"exec": "false"}]]


@evaluate("two turns", harness=fake_harness(script=script))
def _(c):
    c.send("Begin.")
    c.send("Go on.")
    c.note("reward", 0.5)
    c.check("wrote", c.read_file("a.txt"))


work = (
    ReasoningEvent("Look first."),
    TextEvent("Looking."),
    ToolEvent("a", "search", {"for": "x"}, {"hits": 2}),
    FileEditEvent("b", "one.py", "create", 3),
    FileEditEvent("b", "two.py", "modify", 1, 1),
    TextEvent("Done."),
)
spent = Usage(input_tokens=100, output_tokens=20, cache_read_tokens=1000, cache_write_tokens=5, cost_usd=0.25)


@evaluate("usage", harness=Canned(work, TurnResult("Done.", model="model-1", usage=spent)))
def _(c):
    c.send("One.")
    c.send("Two.")


nested = []
for _ in range(200):
    nested = [nested]
odd = (
    ToolEvent("same", "raw", "just text", None),
    ToolEvent("same", "numbers", {"n": float("nan"), "deep": nested}, [{"type": "image"}]),
    TextEvent("half a pair: \ud83d, a NUL: \0, and 日本語"),
)
evaluate("odd data", harness=Canned(odd, TurnResult()))(lambda c: c.send(""))
evaluate("only a result", harness=Canned((), TurnResult("Silent.", usage=spent)))(lambda c: c.send("Go."))

failure = TurnResult(status="error", error="overloaded")
evaluate("error", harness=Canned((ErrorEvent("overloaded"),), failure))(lambda c: c.send("Go."))

stuck = Canned((ToolEvent("a", "shell", {"command": "sleep 9"}, None, ok=False),))
evaluate("aborted", harness=stuck)(lambda c: c.send("Go.", timeout="200ms"))

evaluate("never began", harness=Canned(), environment=Environment("broken", setup="false"))(lambda c: c.send("Go."))
