"""`reeval skill`."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
from attrs import fields_dict

from reeval_core import Config, UsageError
from reeval_core.cli.options import (
    case_option,
    concurrency_option,
    config_option,
    harness_option,
    json_option,
    keep_failed_option,
    profile_option,
    record_model_option,
    verbose_option,
)
from reeval_core.toolkit import printable, read_skill, seconds
from reeval_core.workflows import Selection, report_plan, report_run, results_only, run_plan
from reeval_skill._evals_file import EVALS_FILE, has_evals, template
from reeval_skill._experiment import Request, declare
from reeval_skill._planning import COMMAND, plan_skill
from reeval_skill._versions import skill_folder


class _SkillCommand(click.Command):
    def declare(self, arguments: Sequence[str], root: Path, config: Config) -> Config:
        """What `load_project` calls: for a new run, and again for `reeval run --resume` and `reeval regrade`."""
        given = self.make_context(COMMAND, list(arguments)).params
        return declare(Request(**{name: given[name] for name in fields_dict(Request)}), root, config)


def _duration(_context: click.Context, _option: click.Parameter, text: str | None) -> str | None:
    if text is not None:
        text += "s" if text.isdecimal() else ""
        seconds(text, "--timeout")
    return text


@click.command(COMMAND, cls=_SkillCommand)
@click.argument("path")
@harness_option
@click.option("--against", metavar="PATH|REF", help="Compare with this other version: a folder or a git ref.")
@click.option("--sandbox", metavar="KIND", help="By default the config's, or an isolating one that works here.")
@click.option("--judge", metavar="KIND[:MODEL]", help="By default the config's, or a model of the agent's provider.")
@config_option
@profile_option
@case_option
@click.option("--runs", type=click.IntRange(min=1), metavar="N", help="Attempts for each prompt and arm.")
@click.option("--until-decided", is_flag=True, help="Treat the runs as a cap, and stop once there is a verdict.")
@click.option(
    "--min-lift",
    type=click.FloatRange(-1, 1),
    metavar="FRACTION",
    help="Exit 1 unless the lift is shown to be at least this.",
)
@click.option("--timeout", callback=_duration, metavar="DURATION", help="The time limit of one attempt, such as 5m.")
@concurrency_option
@click.option("--seed", type=int, metavar="N", help="Fixes the order of the prompts.")
@click.option("--dry-run", is_flag=True, help="Print the plan and what it would take, and run nothing.")
@click.option("--init", is_flag=True, help=f"Write a template to the skill's {EVALS_FILE}, and run nothing.")
@keep_failed_option
@record_model_option
@json_option
@verbose_option
def command(
    config: Path | None,
    cases: tuple[str, ...],
    runs: int | None,
    until_decided: bool,
    concurrency: int | None,
    seed: int | None,
    dry_run: bool,
    init: bool,
    keep_failed: bool,
    record_model: bool,
    as_json: bool,
    **asked: Any,
) -> int:
    """Learn whether the skill in PATH helps.

    Runs each prompt of its evals/evals.json with and without it, and has a judge that can't see the arm weigh
    each expectation. Finish a run with `reeval run --resume`, and grade it again with `reeval regrade`.
    """
    request = Request(**asked)
    folder = skill_folder(Path(request.path))
    name = read_skill(folder).name
    if init:
        _write_template(folder, name)
        return 0
    if not has_evals(folder):
        raise UsageError(
            f"the skill {name!r} has no evals. Put some in {folder / EVALS_FILE}, starting from this template, "
            f"which `reeval skill {shlex.quote(request.path)} --init` writes there:\n\n{template(name).rstrip()}"
        )
    selection = Selection(
        profile=request.profile, harnesses=request.harnesses, cases=cases, runs=runs, until_decided=until_decided
    )
    with results_only():
        plan = plan_skill(request, config, selection, seed=seed, concurrency=concurrency, needs_keys=not dry_run)
        for note in () if dry_run else plan.manifest.notes:  # While there is still time to stop it.
            click.echo(printable(note), err=True)
        ran = None if dry_run else run_plan(plan, keep_failed=keep_failed, record_model=record_model)
    if ran is None:
        report_plan(plan, as_json=as_json)
        return 0
    report_run(ran, as_json=as_json)
    return ran.exit_code


def _write_template(folder: Path, name: str) -> None:
    file = folder / EVALS_FILE
    if has_evals(folder):
        raise UsageError("this file has evals already, and was left as it is. Drop --init to run them.", file=file)
    try:
        file.parent.mkdir(exist_ok=True)
        file.write_text(template(name), encoding="utf-8")
    except OSError as error:
        raise UsageError(f"it can't be written: {error.strerror}. Check the folder's permissions.", file=file) from None
    click.echo(printable(f"Wrote {file}. Put your own prompts and expectations in it."))
