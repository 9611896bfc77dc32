"""`reeval run`."""

from pathlib import Path
from typing import Any

import click

from reeval_core.cli import options
from reeval_core.errors import UsageError
from reeval_core.workflows import Ran, Selection, load_project, make_plan, report_plan, report_run, run_plan
from reeval_core.workflows.output import results_only
from reeval_core.workflows.resume import resume


@click.command("run")
@options.filters_argument
@options.config_option
@options.profile_option
@options.harness_option
@options.case_option
@options.tag_option
@click.option("--runs", type=click.IntRange(min=1), metavar="N", help="Attempts for each cell and case.")
@click.option("--until-decided", is_flag=True, help="Treat the runs as a cap, and stop each comparison once decided.")
@options.concurrency_option
@click.option("--executor", metavar="KIND[:ADDRESS]", help="Run the attempts on this executor's workers, or `local`.")
@click.option("--seed", type=int, metavar="N", help="Fixes the order of cases and the fake's flakes.")
@click.option("--dry-run", is_flag=True, help="Print the plan and its notes, and run nothing.")
@options.keep_failed_option
@options.record_model_option
@click.option(
    "--resume",
    "resumed",
    is_flag=False,
    flag_value="latest",
    metavar="[RUN]",
    help="Finish a run: what is missing, and its infra errors.",
)
@options.json_option
@options.verbose_option
def command(
    config: Path | None,
    concurrency: int | None,
    executor: str | None,
    seed: int | None,
    dry_run: bool,
    keep_failed: bool,
    record_model: bool,
    resumed: str | None,
    as_json: bool,
    **chosen: Any,
) -> int:
    """Run the evals and report what helped. FILTER is part of an eval's path or name."""
    selection = Selection(**chosen)
    if resumed and dry_run:
        raise UsageError("--dry-run can't go with --resume. `reeval show` says what a run still lacks.")
    with results_only():
        if resumed:
            asked = {**chosen, "seed": seed, "record_model": record_model}
            ran: Ran | None = resume(
                resumed, config, asked, concurrency=concurrency, executor=executor, keep_failed=keep_failed
            )
        else:
            plan = make_plan(load_project(config), selection, seed=seed, concurrency=concurrency, executor=executor)
            ran = None if dry_run else run_plan(plan, keep_failed=keep_failed, record_model=record_model)
    if ran is None:
        report_plan(plan, as_json=as_json)
        return 0
    report_run(ran, as_json=as_json)
    return ran.exit_code
