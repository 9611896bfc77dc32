"""The fake sandbox: each attempt's folder, and the commands and files in it."""

import contextlib
import functools
import os
import shlex
import sys
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import TypeVar

from attrs import define, evolve, frozen

from reeval_core.protocols import (
    UNTRACKED,
    Capability,
    Command,
    File,
    InfraError,
    Layout,
    Prebuilds,
    Process,
    Sandbox,
    SandboxContext,
    Stamp,
    StartedSandbox,
    UsageError,
)
from reeval_core.toolkit import (
    HostPath,
    HostProcesses,
    check_range,
    checked,
    host_path,
    host_variables,
    in_thread,
    keep_for,
    offload,
    owned_folder,
    read_entry,
    read_regular,
    remove_tree,
    scan_folders,
    scan_tree,
    write_entry,
)
from reeval_sandbox_fake._prebuilds import FolderPrebuilds, restore
from reeval_sandbox_fake._shell import NO_SHELL, find_shell

T = TypeVar("T")

PREFIX = "reeval-sandbox"

_FEW_FILES = 100


@checked
def fake_sandbox(*, id: str = "fake", dir: HostPath | None = None, max_concurrent: int | None = None) -> Sandbox:
    """Give each attempt a temporary directory under `dir`, and run its commands on the host."""
    check_range("fake_sandbox(max_concurrent=...)", max_concurrent, 1)
    return FakeSandbox(id, None if dir is None else host_path(dir), max_concurrent)


@frozen
class FakeSandbox(Sandbox):
    id: str
    dir: Path | None
    max_concurrent: int | None

    kind = "fake"
    lacks = MappingProxyType[Capability, str](
        {
            "egress": "the fake sandbox enforces no egress policy (its commands run on the host). "
            'Run it in docker(), or set egress="allow-all".'
        }
    )

    @property
    def prebuilds(self) -> Prebuilds:
        return FolderPrebuilds(lambda folder: evolve(self, dir=folder))

    def review(self, layout: Layout, *, needs_agent: bool) -> Sequence[str]:
        if self.dir and not next(path for path in (self.dir, *self.dir.parents) if path.exists()).is_dir():
            raise UsageError(f"fake_sandbox(dir=...) names {self.dir}, where a file is in the way. Name a folder.")
        return ()

    @contextlib.asynccontextmanager
    async def start(self, context: SandboxContext) -> AsyncIterator[StartedSandbox]:
        host = await context.attempt.run.once(_look_at_host, _look_at_host)
        with _as_infra_error("make its folder"):
            if self.dir:
                self.dir.mkdir(parents=True, exist_ok=True)
            home = owned_folder(PREFIX, self.dir.resolve() if self.dir else host.temporary).as_posix()
        state = f"{home}.state"
        variables = {**host.variables, "HOME": home, **context.env}
        if context.prebuilt:
            variables["PATH"] = os.pathsep.join([variables.get("PATH", os.defpath), f"{home}/.local/bin"])
        started = _Started(
            home, f"{home}/work", Path(state), host.shell, variables, HostProcesses(), project=context.attempt.run.root
        )
        try:
            with _as_infra_error("make its folder"):
                os.mkdir(started.workspace)
                os.mkdir(state, 0o700)
            async with started.processes:
                if context.prebuilt:
                    await restore(context.prebuilt, started)
                yield started
        finally:
            started.ended = True
            for folder in [state] if started.kept else [state, home]:
                with _as_infra_error("remove its folder"):
                    await _small_or_threaded(functools.partial(remove_tree, folder))


@frozen
class _Host:
    shell: str
    variables: Mapping[str, str]
    temporary: Path


async def _look_at_host() -> _Host:
    shell = find_shell(os.environ, windows=sys.platform == "win32")
    if shell is None:
        raise InfraError(NO_SHELL)
    return _Host(shell, host_variables(), Path(tempfile.gettempdir()).resolve())


@define
class _Started(StartedSandbox):
    home: str
    workspace: str
    state_dir: Path | None
    shell: str
    variables: Mapping[str, str]
    processes: HostProcesses
    project: Path
    kept: bool = False
    ended: bool = False

    async def spawn(self, command: Command) -> Process:
        if not os.access(f"{self.workspace}/.", os.X_OK):  # The agent removed or locked it.
            await self.write_files([File(".", kind="folder")])
        argv = [self.shell, "-c", command.run] if isinstance(command.run, str) else command.run
        return self.processes.spawn(argv, cwd=self.resolve(command.cwd), env={**self.variables, **command.env})

    async def read_file(self, path: str, limit: int | None = None) -> bytes | None:
        try:
            size = os.path.getsize(self.resolve(path))
            target = os.path.realpath(self.resolve(path), strict=True)
        except OSError:
            return None
        if not Path(target).is_relative_to(self.home):
            return None
        return await offload(lambda: read_regular(target, limit), [size])

    async def write_file(self, path: str, data: bytes, *, executable: bool = False) -> None:
        await self.write_files([File(path, data, "executable" if executable else "file")])

    async def write_files(self, files: Sequence[File]) -> None:
        def write() -> None:
            for file in files:
                if self.ended:
                    raise InfraError("the sandbox has ended")
                below_home = file.path[2:] if file.path.startswith("~/") else f"work/{file.path}"
                write_entry(self.home, below_home, file.data, file.kind)

        with _as_infra_error("write a file"):
            await offload(write, (len(file.data) for file in files))

    async def scan(self) -> Mapping[str, Stamp]:
        return await _small_or_threaded(functools.partial(scan_tree, self.workspace, UNTRACKED))

    async def scan_folders(self, folders: Sequence[str]) -> Mapping[str, Stamp]:
        return await _small_or_threaded(functools.partial(scan_folders, self.workspace, folders))

    async def read_scanned(self, files: Mapping[str, Stamp], limit: int) -> Sequence[bytes | None]:
        return await offload(
            lambda: [read_entry(f"{self.workspace}/{path}", limit) for path in files],
            (stamp[1] for stamp in files.values()),
        )

    async def keep(self) -> str:
        with _as_infra_error("keep its folder"):
            keep_for(self.project, Path(self.home))
        self.kept = True
        return f"cd {shlex.quote(self.workspace)}"


async def _small_or_threaded(work: Callable[[int | None], T]) -> T:
    try:
        return work(_FEW_FILES)
    except OverflowError:
        return await in_thread(lambda: work(None))


@contextlib.contextmanager
def _as_infra_error(action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InfraError(f"The fake sandbox could not {action}: {error}") from None
