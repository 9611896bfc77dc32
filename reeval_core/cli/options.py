"""Options that several commands share."""

from pathlib import Path

import click

config_option = click.option(
    "--config",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The config file. By default, the nearest from this folder upward.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
