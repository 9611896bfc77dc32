"""The images that reeval has left in an engine."""

import json

from attrs import frozen

from reeval_core.protocols import InfraError
from reeval_sandbox_docker._engine import REPOSITORY, Engine, last_lines
from reeval_sandbox_docker._images import PROJECT_LABEL


@frozen
class StoredImage:
    """`name` is its tag, or its id if a rebuild took the tag. `project` is the folder of the one that built it.

    A `kept` image holds a failed attempt's files. `size` is in bytes, and counts layers that others share.
    """

    engine: str
    name: str
    size: int
    created: str
    project: str | None
    kept: bool


async def stored_images(engine: Engine) -> list[StoredImage]:
    """Newest first. A user's own image is never among them, even if it was built on one of ours."""
    listed = await engine.images(f"--filter=label={PROJECT_LABEL}", "--format={{.ID}} {{.Repository}}:{{.Tag}}")
    if not listed:
        raise InfraError(f"{engine.title} could not list its images: {last_lines(listed.stderr)}")
    rows = [line.split() for line in listed.stdout.splitlines()]
    ids = {
        id if tag == "<none>:<none>" else tag: id for id, tag in rows if tag.startswith((f"{REPOSITORY}:", "<none>:"))
    }
    if not ids:
        return []
    # It fails if another process has just removed one of them, but still describes the rest.
    wanted = "--format=[{{json .ID}}, {{.Size}}, {{json .Created}}, {{json .Config.Labels}}]"
    described = await engine.call("image", "inspect", wanted, *set(ids.values()))
    details = {row[0].removeprefix("sha256:")[:12]: row[1:] for row in map(json.loads, described.stdout.splitlines())}
    images = []
    for name, id in ids.items():
        if id in details:
            size, created, labels = details[id]
            kept = name.startswith(f"{REPOSITORY}:kept-")
            images.append(
                StoredImage(engine.program, name, size, created, None if kept else labels[PROJECT_LABEL], kept)
            )
    return images
