"""CSV and TSV. The header is the first row, unless that is a title above a row that names the key."""

import contextlib
import csv
import re
import threading
from collections.abc import Iterator
from itertools import islice, zip_longest
from typing import NamedTuple

from reeval_core.authoring.case_files.rows import DEFAULT_KEY, Rows, check_limit
from reeval_core.authoring.evals import MAX_CASES
from reeval_core.errors import UsageError
from reeval_core.toolkit.arguments import matches

MAX_COLUMNS = 1000
MAX_CELLS = 20_000_000
MAX_LINES = 10_000_000

_TOP_ROWS = 50
_TOP_LINES = 100_000
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\t]*(?=\n)', re.IGNORECASE)
_QUOTED_BETWEEN_TABS = re.compile(r'(?:^|\t)"(?:[^"]|"")*+"(?=\t|$)', re.MULTILINE)
# The first cell of a row of totals or remarks. It may be empty, or a label with a colon.
_FOOTER = re.compile(r"(?i)|.*:|(?:grand |sub)?(?:totals?|sum|count|average|mean|notes?|source|exported)\b.*")
_field_limit_lock = threading.Lock()  # The csv module has one limit for the whole process.


class _Record(NamedTuple):
    """A row that isn't empty. `filled` counts the cells that hold text."""

    line: int
    cells: list[str]
    filled: int
    after_gap: bool

    def has(self, name: str) -> bool:
        return bool(matches(name, self.cells[:MAX_COLUMNS]))

    def is_plain_names(self) -> bool:
        return all(cell.isidentifier() for cell in self.cells if cell)

    def is_column_name(self) -> bool:
        """A title is seldom one word in lower case."""
        return self.is_plain_names() and self.cells[0].islower()

    def is_spaced(self) -> bool:
        return self.filled > 1 and all(cell.startswith(" ") for cell in self.cells[1:] if cell)


def read_table(text: str, key: str | None, delimiter: str | None, header_line: int | None, usual: str) -> Rows:
    """`usual` is the delimiter that the file's name suggests."""
    check_limit(text.count("\n"), MAX_LINES, "lines")
    if hint := _EXCEL_HINT.match(text):
        delimiter, text = delimiter or hint[1], text[hint.end() :]
    with _field_limit_lock:
        limit = csv.field_size_limit(max(len(text), csv.field_size_limit()))
        try:
            return _rows(_from_header_on(text, key, delimiter or usual + ",;\t|", header_line), key or DEFAULT_KEY)
        finally:
            csv.field_size_limit(limit)


def _from_header_on(text: str, key: str | None, delimiters: str, header_line: int | None) -> Iterator[_Record]:
    tops = {delimiter: _top(text, delimiter, key, header_line) for delimiter in delimiters}
    delimiter = _choose_delimiter(tops, key or DEFAULT_KEY)
    header = next(iter(tops[delimiter]), None)
    if header_line and (header is None or header.line != header_line):
        raise UsageError("there is no header on this line. Check header_line=.", line=header_line)
    if header is None:
        return _records(text, delimiter)  # Nothing, or the fault in the first row.
    is_certain = header_line or header.has(key or DEFAULT_KEY)
    if not is_certain and (other := min(_other_headers(tops, delimiter), default=None)):
        fix = "Name one of its columns with key=, or its line with header_line=."
        raise UsageError(f"the header could be line {header.line} or line {other.line}. {fix}", line=header.line)
    return _records(text, delimiter, header.line, spaced=header.is_spaced())


