"""Runs an eval's own functions, the body and `prepare`, and says why one failed."""

import inspect
from collections.abc import Callable
from pathlib import Path

from reeval_core.authoring.evals import Eval
from reeval_core.errors import InfraError, UsageError
from reeval_core.protocols import AttemptError, ErrorKind, ExecResult, Judgement
from reeval_core.running import failures
from reeval_core.running.actions import Actions
from reeval_core.running.bridge import Bridge
from reeval_core.running.context import EvalContext
from reeval_core.running.journal import Journal
from reeval_core.running.status import AttemptOver


class EvalFunctions:
    """Those of one case. Each method raises `AttemptOver` if the attempt ends before the function does."""

    def __init__(self, eval: Eval, case: str | None, root: Path):
        self._eval, self._root = eval, root
        self._arguments = eval.arguments(case)

    async def prepare(self, actions: Actions, bridge: Bridge, journal: Journal) -> None:
        """It runs in the agent's sandbox, and again in each grader."""
        if prepare := self._eval.options.prepare:
            c = EvalContext(actions, bridge, journal, self._root, baseline=False)
            if error := await self._run(prepare, c, bridge, journal):
                raise InfraError(f"prepare failed: {error.message}")

    async def body(self, c: EvalContext, bridge: Bridge, journal: Journal) -> AttemptError | None:
        return await self._run(self._eval.body, c, bridge, journal)

    async def _run(
        self, function: Callable[..., object], c: EvalContext, bridge: Bridge, journal: Journal
    ) -> AttemptError | None:
        error = await bridge.run(lambda: self._call(function, c))
        if isinstance(error, InfraError):
            journal.status.broke("eval", error)
        if journal.status.over.done():
            raise AttemptOver
        if error:
            kind: ErrorKind = "assertion" if isinstance(error, AssertionError) else "exception"
            explanation = failures.raised(error, self._root, journal.redactor.text)
            return AttemptError(kind, journal.redactor.message(explanation))
        if failed := [check.label for check in journal.findings.checks if not check.passed]:
            return AttemptError("check", journal.redactor.message(f"failed: {', '.join(dict.fromkeys(failed))}"))
        return None

    def _call(self, function: Callable[..., object], c: EvalContext) -> None:
        returned = function(c, *self._arguments)
        if inspect.iscoroutine(returned) or inspect.isgenerator(returned):
            returned.close()
            raise UsageError("the function is async or a generator, so it never ran. Make it a plain one.")
        is_false = isinstance(returned, bool | ExecResult | Judgement) and not returned
        if is_false and function is self._eval.body:
            raise UsageError("the body returned a false value, which checks nothing. Use assert or c.check().")
