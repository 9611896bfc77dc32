"""Runs plugins' code so that none of it can hang an attempt."""

import asyncio
from collections.abc import Callable, Collection
from contextlib import AbstractAsyncContextManager
from typing import Any, Generic, TypeVar

T = TypeVar("T")

GRACE = 3.0
"""Seconds that an agent has to stop, once told to."""


async def wait_for_any(*futures: asyncio.Future[Any], timeout: float | None = None) -> None:
    """Like `asyncio.wait`, at a third of the cost, which shows in a run of fakes."""
    for future in futures:
        if future.done():
            return
    loop = futures[0].get_loop()
    waiter = loop.create_future()

    def wake(_: object = None) -> None:
        if not waiter.done():
            waiter.set_result(None)

    timer = None if timeout is None else loop.call_later(timeout, wake)
    for future in futures:
        future.add_done_callback(wake)
    try:
        await waiter
    finally:
        if timer:
            timer.cancel()
        for future in futures:
            future.remove_done_callback(wake)


async def stop(tasks: Collection[asyncio.Future[Any]], patience: float) -> None:
    """Cancel tasks and wait for them, but not for longer than `patience`."""
    running = [task for task in tasks if task.cancel()]
    for task in tasks:
        task.add_done_callback(_ignore_result)
    if running and patience:
        await asyncio.wait(running, timeout=patience)


def _ignore_result(task: asyncio.Future[Any]) -> None:
    if not task.cancelled():
        task.exception()


class OpenContext(Generic[T]):
    """A context manager that is entered and left in a task of its own, which can be abandoned."""

    def __init__(self, start: Callable[[], AbstractAsyncContextManager[T]]):
        loop = asyncio.get_running_loop()
        self.entered: asyncio.Future[T] = loop.create_future()
        self._release = asyncio.Event()
        self.task = loop.create_task(self._hold(start))
        self.task.add_done_callback(_ignore_result)

    async def _hold(self, start: Callable[[], AbstractAsyncContextManager[T]]) -> None:
        async with start() as value:
            self.entered.set_result(value)
            await self._release.wait()

    @property
    def released(self) -> bool:
        return self._release.is_set()

    async def release(self, patience: float) -> BaseException | None:
        """Leave the context, or give up entering it. Returns what went wrong in leaving."""
        self._release.set()
        if not self.entered.done():
            await stop([self.task], patience)
            return None
        await wait_for_any(self.task, timeout=patience)
        if self.task.cancel():
            return TimeoutError(f"it was still closing after {patience:g}s")
        return None if self.task.cancelled() else self.task.exception()
