"""The files that an eval hands to the agent, and where each goes in the workspace."""

import hashlib
import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from attrs import field, frozen

from reeval_core import UsageError
from reeval_core.toolkit import got, read_bytes

MAX_FILES = 1000
MAX_BYTES = 256 * 1024 * 1024

_HOLDER = re.compile(r"(?:(?:.*/)?evals(?:/|$))?(?:(?:files|fixtures|inputs)(?:/|$))?")
_NOT_INPUTS = (".git", ".reeval", "__pycache__")


@frozen
class InputFile:
    """`digest` is for the eval's fingerprint, so that a run can't be resumed with other content."""

    target: str
    source: Path = field(eq=False)
    digest: str


def read_inputs(folder: Path, entries: Sequence[object], prompt: str) -> tuple[tuple[InputFile, ...], list[str]]:
    """The files, and the workspace paths of those entries that the prompt doesn't lead to."""
    files: dict[str, InputFile] = {}
    unnamed, size = [], 0
    for entry in entries:
        if not isinstance(entry, str) or not entry.strip() or "\0" in entry:
            raise UsageError(f'takes paths as its files, such as "evals/files/sales.csv" {got(entry)}')
        written = posixpath.normpath(entry.strip().replace("\\", "/"))
        source = _find(folder, written)
        place = _place(written, prompt)
        if not _mentions(prompt, place) and place != ".":
            unnamed.append(place)
        for path in islice(_files_in(source), MAX_FILES + 1):
            _check_source(path, folder, entry)
            data = read_bytes(path, MAX_BYTES)
            size += len(data)
            target = posixpath.normpath(f"{place}/{path.relative_to(source).as_posix()}")
            file = InputFile(target, path, hashlib.sha256(data).hexdigest())
            if files.setdefault(target, file) != file:
                raise UsageError(f"has two files that would both be {target} in the workspace. Rename one.")
            if len(files) > MAX_FILES or size > MAX_BYTES:
                raise UsageError(f"is over the limit of {MAX_FILES:,} files or {MAX_BYTES // 2**20} MiB. List fewer.")
    return tuple(files.values()), unnamed


def _find(folder: Path, written: str) -> Path:
    if written.startswith(("/", "~")) or written.split("/")[0] == "..":
        raise UsageError(f"lists {written}, which is outside the skill's folder. Copy it to evals/files.")
    # People also start a path at evals/, or at the top of their repository.
    for path in (folder / written, folder / "evals" / written, folder / "evals" / written.rpartition("/evals/")[2]):
        if os.path.exists(path):
            return path
    raise UsageError(f"lists {written}, which does not exist. A path starts at the skill's folder.")


def _place(written: str, prompt: str) -> str:
    """Where the prompt says that it is, or else its path below the folder that holds the evals' files."""
    below = _HOLDER.sub("", written, count=1) or "."
    parts = written.split("/")
    endings = ("/".join(parts[start:]) for start in range(len(parts)))
    # One word, such as "files", may be just a word.
    return next((path for path in endings if re.search(r"[./]", path) and _mentions(prompt, path)), below)


def _mentions(prompt: str, path: str) -> bool:
    return bool(re.search(rf"(?<![\w./-])(?:\./)?{re.escape(path)}(?![\w-]|\.\w)", prompt, re.ASCII))


def _files_in(source: Path) -> Iterator[Path]:
    if not source.is_dir():
        yield source
    for parent, folders, names in os.walk(source):
        folders[:] = sorted(name for name in folders if name not in _NOT_INPUTS)
        links = [name for name in folders if Path(parent, name).is_symlink()]
        yield from (Path(parent, name) for name in sorted([*names, *links]))


def _check_source(path: Path, folder: Path, entry: str) -> None:
    real, top = Path(os.path.realpath(path)), folder.resolve()
    if not real.is_relative_to(top):
        raise UsageError(f"lists {entry}, which links outside the skill's folder. Copy the file to evals/files.")
    if real.relative_to(top).as_posix().lower() in ("skill.md", "evals/evals.json"):
        raise UsageError(f"lists {entry}, which would show {real.name} to the agent in both arms. List only inputs.")
