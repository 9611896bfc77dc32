"""The Executor protocol: where attempts run, when that isn't this process."""

from abc import abstractmethod
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any, Protocol

from attrs import frozen

from reeval_core.protocols.context import RunContext
from reeval_core.protocols.results import AttemptResult


@frozen
class Finished:
    """An attempt's result, and what it means for the harness's other attempts.

    `halt` is why they would all end as infra errors too.
    """

    result: AttemptResult
    halt: str | None = None
    rate_limited: bool = False


@frozen
class ExecutorContext:
    """`job` is JSON data with no secret in it.

    With a copy of the project's folder, `run.root`, it is all that `workflows.open_worker` needs.
    """

    run: RunContext
    job: Mapping[str, Any]


class Workers(Protocol):
    """Somewhere to run attempts. The core decides which start, and when; `slots` is how many fit at once."""

    @property
    def slots(self) -> int: ...

    @abstractmethod
    async def run(self, attempt_id: str, folder: Path) -> Finished:
        """Run one attempt, and leave its files in this empty folder.

        Raise `InfraError` if no worker can run it. Cancelling the call stops the attempt.
        """


class Executor(Protocol):
    """A frozen value that finds workers for a run. `kind` is its entry point's name."""

    kind: str

    @abstractmethod
    def start(self, context: ExecutorContext) -> AbstractAsyncContextManager[Workers]:
        """Give workers that are ready, or raise `UsageError` with what one of them lacks."""
