"""Options that several commands share. A plugin's command can use them too."""

from pathlib import Path

import click

from reeval_core.toolkit import log

__all__ = [
    "case_option",
    "concurrency_option",
    "config_option",
    "filters_argument",
    "harness_option",
    "json_option",
    "keep_failed_option",
    "profile_option",
    "record_model_option",
    "tag_option",
    "verbose_option",
]

config_option = click.option(
    "--config",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The config file. By default, the nearest from this folder upward.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
filters_argument = click.argument("filters", nargs=-1, metavar="[FILTER]...")
profile_option = click.option("--profile", metavar="NAME", help="Apply one of the config's profiles.")
case_option = click.option("--case", "cases", multiple=True, metavar="KEY", help="Only this case. Repeatable.")
tag_option = click.option("--tag", "tags", multiple=True, metavar="TAG", help="Only evals with this tag. Repeatable.")
harness_option = click.option(
    "--harness",
    "harnesses",
    multiple=True,
    metavar="KIND[:MODEL]",
    help="Use this harness: a configured one's id or kind, or any installed kind. Repeatable.",
)
concurrency_option = click.option(
    "--concurrency", type=click.IntRange(min=1), metavar="N", help="The most attempts at once."
)
keep_failed_option = click.option(
    "--keep-failed", is_flag=True, help="Leave failed attempts' sandboxes, and say how to enter them."
)
record_model_option = click.option(
    "--record-model", is_flag=True, help="Keep the model's replies, for the replay gateway."
)
verbose_option = click.option(
    "--verbose",
    "-v",
    is_flag=True,
    expose_value=False,
    callback=lambda _context, _option, wanted: log.enable() if wanted else None,
    help="Log each step to stderr.",
)
