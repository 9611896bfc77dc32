"""A throwaway project, and the `reeval` command run on it in a process of its own."""

import json
import os
import subprocess
import sys
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pytest
from attrs import frozen

from reeval_core.toolkit import host_variables


@frozen
class Completed:
    """How a `reeval` command ended."""

    exit_code: int
    stdout: str
    stderr: str

    @property
    def json(self) -> Any:
        """Its standard output, parsed."""
        try:
            return json.loads(self.stdout)
        except ValueError:
            raise AssertionError(f"reeval exited {self.exit_code}:\n{self.stdout}\n{self.stderr}") from None


@frozen
class Project:
    """A folder to run `reeval` in. Commands get `env`: none of the host's keys, and their own TMPDIR."""

    root: Path
    env: dict[str, str]

    def write(self, files: Mapping[str, str | bytes]) -> None:
        """Write files by relative path. Text is dedented."""
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())

    def start(self, *args: str, env: Mapping[str, str] | None = None, cwd: str = ".") -> subprocess.Popen[str]:
        """Start `reeval` with these arguments."""
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "reeval_core", *args],
            cwd=self.root / cwd,
            env={**self.env, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )

    def reeval(
        self, *args: str, env: Mapping[str, str] | None = None, cwd: str = ".", timeout: float = 240
    ) -> Completed:
        """Run `reeval` with these arguments to its end."""
        with self.start(*args, env=env, cwd=cwd) as process:
            try:
                stdout, stderr = process.communicate(timeout=timeout)
            finally:
                process.kill()
        return Completed(process.returncode, stdout, stderr)


@pytest.fixture
def project(tmp_path: Path) -> Project:
    """An empty project."""
    root, temporary = tmp_path / "project", tmp_path / "tmp"
    root.mkdir()
    temporary.mkdir()
    passed_on = {name: os.environ[name] for name in ("REEVAL_CACHE", "DOCKER_HOST") if name in os.environ}
    own = {"HOME": str(tmp_path), "TMPDIR": str(temporary), "PYTHONUTF8": "1"}
    return Project(root, {**host_variables(), **passed_on, **own})
