"""Runs an eval's function in a thread, and its calls on the event loop."""

import asyncio
import concurrent.futures
import contextlib
import ctypes
import threading
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from reeval_core.errors import SandboxLostError, UsageError
from reeval_core.protocols import ErrorKind, StartedSandbox
from reeval_core.running import tasks
from reeval_core.running.journal import Journal
from reeval_core.running.status import AttemptOver

T = TypeVar("T")

_UNWIND_PATIENCE = 0.5
_LAST_DIFF_PATIENCE = 10.0

_this_thread = threading.local()


def log_for_body(text: str) -> bool:
    """Add text to the log of the body that this thread runs. False if it runs none."""
    journal: Journal | None = getattr(_this_thread, "journal", None)
    if journal:
        journal.log("body.log", text)
    return journal is not None


class Bridge:
    def __init__(self, journal: Journal, sandbox: StartedSandbox):
        self._journal = journal
        self._sandbox = sandbox
        self._loop = asyncio.get_running_loop()
        self._loop_thread = threading.current_thread()
        self._calls: dict[asyncio.Task[None], tuple[concurrent.futures.Future[Any], bool]] = {}
        self._thread: threading.Thread | None = None
        self._returned: asyncio.Future[None] = self._loop.create_future()

    async def run(self, function: Callable[[], object]) -> BaseException | None:
        """Wait until the function returns or the attempt ends, and give what it raised."""
        self._returned = returned = self._loop.create_future()
        raised: list[BaseException] = []

        def in_thread() -> None:
            _this_thread.journal = self._journal
            with contextlib.suppress(AttemptOver, RuntimeError):  # Abandoned, maybe after the loop has closed.
                try:
                    function()
                except BaseException as error:
                    raised.append(error)
                self._loop.call_soon_threadsafe(returned.set_result, None)

        self._thread = threading.Thread(target=in_thread, daemon=True, name="reeval body")
        self._thread.start()
        await tasks.wait_for_any(returned, self._journal.status.over)
        # Its traceback leads back here, so to hold on to it would keep the whole attempt in memory.
        return raised.pop() if returned.done() and raised else None

    def raise_if_over(self) -> None:
        if self._journal.status.over.done():
            raise self._stopped()

    def _stopped(self) -> BaseException:
        ending = self._journal.status.ending
        return ending.exception() if ending else AttemptOver("this attempt has ended")

    def call(self, kind: ErrorKind, work: Callable[[], Awaitable[T]], *, stops_itself: bool = False) -> T:
        """From the body's thread: do `work` on the loop. `kind` says what broke if it fails."""
        self.raise_if_over()
        if threading.current_thread() is self._loop_thread:  # It would wait for itself, and hang the whole run.
            raise UsageError("`c` can't be used inside until= or with_sandbox(). Use it before or after.")
        answer: concurrent.futures.Future[T] = concurrent.futures.Future()

        def begin() -> None:
            task = self._loop.create_task(self._answer(kind, work, answer))
            self._calls[task] = answer, stops_itself
            task.add_done_callback(self._finished)

        self._loop.call_soon_threadsafe(begin)
        return answer.result()

    async def _answer(
        self, kind: ErrorKind, work: Callable[[], Awaitable[T]], answer: concurrent.futures.Future[T]
    ) -> None:
        journal = self._journal
        try:
            if not journal.status.over.done():
                value = await work()
                if not journal.status.over.done():
                    answer.set_result(value)
        except (UsageError, AssertionError) as mistake:
            if not journal.status.over.done():
                answer.set_exception(mistake)
        except Exception as error:
            in_sandbox = kind == "sandbox" or isinstance(error, SandboxLostError)
            if in_sandbox and journal.findings.turns and (exhausted := await self._sandbox.exhausted()):
                journal.status.end("fail", "agent", exhausted)
            journal.status.broke(kind, error)

    def _finished(self, task: asyncio.Task[None]) -> None:
        if (call := self._calls.pop(task, None)) and not call[0].done():
            call[0].set_exception(self._stopped())

    async def close(self) -> None:
        """End the calls in progress, and give the body a moment to unwind before it is abandoned."""
        if self._calls:
            turns = [task for task, (_, stops_itself) in self._calls.items() if stops_itself]
            await tasks.stop([task for task in self._calls if task not in turns], tasks.GRACE)
            if turns:
                await asyncio.wait(turns, timeout=tasks.GRACE + _LAST_DIFF_PATIENCE)
            for task in list(self._calls):
                task.cancel()
                self._finished(task)
        if self._thread and self._thread.ident:
            await tasks.wait_for_any(self._returned, timeout=_UNWIND_PATIENCE)
            if not self._returned.done():  # This stops a Python loop, though not a sleep.
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(self._thread.ident), ctypes.py_object(AttemptOver)
                )
