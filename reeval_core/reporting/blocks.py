"""A report before it has a format. Blocks hold raw text, and each format's writer makes that text harmless."""

from collections.abc import Mapping, Sequence
from typing import Literal

from attrs import frozen

Tone = Literal["plain", "good", "bad", "warning", "quiet"]


@frozen
class Heading:
    """Starts a section."""

    text: str


@frozen
class Line:
    """A sentence or two. `command` follows it, and is never broken across lines."""

    text: str
    tone: Tone = "plain"
    command: str | None = None
    strong: bool = False


@frozen
class Quote:
    """Text whose lines and spaces matter: source, output, a diff."""

    text: str


Cell = str | Line


@frozen
class Table:
    """Columns that are empty in every row are left out. Those named in `left` hold words; the rest, numbers."""

    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    left: frozenset[int] = frozenset({0})

    @classmethod
    def of(cls, rows: Sequence[Mapping[str, Cell]], left: Sequence[str] = ()) -> "Table":
        """A table of rows that each map the same column names to cells. The first column holds words."""
        header = list(rows[0]) if rows else []
        words = frozenset({0, *(header.index(name) for name in left if name in header)})
        return cls(header, [list(row.values()) for row in rows], words)

    def columns(self) -> list[tuple[bool, list[Line]]]:
        """Whether each column holds words, and its cells from the header down."""
        lines = [[cell if isinstance(cell, Line) else Line(cell) for cell in row] for row in self.rows]
        return [
            (index in self.left, [Line(name, "quiet"), *(row[index] for row in lines)])
            for index, name in enumerate(self.header)
            if any(row[index].text for row in lines)
        ]


@frozen
class Gap:
    """An empty line within a section, or with `outdent` the section's end."""

    outdent: bool = False


Block = Heading | Line | Quote | Table | Gap
