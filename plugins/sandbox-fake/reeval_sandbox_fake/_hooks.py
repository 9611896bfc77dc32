"""The fake sandbox's part in `reeval doctor` and `reeval clean`."""

import os
import sys
from collections.abc import Iterator, Sequence

from reeval_core.hooks import Finding, hookimpl
from reeval_core.protocols import Sandbox
from reeval_core.toolkit import abandoned_folders, end_leftovers, plural, remove_tree
from reeval_sandbox_fake._sandbox import PREFIX, FakeSandbox
from reeval_sandbox_fake._shell import NO_SHELL, find_shell


@hookimpl
def reeval_doctor(sandboxes: Sequence[Sandbox]) -> Iterator[Finding]:
    if shell := find_shell(os.environ, windows=sys.platform == "win32"):
        yield Finding("fake sandbox", "ok", f"commands run with {shell}")
    else:
        used = any(isinstance(sandbox, FakeSandbox) for sandbox in sandboxes)
        yield Finding("fake sandbox", "problem" if used else "warning", NO_SHELL, "Install Git for Windows.")


@hookimpl
def reeval_clean(sandboxes: Sequence[Sandbox]) -> Iterator[str]:
    for parent in {None, *(sandbox.dir for sandbox in sandboxes if isinstance(sandbox, FakeSandbox))}:
        left = dict(abandoned_folders(PREFIX, parent))
        for owner in set(left.values()):
            if ended := end_leftovers(owner):
                yield plural(ended, "leftover command")
        for folder in left:
            remove_tree(str(folder))
            yield str(folder)
