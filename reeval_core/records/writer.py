"""Writes a record so that a kill or a full disk, at any moment, loses no finished attempt."""

import contextlib
import json
import os
import threading
from pathlib import Path
from typing import Self

from reeval_core.errors import UsageError
from reeval_core.protocols import AttemptResult
from reeval_core.records import locks, store
from reeval_core.records.folder import AttemptFolder
from reeval_core.records.manifest import Manifest
from reeval_core.records.reader import parse_line
from reeval_core.toolkit import to_data

_SYNC_EVERY = 0.5


class RecordWriter:
    """The one writer of a record, as a context manager. Writing raises `OSError` when the disk is full."""

    def __init__(self, path: Path):
        lock = locks.acquire(path / store.LOCK)
        if lock is None:
            raise UsageError(f"run {path.name} is being written by another reeval. Wait for it, or stop it.")
        self.path = path
        self._folders = path / store.ATTEMPTS
        self._lock = lock
        flags = os.O_RDWR | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)
        self._lines = os.open(path / store.ATTEMPT_LINES, flags, 0o666)
        self._size = self._mend_last_line()
        self._closing = threading.Event()
        self._syncer = threading.Thread(target=self._sync, daemon=True)
        self._syncer.start()

    @classmethod
    def create(cls, parent: Path, manifest: Manifest) -> Self:
        """Start a record. It counts as a run once `run.json` is there, which is whole or absent."""
        path = parent / manifest.id
        (path / store.ATTEMPTS).mkdir(parents=True)
        if not (ignore := parent.parent / ".gitignore").exists() and parent.parent.name == ".reeval":
            ignore.write_text("*\n")
        writer = cls(path)
        writer.write_manifest(manifest)
        return writer

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._syncer.join()
        os.close(self._lines)
        os.close(self._lock)

    def _mend_last_line(self) -> int:
        """Drop a line that a kill cut short, so that the next one doesn't join it."""
        data = (self.path / store.ATTEMPT_LINES).read_bytes()
        last = data.rpartition(b"\n")[2]
        if last and parse_line(last):
            return len(data) + os.write(self._lines, b"\n")
        os.ftruncate(self._lines, len(data) - len(last))
        return len(data) - len(last)

    def _sync(self) -> None:
        """A written line outlives this process at once, and a power cut within half a second."""
        synced, closing = self._size, False
        while not closing:
            closing = self._closing.wait(_SYNC_EVERY)
            if synced != self._size:
                synced = self._size
                with contextlib.suppress(OSError):
                    os.fsync(self._lines)

    def new_folder(self, attempt_id: str) -> AttemptFolder:
        """Make an attempt's folder, beside any that an earlier try left."""
        number = 1
        while True:
            path = self._folders / (attempt_id if number == 1 else f"{attempt_id}.{number}")
            with contextlib.suppress(FileExistsError):
                path.mkdir(parents=True)
                return AttemptFolder(path)
            number += 1

    def append(self, result: AttemptResult) -> None:
        line = (json.dumps(to_data(result), separators=(",", ":")) + "\n").encode()
        try:
            written = 0
            while written < len(line):
                written += os.write(self._lines, line[written:])
        except OSError:
            os.ftruncate(self._lines, self._size)
            raise
        self._size += len(line)

    def write_manifest(self, manifest: Manifest) -> None:
        self._replace(store.MANIFEST, json.dumps(to_data(manifest), indent=2) + "\n")

    def write_summary(self, markdown: str) -> None:
        self._replace(store.SUMMARY, markdown)

    def _replace(self, name: str, text: str) -> None:
        draft = self.path / f".{name}.new"
        try:
            with open(draft, "wb") as file:
                file.write(text.encode(errors="backslashreplace"))
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self.path / name)
        finally:
            draft.unlink(missing_ok=True)
