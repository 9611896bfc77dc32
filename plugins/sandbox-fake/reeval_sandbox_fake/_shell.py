"""Finds the POSIX shell that runs commands."""

import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

NO_SHELL = "The fake sandbox runs commands with a POSIX sh, and there's none on this machine."


def find_shell(variables: Mapping[str, str], *, windows: bool) -> str | None:
    """The `sh` on PATH, or else the system's; on Windows, the one in Git's install folder."""
    path = variables.get("PATH", "")
    if not windows:
        return shutil.which("sh", path=path) or shutil.which("/bin/sh")
    folders = [Path(folder) for folder in path.split(os.pathsep) if folder]
    for git in _git_installs(folders, variables):
        folders += [git / "bin", git / "usr" / "bin"]
    return next((str(folder / "sh.exe") for folder in folders if (folder / "sh.exe").is_file()), None)


def _git_installs(path: list[Path], variables: Mapping[str, str]) -> Iterator[Path]:
    # The installer puts <Git>\cmd on PATH; a Git shell has <Git>\mingw64\bin there.
    for folder in [folder for folder in path if (folder / "git.exe").is_file()]:
        yield from folder.parents[:2]
    for name, below in (("PROGRAMFILES", "."), ("PROGRAMFILES(X86)", "."), ("LOCALAPPDATA", "Programs")):
        if name in variables:
            yield Path(variables[name], below, "Git")
