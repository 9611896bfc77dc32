"""What a body can do in a sandbox, be it the agent's or a grader."""

from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import TypeVar

from reeval_core.authoring.environment import Content
from reeval_core.errors import UsageError
from reeval_core.planning.host_files import copy_of, read_content
from reeval_core.protocols import ExecResult, StartedSandbox, sandbox_path
from reeval_core.running.actions import Actions, Spawned
from reeval_core.running.bridge import Bridge
from reeval_core.running.journal import Journal
from reeval_core.toolkit import Duration, checked, seconds
from reeval_core.toolkit.paths import here

T = TypeVar("T")


class Background:
    """A process that `c.spawn` started. It lives until `stop` or the attempt's end."""

    def __init__(self, spawned: Spawned, bridge: Bridge):
        self._spawned, self._bridge = spawned, bridge

    @property
    def log(self) -> str:
        """Its output so far."""
        return self._spawned.output.text()

    @property
    def running(self) -> bool:
        return not self._spawned.exit.done()

    def stop(self) -> None:
        """End it and all that it started."""
        self._bridge.call("sandbox", self._spawned.stop)


class SandboxCalls:
    _untraced = True

    def __init__(self, actions: Actions, bridge: Bridge, journal: Journal, root: Path):
        self._actions, self._bridge, self._journal, self._root = actions, bridge, journal, root

    @checked
    def exec(
        self,
        command: str,
        timeout: Duration | None = None,
        *,
        stdin: str | bytes = b"",
        env: Mapping[str, str] | None = None,
        user: str | None = None,
    ) -> ExecResult:
        """Run a shell command in the workspace. The result is true only if it succeeded."""
        self._begin()
        limit = None if timeout is None else seconds(timeout, "c.exec(timeout=...)")
        data = stdin.encode() if isinstance(stdin, str) else stdin
        planned = self._actions.command(command, env, user)
        return self._bridge.call("sandbox", lambda: self._actions.exec(planned, data, limit))

    @checked
    def spawn(self, command: str, ready: str | None = None, timeout: Duration = "30s") -> Background:
        """Start a command in the background, and wait until the `ready` command succeeds.

        If it fails first, or `timeout` passes, that is a failed assertion which shows its log.
        """
        self._begin()
        limit, actions = seconds(timeout, "c.spawn(timeout=...)"), self._actions
        planned, probe = actions.command(command), None if ready is None else actions.command(ready)
        return Background(self._bridge.call("sandbox", lambda: actions.spawn(planned, probe, limit)), self._bridge)

    def with_sandbox(self, work: Callable[[StartedSandbox], Awaitable[T]]) -> T:
        """Await `work(sandbox)` on the event loop, and give its result. If it raises, that is an infra error."""
        self._begin()
        return self._bridge.call("sandbox", lambda: work(self._actions.sandbox))

    def read_bytes(self, path: str) -> bytes | None:
        """A file's content, or `None` if there is no such file."""
        self._begin()
        target = sandbox_path(path)
        return self._bridge.call("sandbox", lambda: self._actions.read(target))

    def read_file(self, path: str) -> str | None:
        """A file's content as UTF-8 text, or `None` if there is no such file."""
        data = self.read_bytes(path)
        return None if data is None else data.decode(errors="replace")

    @checked
    def write_file(self, path: str, data: Content) -> None:
        """Put text, bytes, a host file (a `Path`) or a `directory(...)` in the sandbox."""
        self._begin()
        content = here(data) if isinstance(data, Path) else data
        files = read_content(sandbox_path(path), content, self._root, self._actions.private_paths)
        if not isinstance(content, str | bytes):
            self._journal.findings.copied[copy_of(content, self._root)] = None
        self._bridge.call("sandbox", lambda: self._actions.write(files))

    def keep(self, path: str) -> bool:
        """Copy a file or a folder into the attempt's `kept/`. False if there was nothing to copy."""
        self._begin()
        target = sandbox_path(path)
        return self._bridge.call("sandbox", lambda: self._actions.keep(target))

    def _begin(self) -> None:
        self._bridge.raise_if_over()


class Grader(SandboxCalls):
    """`g`: a fresh sandbox that holds the agent's changes to the workspace, and nothing else of the agent's."""

    _ended = False

    def _begin(self) -> None:
        super()._begin()
        if self._ended:
            raise UsageError("this grader has ended. Use it inside its `with c.grader() as g:` block.")