def _records(text: str, mark: str, start: int = 1, end: int | None = None, spaced: bool = False) -> Iterator[_Record]:
    """The rows from line `start` to line `end`, split at `mark`."""
    lines = (found[0] for found in islice(re.finditer(r".*\n|.+", text), start - 1, end))
    # Many programs write tabs with no quoting at all, so there a cell may just begin with a quote.
    unquoted = mark == "\t" and '"' in text and not _QUOTED_BETWEEN_TABS.search(text)
    quote = None if unquoted else '"'
    reader = csv.reader(lines, delimiter=mark, quotechar=quote, skipinitialspace=spaced, strict=True)
    line, after_gap = start, False
    try:
        for cells in reader:
            if filled := sum(not cell.isspace() for cell in cells if cell):
                yield _Record(line, cells, filled, after_gap)
            line, after_gap = start + reader.line_num, not filled
    except csv.Error:
        fix = 'Put the whole cell in quotes, and write each quote inside it twice: "say ""hi"" now".'
        raise UsageError(f"a quote in this row is never closed, or has text after it. {fix}", line=line) from None


def _top(text: str, delimiter: str, key: str | None, header_line: int | None) -> list[_Record]:
    """The header and the first rows, if this were the delimiter."""
    start = header_line or 1
    top: list[_Record] = []
    with contextlib.suppress(UsageError):  # Under the wrong delimiter, good quotes look bad.
        top.extend(islice(_records(text, delimiter, start, start + _TOP_LINES), _TOP_ROWS))
    for place, row in enumerate([] if header_line else top):
        if row.has(key or DEFAULT_KEY) and (key or _are_titles(top[:place], row, delimiter)):
            return top[place:]
    return top


def _are_titles(above: list[_Record], row: _Record, delimiter: str) -> bool:
    """Unless it is given as the key, `id` may be just a value: after a row number, or a command as in `id | wc`."""
    if above and (row.is_spaced() or row.cells[0].isdecimal()):
        return False
    return all(title.filled < row.filled and not _could_be_header(title, row, delimiter) for title in above)


def _could_be_header(above: _Record, row: _Record, delimiter: str) -> bool:
    """It could head a table with an unnamed column, or one column whose text has `;` or `|` in it."""
    if len(above.cells) == len(row.cells):
        return above.filled > 1 or above.is_column_name()
    return delimiter in ";|" and above.is_column_name()


def _choose_delimiter(tops: dict[str, list[_Record]], key: str) -> str:
    first_line = min((top[0].line for top in tops.values() if top), default=1)

    def fit(delimiter: str) -> tuple[bool, ...]:
        widths = [len(row.cells) for row in tops[delimiter]]
        if not widths or widths[0] == 1 or set(widths[1:]) == {1}:
            return ()
        header, is_even = tops[delimiter][0], len(set(widths)) == 1
        is_valid_as_written = is_even and header.line == first_line
        return is_valid_as_written, header.has(key), is_even

    best = max(tops, key=fit)
    rivals = [delimiter for delimiter in tops if fit(delimiter) == fit(best)]
    if len(rivals) > 1 and fit(best) and best != "\t":
        places = " or at ".join(map(repr, rivals))
        raise UsageError(f"the columns could be split at {places}. Say which, with delimiter=.", line=first_line)
    return best


def _other_headers(tops: dict[str, list[_Record]], delimiter: str) -> Iterator[_Record]:
    """The rows that could be the header, with the first row as a title. They only ever lead to a message."""
    first, *below = tops[delimiter]
    after_gaps = [row for row in below if row.after_gap]
    yield from (row for row in after_gaps if row.filled > 1 and row.has(DEFAULT_KEY))
    if len(below) > 1 and after_gaps == below[:1] and not first.is_plain_names():
        yield below[0]
    if first.filled > 1:
        return
    if re.search("[#:`]", first.cells[0]):  # A comment, or a Markdown fence.
        yield from (row for row in below[:-1] if row.is_plain_names())
    for other in tops.keys() - {delimiter}:
        split = [row for row in tops[other][1:] if row.filled > 1]
        if len(split) < 2 or len({len(row.cells) for row in split}) > 1:
            continue
        is_a_column = first.is_column_name() or (first.is_plain_names() and split[0].is_spaced())
        is_a_table = split[0].after_gap or 2 * len(split) > len(below)
        if is_a_table and (split[0].is_plain_names() or not is_a_column):
            yield split[0]


