"""`reeval compare`: regressions between two runs."""

import math
from pathlib import Path

import click

from reeval_core.cli.options import config_option, json_option
from reeval_core.errors import UsageError
from reeval_core.records import find_run, project_root, read_record
from reeval_core.reporting import documents, regression_report
from reeval_core.reporting.markup import to_markdown
from reeval_core.reporting.outputs import append_to_step_summary
from reeval_core.reporting.terminal import print_blocks, utf8_stdout
from reeval_core.stats.regression import compare_runs


def _fraction(_context: click.Context, _option: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    try:
        value = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        value = math.nan
    if not 0 <= value < 1:  # No rate can fall by more than 1, so that would be a gate that never fails.
        raise UsageError(f"--max-drop takes a fraction from 0 to under 1, such as 0.1 or 10% (got {text!r}).")
    return value


@click.command("compare")
@click.argument("base", default="latest~1")
@click.argument("head", default="latest")
@click.option("--fail-on-regression", is_flag=True, help="Exit 1 if a cell or the suite is worse beyond noise.")
@click.option(
    "--max-drop",
    callback=_fraction,
    metavar="X",
    help="Exit 1 if a cell's pass rate fell by more than X (0.1 or 10%), noise or not.",
)
@json_option
@click.option("--md", is_flag=True, help="Print Markdown, for a pull request comment.")
@config_option
def command(
    base: str, head: str, fail_on_regression: bool, max_drop: float | None, as_json: bool, md: bool, config: Path | None
) -> int:
    """Look for regressions between two runs.

    BASE (by default `latest~1`) and HEAD (`latest`) are each `latest~N`, the start of an id, or a record's folder.
    """
    if as_json and md:
        raise UsageError("--json and --md are different formats. Choose one.")
    root = project_root(config)
    found = compare_runs(read_record(find_run(root, base)), read_record(find_run(root, head)))
    blocks = list(regression_report.blocks(found, fail_on_regression=fail_on_regression, max_drop=max_drop))
    if as_json:
        data = regression_report.comparison_document(found, fail_on_regression=fail_on_regression, max_drop=max_drop)
        click.echo(documents.dumps(data))
    elif md:
        click.echo(to_markdown(blocks), utf8_stdout(), nl=False)
    else:
        print_blocks(blocks)
    append_to_step_summary(to_markdown(blocks))
    return found.exit_code(fail_on_regression=fail_on_regression, max_drop=max_drop)
