"""Line diffs whose work is bounded: past the limit they get coarser, never wrong."""

import difflib
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

_WORK_LIMIT = 3_000_000
_CONTEXT = 3
_NO_NEWLINE = "\n\\ No newline at end of file\n"


class _BoundedMatcher(difflib.SequenceMatcher[str]):
    def __init__(self, old: Sequence[str], new: Sequence[str]):
        super().__init__(None, old, new)
        counts = Counter(new)
        popular: set[str] = vars(self)["bpopular"]
        costs = (1 if line in popular else 1 + counts[line] for line in old)
        self._cost_before = [0, *itertools.accumulate(costs)]
        self._work_left = _WORK_LIMIT
        self._old, self._new = old, new

    def find_longest_match(
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ) -> difflib.Match:
        old, new = self._old, self._new
        ahi, bhi = len(old) if ahi is None else ahi, len(new) if bhi is None else bhi
        # Shared ends are found in linear time, and in repetitive text are all that can be afforded.
        most = min(ahi - alo, bhi - blo)
        if size := next((n for n in range(most) if old[alo + n] != new[blo + n]), most):
            return difflib.Match(alo, blo, size)
        if size := next((n for n in range(most) if old[ahi - 1 - n] != new[bhi - 1 - n]), most):
            return difflib.Match(ahi - size, bhi - size, size)
        self._work_left -= self._cost_before[ahi] - self._cost_before[alo]
        if self._work_left < 0:
            return difflib.Match(alo, blo, 0)
        return super().find_longest_match(alo, ahi, blo, bhi)


def _lines(text: str) -> list[str]:
    """Split as git does; `splitlines` would also split at form feeds and lone carriage returns."""
    *whole, last = text.split("\n")
    return [f"{line}\n" for line in whole] + ([last] if last else [])


def count_changed_lines(old: str, new: str) -> tuple[int, int]:
    """The number of lines added, and of lines removed."""
    before, after = _lines(old), _lines(new)
    same = sum(m.size for m in _BoundedMatcher(before, after).get_matching_blocks()) if old and new else 0
    return len(after) - same, len(before) - same


def hunks(old: str, new: str) -> Iterator[str]:
    """A unified diff in pieces, from the first `@@` on."""
    if not old or not new:
        yield from _whole_file(old, new)
        return
    before, after = _lines(old), _lines(new)
    for group in _BoundedMatcher(before, after).get_grouped_opcodes(_CONTEXT):
        yield f"@@ -{_span(group[0][1], group[-1][2])} +{_span(group[0][3], group[-1][4])} @@\n"
        for tag, old_start, old_end, new_start, new_end in group:
            if tag == "equal":
                yield from _marked(" ", before[old_start:old_end])
            else:
                yield from _marked("-", before[old_start:old_end])
                yield from _marked("+", after[new_start:new_end])


def _whole_file(old: str, new: str) -> Iterator[str]:
    """A file that was made or emptied has no lines to match, and may be very long."""
    if text := old or new:
        sign, lines = "-" if old else "+", text.removesuffix("\n")
        span = _span(0, lines.count("\n") + 1)
        yield f"@@ -{span} +0,0 @@\n" if old else f"@@ -0,0 +{span} @@\n"
        yield sign + lines.replace("\n", f"\n{sign}")
        yield "\n" if text.endswith("\n") else _NO_NEWLINE


def _span(start: int, end: int) -> str:
    first = start + 1 if end > start else start  # An empty span names the line before it.
    return str(first) if end - start == 1 else f"{first},{end - start}"


def _marked(sign: str, lines: Sequence[str]) -> Iterator[str]:
    for line in lines:
        yield sign + (line if line.endswith("\n") else line + _NO_NEWLINE)
