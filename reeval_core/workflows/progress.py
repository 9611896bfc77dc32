"""Shows a run's progress on stderr: a live line on a terminal, and plain lines anywhere else."""

import contextlib
import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import TextIO

from reeval_core.protocols import AttemptResult
from reeval_core.toolkit import format_duration, printable

_WORDS = {"pass": "passed", "fail": "failed", "infra_error": "infra errors", "skipped": "skipped"}
_MOST_LINES = 100
_TALLIES = 20


class Progress:
    """Plain lines: one for each attempt of a short run, and for a long one, its first failures and tallies."""

    def __init__(self, total: int, stream: TextIO):
        self._total = total
        self._stream = stream
        self._counts: Counter[str] = Counter()
        self._lines_left = _MOST_LINES
        self.running = 0

    def say(self, line: str) -> None:
        with contextlib.suppress(OSError):  # A closed pipe or a full disk here mustn't cost the run.
            print(printable(line), file=self._stream, flush=True)

    def tally(self) -> str:
        return ", ".join(
            f"{self._counts[outcome]:,} {word}" for outcome, word in _WORDS.items() if self._counts[outcome]
        )

    def finished(self, result: AttemptResult) -> None:
        self._counts[result.outcome] += 1
        self._show(result, self._counts.total())

    def _show(self, result: AttemptResult, done: int) -> None:
        short = self._total <= _MOST_LINES
        if short or (result.error and self._lines_left > 0):
            self._lines_left -= 1
            self.say(f"[{done}/{self._total}] {_line(result)}")
        elif done % max(1, self._total // _TALLIES) == 0:
            self.say(f"[{done}/{self._total}] {self.tally()}")


def _line(result: AttemptResult) -> str:
    case = "" if result.case is None else f" [{result.case}]"
    took = format_duration(result.timings.total_ms / 1000)
    line = f"{result.outcome.replace('_', ' ')}  {result.eval}{case} #{result.run}  {result.cell}  {took}"
    return line.replace("\n", "\\n")


class _Live(Progress):
    def __init__(self, total: int, stream: TextIO, show: Callable[[str], None]):
        super().__init__(total, stream)
        self.say = show  # type: ignore[assignment]

    def _show(self, result: AttemptResult, done: int) -> None:
        if result.error and result.outcome == "infra_error" and self._lines_left > _MOST_LINES - 5:
            self._lines_left -= 1  # Worth seeing early: the user may want to stop the run.
            self.say(f"{_line(result)}\n  {result.error.message.splitlines()[0][:300] if result.error.message else ''}")

    @property
    def done(self) -> int:
        return self._counts.total()


@contextlib.contextmanager
def showing_progress(total: int) -> Iterator[Progress]:
    stream = sys.stderr
    if not stream.isatty() or os.environ.get("TERM") == "dumb":
        yield Progress(total, stream)
        return

    from rich.console import Console  # Only a terminal pays for rich.
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    console, began = Console(file=stream), time.monotonic()
    progress = _Live(total, stream, lambda line: console.print(Text(printable(line))))

    def render() -> Table:
        elapsed = format_duration(max(1, round(time.monotonic() - began)))
        words = ", ".join(filter(None, [progress.tally(), f"{progress.running} running", elapsed]))
        row = Table.grid(padding=(0, 1))
        bar = ProgressBar(total=max(total, 1), completed=progress.done, width=24)
        row.add_row(bar, Text(f"{progress.done:,}/{total:,}  {words}", no_wrap=True))
        return row

    with Live(get_renderable=render, console=console, transient=True, redirect_stdout=False, redirect_stderr=False):
        yield progress
