"""Every run loads this module, so the work is imported only when it is asked for."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from reeval_core.hooks import Finding, hookimpl
from reeval_core.protocols import Prebuilt, Sandbox


@hookimpl
def reeval_doctor(sandboxes: Sequence[Sandbox]) -> Iterator[Finding]:
    from reeval_sandbox_docker._upkeep import examine

    return examine(sandboxes)


@hookimpl
def reeval_clean(project: Path) -> Iterator[str]:
    from reeval_sandbox_docker._upkeep import clean

    return clean(project)


@hookimpl
def reeval_free_prebuilt(prebuilt: Prebuilt) -> Iterator[str]:
    from reeval_sandbox_docker._upkeep import free_prebuilt

    return free_prebuilt(prebuilt)
