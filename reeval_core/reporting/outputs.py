"""Where a run's report goes: the terminal, Markdown, and a GitHub job's summary."""

import os

import click

from reeval_core.reporting.markup import to_markdown
from reeval_core.reporting.run_report import blocks
from reeval_core.reporting.terminal import print_blocks
from reeval_core.stats import Summary
from reeval_core.toolkit import printable


def print_summary(summary: Summary) -> None:
    """Print a run's report to stdout."""
    print_blocks(blocks(summary))


def markdown(summary: Summary) -> str:
    """A run's report as Markdown that fits a pull request comment."""
    return to_markdown(blocks(summary))


def write_step_summary(summary: Summary) -> None:
    """Append a run's report to the file that `GITHUB_STEP_SUMMARY` names, if it is set."""
    if os.environ.get("GITHUB_STEP_SUMMARY"):
        append_to_step_summary(markdown(summary))


def append_to_step_summary(text: str) -> None:
    """A summary that can't be written is worth a warning, but not the run's result."""
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with open(path, "a", encoding="utf-8") as file:
                file.write(f"\n{text}")
        except OSError as error:
            warning = f"reeval: GITHUB_STEP_SUMMARY names {path}, which can't be written: {error.strerror}."
            click.echo(printable(warning), err=True)
