"""Checks out git repositories on the host, once for each plan."""

import os
import shutil
import subprocess
from pathlib import Path

from reeval_core.authoring.sources import Git
from reeval_core.errors import UsageError
from reeval_core.toolkit import format_duration

_PATIENCE = 600.0
# With these set, as they are inside a git hook, git would act on the user's own repository.
_REDIRECTS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")


def check_out(source: Git, scratch: Path) -> tuple[Path, str]:
    """Give a work tree and its commit. It has one branch, no remote, and no commit after that one."""
    if not shutil.which("git"):
        raise UsageError("git() needs the git program, which is not on PATH. Install git.")
    mirror, tree = scratch / "mirror", scratch / "tree"
    shown = str(source.url).rpartition("@")[2]  # A URL may hold a password.
    if (cloned := _git(scratch, "clone", "--bare", "--", str(source.url), str(mirror))).returncode:
        cause = cloned.stderr.strip().replace(str(source.url), shown)
        raise UsageError(f"git could not clone {shown}. Check the address and your access to it.\n{cause}")
    found = _git(mirror, "rev-parse", "--verify", f"{source.ref or 'HEAD'}^{{commit}}")
    if found.returncode:
        raise UsageError(f"{shown} has no branch, tag or commit {source.ref or 'HEAD'!r}. Check `ref`.")
    commit = found.stdout.strip()
    tree.mkdir()
    for folder, *arguments in (
        (mirror, "update-ref", "refs/reeval/wanted", commit),
        (tree, "init", "--template=", "--initial-branch=main"),
        (tree, "fetch", "--no-tags", "--no-write-fetch-head", "--update-shallow", str(mirror), "refs/reeval/wanted"),
        (tree, "reset", "--hard", commit),
    ):
        if (step := _git(Path(folder), *arguments)).returncode:
            raise UsageError(f"git could not check out {shown} at {commit}:\n{step.stderr.strip()}")
    return tree, commit


def _git(folder: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    settings = ("core.autocrlf=false", "core.logAllRefUpdates=false", f"core.hooksPath={os.devnull}", "gc.auto=0")
    variables = {name: value for name, value in os.environ.items() if name not in _REDIRECTS}
    try:
        return subprocess.run(
            ["git", *(word for setting in settings for word in ("-c", setting)), *arguments],
            cwd=folder,
            env={**variables, "GIT_TERMINAL_PROMPT": "0"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_PATIENCE,
        )
    except subprocess.TimeoutExpired:
        raise UsageError(f"git {arguments[0]} took over {format_duration(_PATIENCE)}. Use a local clone.") from None
