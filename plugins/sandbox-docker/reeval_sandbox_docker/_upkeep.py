"""Docker's and Podman's part in `reeval doctor` and `reeval clean`."""

import asyncio
from collections.abc import Iterator, Sequence
from pathlib import Path

from reeval_core.hooks import Finding
from reeval_core.protocols import Prebuilt, Sandbox
from reeval_sandbox_docker._engine import ENGINES, Engine, last_lines
from reeval_sandbox_docker._leftovers import remove_kept_images, remove_leftovers
from reeval_sandbox_docker._prebuilds import free

_PATIENCE = 20.0


def examine(sandboxes: Sequence[Sandbox]) -> Iterator[Finding]:
    for engine in ENGINES.values():
        yield _examine(engine, used=any(sandbox.kind == engine.program for sandbox in sandboxes))


def _examine(engine: Engine, *, used: bool) -> Finding:
    if not engine.installed:
        trouble, fix = engine.missing, engine.how_to_install
    elif status := asyncio.run(engine.status(_PATIENCE)):
        return Finding(engine.program, "ok", f"{engine.title} {status.stdout.strip()} answers")
    else:
        trouble, fix = f"{engine.title} is not answering: {last_lines(status.stderr, 1)}", engine.fix(status)
    return Finding(engine.program, "problem" if used else "warning", trouble, fix)


def clean(project: Path) -> Iterator[str]:
    for engine in ENGINES.values():
        if engine.installed and asyncio.run(engine.status(_PATIENCE)):
            for name in asyncio.run(remove_leftovers(engine, _PATIENCE)):
                yield f"{engine.title} container {name}"
            for tag in asyncio.run(remove_kept_images(engine, project, _PATIENCE)):
                yield f"{engine.title} image {tag}"


def free_prebuilt(prebuilt: Prebuilt) -> Iterator[str]:
    for engine in ENGINES.values():
        if engine.installed and (freed := asyncio.run(free(engine, prebuilt))):
            yield freed