def _rows(records: Iterator[_Record], key: str) -> Rows:
    if (header := next(records, None)) is None:
        return Rows([], int)
    names = _names(header)
    rows: list[dict[str, str]] = []
    lines, last = [], header
    for record in records:
        if header.filled > 1 and _repeats_header(record, header, key):
            continue
        _check_cells(record, names, header.line, position=len(rows))
        if rows and _is_note(record, names, first_row=rows[0]):
            raise UsageError("this row's id reads like a note. Remove the row, or shorten its id.", line=record.line)
        rows.append({name: cell for name, cell in zip_longest(names, record.cells, fillvalue="") if name})
        lines.append(record.line)
        last = record
        check_limit(len(rows), MAX_CASES, "cases")
        check_limit(len(rows) * header.filled, MAX_CELLS, "cells")
    if rows and header.filled > 1 and last.after_gap and (last.filled == 1 or _FOOTER.fullmatch(last.cells[0].strip())):
        cause = "this last row stands apart, so it may be a note"
        raise UsageError(f"{cause}. Remove it, or the empty row above it.", line=last.line)
    return Rows(rows, lines.__getitem__)


def _is_note(record: _Record, names: list[str], first_row: dict[str, str]) -> bool:
    """Whether it starts with `# Hard ones`, `Total: 3` or words alone, in a column of one-word ids."""
    text = record.cells[0].strip()
    if " " not in text or names[0].lower() != DEFAULT_KEY or " " in first_row[names[0]].strip():
        return False
    return text.startswith("#") or ":" in text or (record.filled == 1 and len(names) > 1)


def _names(header: _Record) -> list[str]:
    check_limit(len(header.cells), MAX_COLUMNS, "columns", header.line)
    names = [cell.strip() for cell in header.cells]
    seen: dict[str, str] = {}
    for name in filter(None, names):
        if earlier := seen.get(name.casefold()):
            raise UsageError(f"the columns {earlier!r} and {name!r} have the same name. Rename one.", line=header.line)
        seen[name.casefold()] = name
    return names


def _repeats_header(record: _Record, header: _Record, key: str) -> bool:
    """Two exports, one after the other. The second may bring its byte order mark, and another case."""
    pairs = zip_longest(record.cells, header.cells, fillvalue="")
    if any(cell.strip('\ufeff" ').casefold() != name.strip('" ').casefold() for cell, name in pairs):
        return False
    is_copy = record.cells == header.cells or record.cells[0].startswith("\ufeff")
    if is_copy and header.has(key):
        return True
    if is_copy or header.has(key):
        fix = "Remove it, or change its id." if header.has(key) else "Remove it, or give each case an id."
        raise UsageError(f"this row repeats the header, and may be a case or not. {fix}", line=record.line)
    return False


def _check_cells(record: _Record, names: list[str], header_line: int, position: int) -> None:
    header = f"the header on line {header_line}"
    if_title = "If that line is a title, give header_line=."
    if len(record.cells) == 1 and any(names[1:]):
        fix = "Remove it if it is a note, and put a cell that holds a line break in quotes."
        raise UsageError(f"this row has one cell, but {header} has {len(names)}. {fix} {if_title}", line=record.line)
    for place, (name, cell) in enumerate(zip_longest(names, record.cells, fillvalue="")):
        opens_quote = place > 0 and cell.startswith(' "') and cell.count('"') == 1
        if opens_quote and any(later.endswith('"') for later in record.cells[place + 1 :]):
            cause = "a space before a quote makes this row split inside the quoted text"
            raise UsageError(f"{cause}. Remove that space.", line=record.line)
        is_row_number = place == 0 and cell in (str(position), str(position + 1))  # As pandas and R write them.
        if not name and cell.strip() and not is_row_number:
            cause = f"this row has text in column {place + 1}, which has no name in {header}"
            fix = "Name the column, or put a cell that holds the delimiter in quotes."
            raise UsageError(f"{cause}. {fix} {if_title}", line=record.line)
