"""The workspace as it last stood, kept on the host, and what has changed since."""

import hashlib
import stat
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from attrs import field, frozen

from reeval_core.protocols import FileKind, Stamp, StartedSandbox
from reeval_core.toolkit import offload

FILE_LIMIT = 16 * 1024 * 1024
"""A larger file is seen to change, but its content is neither diffed nor recorded."""

TURN_LIMIT = 256 * 1024 * 1024
"""The same goes for the rest of a turn's files, once this much of them has been read."""

_STORE_LIMIT = 2 * 1024 * 1024 * 1024
_BATCH_BYTES = 32 * 1024 * 1024
_BATCH_FILES = 2000


@frozen
class Version:
    """A file at one moment. `content` is `None` beyond the limits."""

    kind: FileKind
    content: bytes | None = field(repr=False)


@frozen
class Change:
    path: str
    before: Version | None
    after: Version | None


class _Stored(NamedTuple):
    kind: FileKind
    digest: bytes
    offset: int | None
    size: int


def _kind(mode: int) -> FileKind:
    return "link" if stat.S_ISLNK(mode) else "executable" if mode & 0o100 else "file"


class Snapshot:
    """Contents lie end to end in one file, which is far cheaper to make and remove than a tree."""

    def __init__(self, sandbox: StartedSandbox):
        self._sandbox = sandbox
        self._stamps: dict[str, Stamp] = {}
        self._stored: dict[str, _Stored] = {}
        self._file: IO[bytes] | None = None
        self._end = 0
        self._room = 0

    def close(self) -> None:
        if self._file:
            self._file.close()

    async def advance(self, *, report: bool) -> list[Change]:
        """Catch up with the workspace, and with `report`, return the changes in order of path."""
        stamps, known = await self._sandbox.scan(), self._stamps
        suspects = {path: stamp for path, stamp in stamps.items() if known.get(path) != stamp or len(stamp) == 2}
        all_there = len(stamps) - len(known) == sum(path not in known for path in suspects)
        gone = {} if all_there else dict.fromkeys(known.keys() - stamps.keys(), (0, 0))
        self._room = TURN_LIMIT if report else 0
        changes = await self._absorb(gone, [None] * len(gone))
        for batch in _batches(suspects):
            changes += await self._absorb(batch, await self._sandbox.read_scanned(batch, FILE_LIMIT + 1))
        return sorted(changes, key=lambda change: change.path) if report else []

    def forget(self, paths: Sequence[str]) -> None:
        """Erase files that the eval has replaced, so that their old content isn't left to be found."""
        for path in paths:
            self._drop(path.removeprefix("./"))

    async def _absorb(self, stamps: Mapping[str, Stamp], contents: Sequence[bytes | None]) -> list[Change]:
        sizes = (len(content or b"") for content in contents)
        return await offload(partial(self._compare, stamps, contents), sizes) if stamps else []

    def _compare(self, stamps: Mapping[str, Stamp], contents: Sequence[bytes | None]) -> list[Change]:
        changes = []
        for (path, stamp), content in zip(stamps.items(), contents, strict=True):
            old, old_stamp = self._stored.get(path), self._stamps.get(path, ())
            if content is None:
                if old:
                    changes.append(Change(path, self._version(old), None))
                    self._drop(path)
                continue
            kind, digest, whole = _kind(stamp[0]), hashlib.sha1(content).digest(), len(content) <= FILE_LIMIT
            # Only the start of a large file is read, so for the rest its size and time have to speak.
            same_rest = whole or all(a == b for a, b in zip(stamp[1:3], old_stamp[1:3], strict=False))
            if not (old and old.kind == kind and old.digest == digest and same_rest):
                before = self._version(old) if old else None
                changes.append(
                    Change(path, before, Version(kind, content if whole and self._fits(len(content)) else None))
                )
                self._drop(path)
                self._stored[path] = _Stored(kind, digest, self._store(content) if whole else None, len(content))
            self._stamps[path] = stamp
        return changes

    def _fits(self, size: int) -> bool:
        fits = size <= self._room
        self._room -= size if fits else 0
        return fits

    def _version(self, stored: _Stored) -> Version:
        if stored.offset is None or not self._file or not self._fits(stored.size):
            return Version(stored.kind, None)
        self._file.seek(stored.offset)
        return Version(stored.kind, self._file.read(stored.size))

    def _store(self, content: bytes) -> int | None:
        if self._end + len(content) > _STORE_LIMIT:
            return None
        self._file = self._file or _open_store(self._sandbox.state_dir)
        offset, self._end = self._end, self._end + len(content)
        self._write(offset, content)
        return offset

    def _drop(self, path: str) -> None:
        self._stamps.pop(path, None)
        if (stored := self._stored.pop(path, None)) and stored.offset is not None:
            self._write(stored.offset, bytes(stored.size))

    def _write(self, offset: int, data: bytes) -> None:
        assert self._file
        self._file.seek(offset)
        while data:
            data = data[self._file.write(data) :]


def _open_store(folder: Path | None) -> IO[bytes]:
    return open(folder / "snapshot", "w+b", buffering=0) if folder else tempfile.TemporaryFile(buffering=0)


def _batches(stamps: Mapping[str, Stamp]) -> Iterator[dict[str, Stamp]]:
    batch: dict[str, Stamp] = {}
    size = 0
    for path, stamp in stamps.items():
        batch[path] = stamp
        size += min(stamp[1], FILE_LIMIT)
        if size >= _BATCH_BYTES or len(batch) >= _BATCH_FILES:
            yield batch
            batch, size = {}, 0
    if batch:
        yield batch
