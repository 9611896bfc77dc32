"""Copies the tests' logs and a task's artifacts into the attempt's `kept/` folder."""

import fnmatch
import posixpath
import re
from pathlib import PurePosixPath

from reeval_core.protocols import Monitor
from reeval_harbor._container import Container
from reeval_harbor._task import Step

MOST_FILES = 500
MOST_BYTES = 64 * 2**20

_ALWAYS = ({"source": "/logs/verifier"}, {"source": "/logs/artifacts"})
# The agent chooses these names, and one that the host's disk refuses would end the whole run.
_PORTABLE = re.compile(r"(?!.*(?:^|/)\.\.?(?:/|$))[\w .,+=@()\[\]/-]{1,200}", re.ASCII)


async def keep_artifacts(container: Container, step: Step, monitor: Monitor) -> None:
    artifacts = (*_ALWAYS, *step.artifacts)
    sources = [container.inner.resolve(artifact["source"]) for artifact in artifacts]
    listings = await container.chore("list_files", sources, MOST_FILES)
    kept: set[PurePosixPath] = set()
    taken: set[PurePosixPath] = set()
    room = MOST_BYTES
    for artifact, source, paths in zip(artifacts, sources, _as_listings(listings), strict=False):
        for path in paths:
            rest = path.removeprefix(source)
            if any(fnmatch.fnmatch(f"{rest}/", f"*/{pattern.strip('/')}/*") for pattern in artifact.get("exclude", ())):
                continue
            name = posixpath.normpath(f"./{step.name}/{artifact.get('destination') or source}{rest}")
            folded = PurePosixPath(name.casefold())
            clashes = folded in taken or not kept.isdisjoint(folded.parents)
            wanted = len(kept) < MOST_FILES and _PORTABLE.fullmatch(name) and not clashes
            data = await container.inner.read_file(path, room + 1) if wanted else None
            if data is None or len(data) > room:
                monitor.log("sandbox.log", f"Did not keep {path!a}: it has an unusual name, or is over the limits.\n")
                continue
            monitor.save(f"kept/{name}", data)
            kept.add(folded)
            taken.update([folded, *folded.parents])
            room -= len(data)


def _as_listings(answer: object) -> list[list[str]]:
    """An agent that is root can make the container answer anything."""
    lists = (paths if isinstance(paths, list) else [] for paths in (answer if isinstance(answer, list) else []))
    return [[path for path in paths[:MOST_FILES] if isinstance(path, str)] for paths in lists]
