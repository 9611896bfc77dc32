"""The Dask executor's part in `reeval clean`."""

from reeval_core.hooks import hookimpl
from reeval_executor_dask._leftovers import sweep


@hookimpl
def reeval_clean() -> list[str]:
    return sweep(kept_too=True)
