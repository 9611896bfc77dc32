"""What the commands that run attempts print."""

import contextlib
import json
import os
import sys
from collections.abc import Iterator

from reeval_core.planning.plan import Plan
from reeval_core.reporting.documents import write_json
from reeval_core.reporting.outputs import print_summary, write_step_summary
from reeval_core.workflows.execute import Ran


@contextlib.contextmanager
def results_only() -> Iterator[None]:
    """Inside this block, what any program writes to standard output goes to stderr."""
    if sys.__stdout__ is None:
        yield
        return
    sys.stdout.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(kept, 1)
        os.close(kept)


def report_run(ran: Ran, *, as_json: bool = False) -> None:
    """Print a run's report, and add it to the job's summary on GitHub."""
    if as_json:
        write_json(ran.summary, sys.stdout)
    else:
        print_summary(ran.summary)
    write_step_summary(ran.summary)


def report_plan(plan: Plan, *, as_json: bool = False) -> None:
    """Print what `--dry-run` shows."""
    from reeval_core.reporting.plan_report import plan_document, print_plan  # No other run needs the forecasts.

    if as_json:
        print(json.dumps(plan_document(plan.manifest, plan.project.root), indent=2))
    else:
        print_plan(plan.manifest, plan.project.root)
