"""A started container whose own user is root, as the task's agent sees it."""

import functools
import json
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import Any, Self

from attrs import evolve, frozen

from reeval_core import InfraError
from reeval_core.protocols import Command, File, StartedSandbox

PYTHON = "/opt/reeval/python"
"""Every image of the container sandboxes has this."""

_CHORE_PATIENCE = 300.0


class ChoreError(InfraError):
    """File work failed in a container that is still there. Once the agent has begun, it may be the cause."""


@frozen
class Account:
    uid: int
    gid: int
    home: str

    def running(self, command: Command) -> Command:
        """The command, as this user."""
        return evolve(command, user=f"{self.uid}:{self.gid}", env={"HOME": self.home, **command.env})


ROOT = Account(0, 0, "/root")


@functools.cache
def source_of(program: str) -> str:
    return resources.files("reeval_harbor._inside").joinpath(f"{program}.py").read_text(encoding="utf-8")


@frozen
class Container:
    """`accounts` are by the names in task.toml, and are looked up before the agent could change them."""

    inner: StartedSandbox
    accounts: Mapping[str | None, Account]
    entry_point: Sequence[str] = ()

    @classmethod
    async def open(cls, inner: StartedSandbox, users: Sequence[str | None]) -> Self:
        names = list(dict.fromkeys([None, *users]))
        image = await cls(inner, {}).chore("describe", names)
        accounts = {name: Account(**found) for name, found in zip(names, image["accounts"], strict=True)}
        return cls(inner, accounts, image["entry_point"] or ())

    async def chore(self, name: str, *arguments: object, user: Account = ROOT, data: bytes = b"") -> Any:
        """Call a function of `_inside/chores.py`."""
        command = Command([PYTHON, "-I", "-S", "-Xutf8", "-c", source_of("chores")], role="checks")
        request = json.dumps([name, *arguments]).encode() + b"\n" + data
        result = await self.inner.exec(user.running(command), stdin=request, timeout=_CHORE_PATIENCE)
        try:
            if result:
                return json.loads(result.stdout)
        except (ValueError, RecursionError):
            pass
        raise ChoreError(f"the task's container could not be prepared: {result.stderr.strip()[-500:] or 'no answer'}")

    async def write(self, top: str, files: Sequence[File], user: Account = ROOT) -> None:
        listed = [(file.path, file.kind, len(file.data)) for file in files]
        await self.chore("write", top, listed, user=user, data=b"".join(file.data for file in files))

    async def replace(self, folder: str, files: Sequence[File], owner: Account) -> None:
        """Leave only these files in a folder, which only its owner can change."""
        await self.chore("folders", [(folder, owner.uid, 0o755, True)])
        await self.write(folder, files, owner)
