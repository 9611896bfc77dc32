"""Runs attempts on the workers of a Dask cluster.

    coordinator                scheduler    Dask worker    runner
    _pool → _link  ──── Client.run ───────→ _relay ──────→ _runner → attempts

Each Dask worker starts a process for the run, the runner, and only passes bytes to and from it. So no attempt
can hold up Dask's event loop, and whichever of the two outlives the other cleans up. Attempts are not Dask
tasks, because Dask runs a task again when it sees fit, and can't stop one that has begun.
"""

from reeval_executor_dask._executor import dask_executor

__all__ = ["dask_executor"]
