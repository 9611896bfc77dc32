"""What a container sandbox was asked for, once its options have been checked."""

from pathlib import Path

from attrs import frozen


@frozen
class Recipe:
    """All that decides an image's content, but for the layout. At most one of the first three is set.

    `dockerfile_digest` is here so that `--resume` notices an edit.
    """

    image: str | None
    base: str | None
    dockerfile: Path | None
    dockerfile_digest: str | None
    install: tuple[str, ...]
    variables: tuple[tuple[str, str], ...]
    user: str | None
    workdir: str | None


@frozen
class BuildOptions:
    """How a build reaches the network, and for how many seconds it may run. No tag depends on these."""

    network: str | None
    ca: Path | None
    timeout: float


@frozen
class Limits:
    """`memory` is in bytes. `capabilities` are Linux's, and `None` leaves the engine's own set."""

    memory: int | None
    cpus: float | None
    pids: int
    capabilities: tuple[str, ...] | None
