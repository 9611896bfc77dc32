"""What the library gives back: a run's results, or a dry run's plan."""

import os
from pathlib import Path
from typing import Any

from attrs import field, frozen

from reeval_core.records import Manifest, find_run, project_root, read_record
from reeval_core.reporting.documents import document
from reeval_core.stats import Summary, summarize
from reeval_core.toolkit import HostPath


@frozen(repr=False)
class RunResult:
    """A run as its record has it. `signal` is the number of the one that stopped it.

    `warnings` are those that the command line would have printed, such as a file that wasn't collected.
    """

    summary: Summary
    signal: int | None = None
    warnings: tuple[str, ...] = ()

    @property
    def id(self) -> str:
        return self.summary.record.manifest.id

    @property
    def path(self) -> Path:
        """The record's folder."""
        return self.summary.record.path

    @property
    def exit_code(self) -> int:
        """What `reeval run` would exit with."""
        return 128 + self.signal if self.signal else self.summary.exit_code

    def to_dict(self) -> dict[str, Any]:
        """The document that `--json` prints."""
        return document(self.summary)

    def rows(self) -> list[dict[str, Any]]:
        """A flat dict for each attempt, all with the same keys: the columns of `reeval show --csv`."""
        from reeval_core.reporting.exports import attempt_rows  # A run's own report needs no XML or CSV.

        return attempt_rows(self.summary)

    def __repr__(self) -> str:
        return f"<RunResult {self.id}: exit code {self.exit_code}, {self.summary.counts}>"


@frozen
class DryRun:
    """A plan that wasn't run, and so has no record and no rows. The `settled` attempts would cost nothing."""

    manifest: Manifest = field(repr=False)
    root: Path
    warnings: tuple[str, ...] = ()
    settled: frozenset[str] = field(default=frozenset(), repr=False)
    exit_code: int = 0

    def to_dict(self) -> dict[str, Any]:
        """The document that `--dry-run --json` prints."""
        from reeval_core.reporting.plan_report import plan_document  # No other run needs the forecasts.

        return plan_document(self.manifest, self.root, self.settled)

    def rows(self) -> list[dict[str, Any]]:
        return []


def load_result(run: HostPath = "latest", *, root: HostPath | None = None) -> RunResult:
    """The result of a stored run: `latest`, `latest~1`, the start of an id, or a record's folder.

    `root` is the project's folder; by default, the nearest from the current one upward.
    """
    folder = find_run(project_root() if root is None else Path(root).expanduser().resolve(), os.fspath(run))
    return RunResult(summarize(read_record(folder)))
