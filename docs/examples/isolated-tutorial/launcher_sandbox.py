# docs/examples/isolated-tutorial/launcher_sandbox.py
import shlex
import shutil
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager

from attrs import frozen

from reeval_core.protocols import Layout, Sandbox, SandboxContext, StartedSandbox, UsageError
from reeval_core.toolkit import checked, host_variables
from reeval_kit_isolation import CAPABILITIES, isolated


@checked
def launcher_sandbox(command: str, *, id: str = "launcher", home: str = "/home/agent") -> Sandbox:
    """Run each attempt wherever `command` starts a program: a fresh machine with no network."""
    try:
        argv = shlex.split(command)
    except ValueError as error:
        raise UsageError(f"launcher_sandbox(command=...) can't be split into words: {error}") from None
    if not argv:
        raise UsageError("launcher_sandbox(command=...) is empty. Give the command that starts a program.")
    return LauncherSandbox(id, tuple(argv), home)


@frozen
class LauncherSandbox(Sandbox):
    id: str
    argv: tuple[str, ...]
    home: str

    kind = "launcher"
    capabilities = CAPABILITIES

    def review(self, layout: Layout, *, needs_agent: bool) -> Sequence[str]:
        if not shutil.which(self.argv[0]):
            raise UsageError(f"launcher_sandbox runs {self.argv[0]}, which is not on PATH. Install it.")
        return [f"launcher_sandbox expects {layout.name} to be installed there."] if needs_agent else []

    def start(self, context: SandboxContext) -> AbstractAsyncContextManager[StartedSandbox]:
        return isolated(
            context,
            self.argv,
            home=self.home,
            workspace=f"{self.home}/work",
            name="the launcher sandbox",
            host_env=host_variables(),  # Commands may inherit these, so leave the host's keys out.
        )
