# docs/examples/sandbox-tutorial/nice_extras.py
"""The sandbox's part in `reeval doctor` and `reeval clean`, and a command of its own."""

import os
import shutil
from collections.abc import Iterator

import click

from reeval_core.hooks import Finding, hookimpl
from reeval_core.toolkit import abandoned_folders, end_leftovers, remove_tree


@hookimpl
def reeval_doctor() -> Iterator[Finding]:
    if program := shutil.which("nice"):
        yield Finding("nice sandbox", "ok", f"found {program}")
    else:
        yield Finding("nice sandbox", "problem", "nice is not on PATH", "Install coreutils.")


@hookimpl
def reeval_clean() -> Iterator[str]:
    for folder, owner in abandoned_folders("nice-sandbox"):
        end_leftovers(owner)
        remove_tree(str(folder))
        yield str(folder)


@click.command()
def niceness() -> None:
    """Print the niceness that the sandbox's own is added to."""
    click.echo(os.nice(0))
