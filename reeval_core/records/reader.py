"""Reads a record, in whatever state its run left it."""

import json
import posixpath
from collections.abc import Callable, Mapping
from pathlib import Path

from attrs import Factory, frozen

from reeval_core.errors import UsageError
from reeval_core.protocols import AttemptResult
from reeval_core.records import locks, store
from reeval_core.records.folder import AttemptFolder
from reeval_core.records.manifest import FORMAT, Manifest, attempt_id
from reeval_core.records.preferences import Preference, read_preferences
from reeval_core.toolkit import decode_text, from_data

_MOST_NAMED = 5


@frozen
class Record:
    """A run as it stands on disk.

    `attempts` holds each id's last line, in planned order, and `retried` its earlier lines. `damaged`
    numbers the lines that couldn't be read, or are no planned attempt's; a last line cut off by a kill isn't
    among them. `running` says that a process is still writing the record.
    """

    path: Path
    manifest: Manifest
    attempts: tuple[AttemptResult, ...] = ()
    retried: Mapping[str, tuple[AttemptResult, ...]] = Factory(dict)
    damaged: tuple[int, ...] = ()
    running: bool = False
    preferences: tuple[Preference, ...] = ()

    @property
    def damage(self) -> str | None:
        """A sentence that names the damaged lines, if there are any. Whatever reports on the record should give it."""
        if not self.damaged:
            return None
        lines = ", ".join(map(str, self.damaged[:_MOST_NAMED]))
        more = f" and {len(self.damaged) - _MOST_NAMED:,} more" if len(self.damaged) > _MOST_NAMED else ""
        return f"Damaged lines of {store.ATTEMPT_LINES} were left out: {lines}{more}."

    def folder(self, attempt: AttemptResult) -> AttemptFolder:
        """An attempt's folder, which is inside the record wherever that has been moved."""
        name = posixpath.basename(attempt.dir.replace("\\", "/").rstrip("/"))
        return AttemptFolder(self.path.joinpath(store.ATTEMPTS, name if name.strip(".") else "none"))


def read_manifest(path: Path) -> Manifest:
    """Read the `run.json` in a record's folder."""
    file = path / store.MANIFEST
    try:
        data = json.loads(decode_text(file.read_bytes(), file))
        version = data.get("format") if isinstance(data, dict) else None
        if type(version) is not int or version < 1:
            raise ValueError("it has no format number")
        if version > FORMAT:
            raise UsageError(
                f"this record has format {version}, and this reeval reads up to format {FORMAT}. "
                "Upgrade reeval to open it.",
                file=file,
            )
        return from_data(data, Manifest)
    except FileNotFoundError:
        raise UsageError(
            f"this record is damaged: it has no {store.MANIFEST}. Restore the file, or name another run.", file=path
        ) from None
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(
            f"this record can't be read: {error}. Restore the file, or name another run.", file=file
        ) from None


def is_running(path: Path) -> bool:
    """Whether a process is still writing the record in this folder."""
    return locks.is_held(path / store.LOCK)


def read_record(path: Path) -> Record:
    """Read the record in this folder, or raise `UsageError` with why it can't be."""
    running = is_running(path)
    manifest = read_manifest(path)
    latest: dict[str, AttemptResult] = {}
    retried: dict[str, tuple[AttemptResult, ...]] = {}
    damaged = []
    is_planned = _planned_in(manifest)
    try:
        with open(path / store.ATTEMPT_LINES, "rb") as lines:
            for number, line in enumerate(lines, 1):
                result = parse_line(line)
                if result is None or not is_planned(result):
                    if result or (line.strip() and line.endswith(b"\n")):
                        damaged.append(number)
                    continue
                if result.reused_from and result.interrupted:  # A drift took it back, with all its tries.
                    latest.pop(result.id, None)
                    retried.pop(result.id, None)
                    continue
                if (earlier := latest.get(result.id)) and earlier != result:
                    retried[result.id] = (*retried.get(result.id, ()), earlier)
                latest[result.id] = result
    except FileNotFoundError:
        pass
    except OSError as error:
        raise UsageError(f"this record can't be read: {error}. Check its permissions.", file=path) from None
    attempts = tuple(latest[attempt] for attempt in manifest.order if attempt in latest)
    return Record(path, manifest, attempts, retried, tuple(damaged), running, read_preferences(path))


def _planned_in(manifest: Manifest) -> Callable[[AttemptResult], bool]:
    """A test that a line is of a planned attempt, and names the cell, case and run that its id stands for."""
    ids = set(manifest.order)
    cells = {(cell.eval, cell.key): (set(cell.cases), cell.runs) for cell in manifest.cells}

    def is_planned(line: AttemptResult) -> bool:
        cases, runs = cells.get((line.eval, line.cell), (set(), 0))
        if line.id not in ids or line.case not in cases:
            return False
        named = attempt_id(line.eval, line.cell, line.case, line.run)
        # A record that another program wrote may make its ids in another way.
        return line.id == named or (named not in ids and 1 <= line.run <= runs)

    return is_planned


def parse_line(line: bytes) -> AttemptResult | None:
    try:
        return from_data(json.loads(line), AttemptResult)
    except (ValueError, RecursionError):
        return None
