"""CSV and TSV: finds the delimiter and the header, and refuses a table that could be read in two ways."""

import contextlib
import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, pairwise, zip_longest

from attrs import evolve, frozen

from reeval_core.authoring.case_files.rows import DEFAULT_KEY, Rows, check_count, loosely, matches
from reeval_core.errors import UsageError
from reeval_core.toolkit import plural

MAX_COLUMNS = 1000
MAX_CELLS = 20_000_000
MAX_LINES = 10_000_000

_DELIMITERS = ",;\t|"
_SAMPLE = 50
_SAMPLE_LINES = 100_000
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_WHOLLY_QUOTED = re.compile(r'(?:^|\t)"(?:[^"]|"")*+"(?=\t|$)', re.MULTILINE)


@frozen
class _Record:
    """A row that isn't empty. `after_gap` says that the one before it was."""

    line: int
    cells: list[str]
    after_gap: bool

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


@frozen
class _Dialect:
    delimiter: str
    quotes: bool = True
    spaced: bool = False


@frozen
class _Reading:
    """The top of a file under one delimiter. `named` says that the header has the key's column."""

    dialect: _Dialect
    above: Sequence[_Record]
    header: _Record
    below: Sequence[_Record]
    named: bool

    @property
    def merit(self) -> tuple[bool, ...]:
        width = len(self.header.cells)
        return self.named, self.header.filled > 1, all(len(record.cells) == width for record in self.below), width > 1

    @property
    def has_columns(self) -> bool:
        """False where the delimiter is only a character that one row of a single column happens to hold."""
        mostly_split = 2 * sum(len(record.cells) > 1 for record in self.below) > len(self.below)
        return len(self.header.cells) > 1 and (self.named or not self.above or mostly_split)


def read_table(text: str, key: str | None, delimiter: str | None, header_line: int | None, usual: str) -> Rows:
    """`usual` is the delimiter that the file's name suggests."""
    if text.count("\n") > MAX_LINES:
        raise UsageError(f"this table is over the limit of {MAX_LINES:,} lines. Split it.")
    if hint := _EXCEL_HINT.match(text):
        delimiter, text = delimiter or hint[1], text[hint.end() - 1 :]
    limit = csv.field_size_limit(max(len(text), csv.field_size_limit()))
    try:
        reading = _choose(text, key, delimiter or usual + _DELIMITERS.replace(usual, ""), header_line)
        if reading is None:
            return Rows([], int)
        if not header_line and not (reading.named and key):
            _check_title(reading)
        return _rows(reading.header, islice(_records(text, reading.dialect, reading.header.line), 1, None))
    finally:
        csv.field_size_limit(limit)


def _records(text: str, dialect: _Dialect, start: int = 1, end: int | None = None) -> Iterator[_Record]:
    """The records from line `start` to line `end`."""
    reader = csv.reader(
        (found[0] for found in islice(_LINE.finditer(text), start - 1, end)),
        delimiter=dialect.delimiter,
        quoting=csv.QUOTE_MINIMAL if dialect.quotes else csv.QUOTE_NONE,
        skipinitialspace=dialect.spaced,
        strict=True,
    )
    line, gap = start, False
    try:
        for cells in reader:
            empty = not "".join(cells).strip()
            if not empty:
                yield _Record(line, cells, gap)
            line, gap = start + reader.line_num, empty
    except csv.Error:
        raise UsageError(
            "a quote in this row is never closed, or has text after it. Put the whole cell in quotes, "
            'and write each quote inside it twice: "say ""hi"" now".',
            line=line,
        ) from None


def _choose(text: str, key: str | None, delimiters: str, header_line: int | None) -> _Reading | None:
    found = (_read_top(text, key, delimiter, header_line) for delimiter in delimiters)
    if not (readings := [r for r in found if r and (r.has_columns or r.dialect.delimiter == delimiters[0])]):
        list(_records(text, _Dialect(delimiters[0])))  # A fault in the first row is the cause, if there is one.
        if header_line:
            raise UsageError("there is no header on this line. Check header_line=.", line=header_line)
        return None
    best = max(readings, key=lambda reading: reading.merit)
    rivals = [reading.dialect.delimiter for reading in readings if reading.merit == best.merit]
    if len(rivals) > 1 and best.header.filled > 1 and rivals[0] != "\t":
        raise UsageError(
            f"the columns could be split at {' or at '.join(map(repr, rivals))}. Say which, with delimiter=.",
            line=best.header.line,
        )
    return best


