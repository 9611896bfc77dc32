"""Finds task folders under `evals/`. Every run offers this module every path, so it only looks at names."""

import itertools
import os
from pathlib import Path

from reeval_core.errors import UsageError
from reeval_core.hooks import hookimpl

OWN_EVAL_FILE = "harbor.eval.py"
"""A folder with this file declares its tasks itself, with options."""

_PARTS = ("instruction.md", "steps", "tests", "environment")


def is_task(path: Path) -> bool:
    return os.path.isfile(f"{path}/task.toml") and any(os.path.exists(f"{path}/{part}") for part in _PARTS)


def declares_itself(folder: Path) -> bool:
    return os.path.isfile(f"{folder}/{OWN_EVAL_FILE}")


@hookimpl
def reeval_collect(path: Path) -> bool | None:
    if is_task(path.parent) and path.parent.name != "evals":
        return True  # The task was entered for its eval file, and the rest of it holds no evals.
    if not is_task(path) and all(os.path.isfile(f"{path}/{name}") for name in ("instruction.md", "tests/test.sh")):
        raise UsageError("this looks like a Harbor task, but has no task.toml. Add one; it may be empty.", file=path)
    if not is_task(path) or declares_itself(path):
        return None
    between = list(itertools.takewhile(lambda folder: folder.name != "evals", path.parents))
    top = path.parents[min(len(between), len(path.parents) - 1)]
    if not any(map(declares_itself, (*between, top))):
        from reeval_harbor._declare import declare

        declare(path, path.relative_to(top).as_posix())
    return True
