"""`reeval plugins`."""

import json

import click

from reeval_core import registry
from reeval_core.cli import options
from reeval_core.toolkit import printable


@click.command("plugins")
@options.json_option
def command(as_json: bool) -> None:
    """List the installed plugins. None is imported; `reeval doctor` tries that."""
    groups = {
        plugins.group.removeprefix("reeval."): [
            {
                "name": entry.name,
                "distribution": registry.distribution_of(entry),
                "summary": registry.about(entry.dist, "Summary"),
            }
            for entry in plugins.entries()
        ]
        for plugins in registry.ALL
    }
    if as_json:
        click.echo(json.dumps(groups, indent=2))
        return
    for group, entries in groups.items():
        click.secho(group, bold=True)
        widths = [max((len(entry[key]) for entry in entries), default=0) for key in ("name", "distribution")]
        said: set[str] = set()
        for entry in entries:
            # A summary is a distribution's, so it is given once, and the core's says nothing about its gateway.
            silent = group in ("layouts", "hooks") or entry["distribution"].startswith("reeval-core ")
            summary = "" if silent or entry["summary"] in said else entry["summary"]
            said.add(summary)
            line = f"  {entry['name']:{widths[0]}}  {entry['distribution']:{widths[1]}}  {summary}"
            click.echo(printable(line.rstrip()))
        if not entries:
            click.echo("  none installed")
