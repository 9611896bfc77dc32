"""File work that is kept off the event loop when there is much of it."""

import asyncio
from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")

# Handing work to a thread costs more than doing this much of it in place.
_FEW_BYTES = 64 * 1024
_BYTES_FOR_EACH_FILE = 1024


async def in_thread(work: Callable[[], T]) -> T:
    """Run `work` in a thread. If cancelled, wait for it first, so that it can't outlive what it works on."""
    running = asyncio.get_running_loop().run_in_executor(None, work)
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        await asyncio.gather(running, return_exceptions=True)
        raise


async def offload(work: Callable[[], T], sizes: Iterable[int]) -> T:
    """Do `work` on files of these sizes: in place if they are few and small, else in a thread."""
    small = sum(size + _BYTES_FOR_EACH_FILE for size in sizes) <= _FEW_BYTES
    return work() if small else await in_thread(work)
