"""Every run loads this module, so the work is imported only when it is asked for."""

from collections.abc import Iterator, Sequence

from reeval_core.hooks import Finding, hookimpl
from reeval_core.protocols import Sandbox


@hookimpl
def reeval_doctor(sandboxes: Sequence[Sandbox]) -> Iterator[Finding]:
    from reeval_sandbox_bubblewrap._upkeep import examine

    return examine(sandboxes)


@hookimpl
def reeval_clean() -> Iterator[str]:
    from reeval_sandbox_bubblewrap._upkeep import clean

    return clean()
