# docs/examples/harness-tutorial/toy_harness.py
"""The driver of the toy agent."""

import contextlib
import inspect
import json
from collections.abc import AsyncIterator, Callable, Mapping, Sequence

import toy_agent
from attrs import define, frozen

from reeval_core.protocols import (
    SHELL_TOOL,
    Command,
    Event,
    Harness,
    Image,
    InfraError,
    Layout,
    Reader,
    Session,
    SessionContext,
    TextEvent,
    ToolEvent,
    TurnResult,
    finish,
)
from reeval_core.toolkit import checked

PROGRAM = "~/.toy/agent.py"  # In the home, so that it stays out of the diff.


@checked
def toy_harness(*, script: Sequence[Sequence[Mapping[str, str]]], id: str = "toy") -> Harness:
    return ToyHarness(id, json.dumps(script))


@frozen
class ToyHarness(Harness):
    id: str
    script: str
    kind = "toy"
    layout = Layout("toy", Image("python:3.12-slim"))

    @contextlib.asynccontextmanager
    async def start(self, context: SessionContext) -> AsyncIterator[Session]:
        await context.sandbox.write_file(PROGRAM, inspect.getsource(toy_agent).encode())
        yield ToySession(context, self.script)


@define
class ToySession(Session):
    context: SessionContext
    script: str
    turns: int = 0
    calls: int = 0

    async def send(self, prompt: str, emit: Callable[[Event], None]) -> TurnResult:
        sandbox, text = self.context.sandbox, ""
        process = await sandbox.spawn(Command(["python3", sandbox.resolve(PROGRAM), self.script, str(self.turns)]))
        self.turns += 1
        try:
            await process.write(prompt.encode())
            await process.close_stdin()
            async for line in lines(process.stdout):
                self.context.attempt.monitor.log("toy.jsonl", line + b"\n")
                event = self.translate(line)
                emit(event)
                text = event.text if isinstance(event, TextEvent) else text
            ended = await finish(process)
        except BaseException:  # Cancellation too: that is how a turn is aborted.
            await process.kill()
            raise
        if not ended:
            return TurnResult(text, "error", f"the toy agent exited {ended.exit_code}: {ended.stderr.strip()}")
        return TurnResult(text)

    def translate(self, line: bytes) -> Event:
        with contextlib.suppress(ValueError):
            match json.loads(line):
                case {"said": str(text)}:
                    return TextEvent(text)
                case {"ran": str(command), "printed": printed, "code": code}:
                    self.calls += 1
                    return ToolEvent(f"call_{self.calls}", SHELL_TOOL, {"command": command}, printed, ok=code == 0)
        raise InfraError(f"the toy agent printed a line that is not an event: {line[:200]!r}")


async def lines(reader: Reader) -> AsyncIterator[bytes]:
    rest = b""
    while chunk := await reader.read(65536):
        *whole, rest = (rest + chunk).split(b"\n")
        for line in whole:
            yield line