def _read_top(text: str, key: str | None, delimiter: str, header_line: int | None) -> _Reading | None:
    # Many programs write tabs with no quoting at all, so there a cell may just begin with a quote.
    dialect = _Dialect(delimiter, quotes=delimiter != "\t" or '"' not in text or bool(_WHOLLY_QUOTED.search(text)))
    top = _sample(text, dialect, header_line)
    if not top or header_line not in (None, top[0].line):
        return None
    candidates = top[:1] if header_line else top
    wide = [record for record in candidates if record.filled > 1]
    named = [record for record in candidates if matches(key or DEFAULT_KEY, record.cells[:MAX_COLUMNS])]
    if key is None:  # Further down, `id` is more likely to be a value.
        named = [record for record in named if record in (wide or top)[:1] or record.after_gap]
    header = next(iter([record for record in named if record.filled > 1] or named or wide or top))
    later = [cell for cell in header.cells[1:] if cell]
    if later and all(cell.startswith(" ") for cell in later):
        dialect = evolve(dialect, spaced=True)
        top = _sample(text, dialect, header_line)
    above, below = [r for r in top if r.line < header.line], [r for r in top if r.line > header.line]
    same = next((record for record in top if record.line == header.line), header)
    return _Reading(dialect, above, same, below, header in named)


def _sample(text: str, dialect: _Dialect, start: int | None) -> list[_Record]:
    records: list[_Record] = []
    with contextlib.suppress(UsageError):  # Under the wrong delimiter, good quotes look bad.
        records.extend(islice(_records(text, dialect, start or 1, (start or 0) + _SAMPLE_LINES), _SAMPLE))
    return records


def _check_title(reading: _Reading) -> None:
    """With no key to find the header by, a title must look like one, and the header must not."""
    header, above, below = reading.header, reading.above, reading.below
    padded = all(len(record.cells) == len(header.cells) or record.cells[0].startswith("#") for record in above)
    if reading.named:  # Below a table of its own width, `id` may be just a value.
        if sum(record.filled == header.filled > 1 for record in above) < 2:
            return
        lines = above[0].line, header.line
    elif above and not (padded or header.after_gap):
        lines = above[0].line, header.line
    elif len(below) > 1 and below[0].after_gap and not any(record.after_gap for record in below[1:]):
        lines = header.line, below[0].line
    else:
        return
    raise UsageError(
        f"the header could be line {lines[0]} or line {lines[1]}. "
        "Name one of its columns with key=, or its line with header_line=.",
        line=lines[0],
    )


def _names(header: _Record) -> list[str]:
    if len(header.cells) > MAX_COLUMNS:
        raise UsageError(f"this table is over the limit of {MAX_COLUMNS:,} columns. Remove some.", line=header.line)
    names = [cell.strip() for cell in header.cells]
    for one, other in pairwise(sorted(filter(None, names), key=loosely)):
        if loosely(one) == loosely(other):
            raise UsageError(f"the columns {one!r} and {other!r} have the same name. Rename one.", line=header.line)
    return names


def _rows(header: _Record, records: Iterable[_Record]) -> Rows:
    names = _names(header)
    columns = [(place, name) for place, name in enumerate(names) if name]
    rows: list[dict[str, str]] = []
    lines: list[int] = []
    last = None
    for record in records:
        if len(columns) > 1 and _repeats(record, header):
            continue
        _check_cells(record, names, header.line, len(rows))
        cells = record.cells + [""] * (len(names) - len(record.cells))
        rows.append({name: cells[place] for place, name in columns})
        lines.append(record.line)
        last = record
        check_count(len(rows))
        if len(rows) * len(columns) > MAX_CELLS:
            raise UsageError(f"this table is over the limit of {MAX_CELLS:,} cells. Split it.", line=record.line)
    if last and last.after_gap and last.filled == 1 and len(columns) > 1:
        raise UsageError(
            "this last row stands apart and has one cell, so it may be a note. Remove it, or the gap above it.",
            line=last.line,
        )
    return Rows(rows, lines.__getitem__)


def _repeats(record: _Record, header: _Record) -> bool:
    """Two exports, one after the other. The second may bring its byte order mark, and another case."""
    pairs = zip_longest(record.cells, header.cells, fillvalue="")
    return all(cell.strip('\ufeff" ').casefold() == name.strip('" ').casefold() for cell, name in pairs)


def _closes(cell: str) -> bool:
    return cell.endswith('"') and cell.count('"') == 1


def _check_cells(record: _Record, names: Sequence[str], header_line: int, position: int) -> None:
    if len(record.cells) == 1 and any(names[1:]):
        raise UsageError(
            f"this row has one cell, but the header on line {header_line} has {len(names)}. "
            "Remove it if it is a note, and put a cell that holds a line break in quotes.",
            line=record.line,
        )
    for place, cell in enumerate(record.cells):
        if place and cell.startswith(' "') and cell.count('"') == 1 and any(map(_closes, record.cells[place + 1 :])):
            raise UsageError(
                "a space before a quote makes this row split inside the quoted text. Remove that space.",
                line=record.line,
            )
        if (place < len(names) and names[place]) or not cell.strip():
            continue
        if place == 0 and cell in (str(position), str(position + 1)):  # The row numbers that pandas and R write.
            continue
        raise UsageError(
            f"this row has text in column {place + 1}, but the header on line {header_line} names "
            f"{plural(sum(map(bool, names)), 'column')} and not that one. Name it, or put a cell that holds the "
            "delimiter in quotes. If that line isn't the header, give header_line=.",
            line=record.line,
        )
