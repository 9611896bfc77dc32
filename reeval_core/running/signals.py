"""Runs the event loop, and turns the first signal into a clean stop and the second into an exit."""

import asyncio
import contextlib
import os
import signal
import threading
from collections.abc import Awaitable, Callable, Iterator
from types import FrameType
from typing import TypeVar

from reeval_core.running import tasks
from reeval_core.toolkit import debug, end_leftovers, owner

T = TypeVar("T")

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


class Stop:
    """`signal` is the number of the first that came."""

    def __init__(self) -> None:
        self.signal: int | None = None
        self.asked = asyncio.Event()


def run_loop(main: Callable[[Stop], Awaitable[T]]) -> tuple[T, int | None]:
    """Like `asyncio.run`, but it doesn't wait for tasks that refuse to end. Also returns the signal."""
    loop, stop = asyncio.new_event_loop(), Stop()
    loop.set_exception_handler(lambda _, context: debug("event loop", **context))
    try:
        with _handling(loop, stop):
            try:
                result = loop.run_until_complete(main(stop))
            finally:
                loop.run_until_complete(tasks.stop(asyncio.all_tasks(loop), 0.05))
        return result, stop.signal
    finally:
        loop.close()


@contextlib.contextmanager
def _handling(loop: asyncio.AbstractEventLoop, stop: Stop) -> Iterator[None]:
    def handle(number: int, _: FrameType | None) -> None:
        if stop.signal is None:
            stop.signal = number
            loop.call_soon_threadsafe(stop.asked.set)
        else:
            end_leftovers(owner())
            os._exit(128 + number)

    with contextlib.ExitStack() as restore:
        for number in _SIGNALS if threading.current_thread() is threading.main_thread() else ():
            before = signal.getsignal(number)
            if before == signal.SIG_IGN and number not in (signal.SIGINT, signal.SIGTERM):
                continue  # Under nohup.
            restore.callback(signal.signal, number, before)
            with contextlib.suppress(NotImplementedError):  # This wakes the loop, whichever thread is hit.
                loop.add_signal_handler(number, lambda: None)
                restore.callback(loop.remove_signal_handler, number)
            signal.signal(number, handle)
        yield
