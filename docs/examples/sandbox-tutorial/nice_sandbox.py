# docs/examples/sandbox-tutorial/nice_sandbox.py
"""A sandbox in a temporary folder, whose commands run at a low priority."""

import contextlib
import os
from collections.abc import AsyncIterator, Mapping

from attrs import define, frozen

from reeval_core.protocols import Command, InfraError, Process, Sandbox, SandboxContext, StartedSandbox
from reeval_core.toolkit import (
    HostProcesses,
    check_range,
    checked,
    host_variables,
    owned_folder,
    read_regular,
    remove_tree,
    write_entry,
)


@checked
def nice_sandbox(*, niceness: int = 10, id: str = "nice") -> Sandbox:
    check_range("nice_sandbox(niceness=...)", niceness, 0, 19)
    return NiceSandbox(id, niceness)


@frozen
class NiceSandbox(Sandbox):
    id: str
    niceness: int
    kind = "nice"

    @contextlib.asynccontextmanager
    async def start(self, context: SandboxContext) -> AsyncIterator[StartedSandbox]:
        home = str(owned_folder("nice-sandbox").resolve())
        variables = {**host_variables(), "HOME": home, **context.env}
        try:
            async with HostProcesses() as processes:
                yield Started(home, f"{home}/work", self.niceness, variables, processes)
        finally:
            remove_tree(home)


@define
class Started(StartedSandbox):
    home: str
    workspace: str
    niceness: int
    variables: Mapping[str, str]
    processes: HostProcesses

    async def spawn(self, command: Command) -> Process:
        self._put("work", b"", "folder")  # The agent may have removed it.
        argv = ["sh", "-c", command.run] if isinstance(command.run, str) else command.run
        return self.processes.spawn(
            ["nice", "-n", str(self.niceness), *argv],
            cwd=self.resolve(command.cwd),
            env={**self.variables, **command.env},
        )

    async def read_file(self, path: str, limit: int | None = None) -> bytes | None:
        return read_regular(self.resolve(path), limit)

    async def write_file(self, path: str, data: bytes, *, executable: bool = False) -> None:
        self._put(os.path.relpath(self.resolve(path), self.home), data, "executable" if executable else "file")

    def _put(self, below_home: str, data: bytes, kind: str) -> None:
        if not os.path.isdir(self.home):
            raise InfraError("the sandbox's folder is gone")
        try:
            write_entry(self.home, below_home, data, kind)
        except OSError as error:
            raise InfraError(f"could not write ~/{below_home}: {error}") from None
