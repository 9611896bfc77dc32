"""A client for a cluster that exists, or for one that is started here."""

import asyncio
import contextlib
import logging
import re
import warnings
from collections.abc import AsyncIterator, Iterator
from typing import Any

import dask.config
import distributed

from reeval_core.protocols import UsageError
from reeval_core.toolkit import format_duration, owned_folder, remove_tree
from reeval_executor_dask._leftovers import PREFIX

_LOOPBACK = "127.0.0.1"
_CLOSE_PATIENCE = 0.25
_MOST_CONNECTIONS = 2048
_LOCAL_SETTINGS = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
}


@contextlib.asynccontextmanager
async def existing(address: str, wait: float, security: Any = None) -> AsyncIterator[Any]:
    """Without `security`, Dask's own configuration says whether and how to use TLS."""
    async with contextlib.AsyncExitStack() as stack:
        stack.enter_context(_quiet())
        try:
            client = distributed.Client(  # type: ignore[no-untyped-call]
                address,
                asynchronous=True,
                set_as_default=False,
                name="reeval",
                security=security,
                timeout=wait,
                connection_limit=_MOST_CONNECTIONS,
            )
            stack.push_async_callback(_close, [client])
            await client
        except (OSError, RuntimeError, TypeError, ValueError) as error:
            cause = re.sub(r"^in <[^<>]*>: ", "", str(error.__cause__ or error))  # Dask names its own connector first.
            raise UsageError(
                f"could not connect to a Dask scheduler at {address} within {format_duration(wait)}: "
                f"{cause.rstrip('.')}. Check the address, that `dask scheduler` runs there, "
                "and Dask's TLS settings (distributed.comm.tls)."
            ) from None
        yield client


@contextlib.asynccontextmanager
async def local(workers: int, wait: float) -> AsyncIterator[Any]:
    """A scheduler and workers on this event loop. They only pass bytes: the runners are the processes."""
    # Whoever can connect to a Dask cluster can run code on it, and other users can reach loopback too.
    security = distributed.Security.temporary()  # type: ignore[no-untyped-call]
    common = {"host": _LOOPBACK, "protocol": "tls", "security": security, "dashboard_address": f"{_LOOPBACK}:0"}
    nodes: list[Any] = []

    async def start(node: Any) -> Any:
        nodes.append(node)
        await node
        node.http_server.stop()  # Dask opens this port even without a dashboard.
        return node

    async with contextlib.AsyncExitStack() as stack:
        stack.enter_context(_quiet())
        stack.enter_context(dask.config.set(_LOCAL_SETTINGS))
        folder = str(owned_folder(PREFIX))
        stack.callback(remove_tree, folder)
        stack.enter_context(dask.config.set({"temporary-directory": folder}))
        stack.push_async_callback(_close, nodes)
        scheduler = await start(distributed.Scheduler(port=0, dashboard=False, **common))
        for number in range(1, workers + 1):
            await start(
                distributed.Worker(scheduler.address, name=f"local-{number}", nthreads=1, memory_limit=0, **common)
            )
        yield await stack.enter_async_context(existing(scheduler.address, wait, security))


async def _close(nodes: list[Any]) -> None:
    """Newest first, and without keeping the run waiting."""

    async def close() -> None:
        for node in reversed(nodes):
            await node.close()

    closing = asyncio.ensure_future(close())
    closing.add_done_callback(lambda _: closing.cancelled() or closing.exception())
    await asyncio.wait([closing], timeout=_CLOSE_PATIENCE)


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """What goes wrong is reported once, in our words, and not as Dask's tracebacks too."""
    for name in ("distributed", "tornado"):  # For good, as Dask also logs while the interpreter exits.
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=distributed.versions.VersionMismatchWarning)
        yield
