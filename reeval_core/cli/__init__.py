"""The `reeval` command. Each subcommand is imported only when chosen, so `--help` stays fast."""

import atexit
import gc
import importlib
import io
import sys
from pathlib import Path
from typing import Any

import click

from reeval_core.errors import InfraError, UsageError
from reeval_core.registry import COMMANDS, about

__all__ = ["main"]

_BUILT_IN = {
    "run": "Run the evals and report what helped.",
    "verify": "Prove that the evals can pass and can fail.",
    "show": "Report on a recorded run, or on one attempt.",
    "history": "List runs, and each eval's trend.",
    "compare": "Look for regressions between two runs.",
    "regrade": "Grade a recorded run with today's checks.",
    "init": "Write a project that runs at once.",
    "plugins": "List the installed plugins.",
    "doctor": "Check this machine and project.",
    "clean": "Remove what ended runs left behind.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(dict.fromkeys([*_BUILT_IN, *COMMANDS.names()]))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name in _BUILT_IN:
            command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        else:
            command = COMMANDS.load(cmd_name, also=_BUILT_IN)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        added = {e.name: about(e.dist, "Summary") for e in COMMANDS.entries()}
        with formatter.section("Commands"):
            formatter.write_dl([(name, _BUILT_IN.get(name) or added[name]) for name in self.list_commands(ctx)])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(130)


@click.group("reeval", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="reeval-core", message="reeval %(version)s")
def _reeval() -> None:
    """Evaluate coding agents, and learn whether a skill, rules, docs or an MCP server helped."""


def main() -> None:
    """Run the command line, and turn a user's mistake into one message and exit status 2."""
    # Start-up makes many objects and no garbage, and at exit nothing is worth collecting.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        sys.exit(_reeval.main(prog_name="reeval", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message(), err=True)
        sys.exit(2)
    except click.ClickException as error:
        context = getattr(error, "ctx", None)
        _stop(f"{error.format_message()} See `{context.command_path if context else 'reeval'} --help`.", 2)
    except click.Abort:
        sys.exit(130)
    except UsageError as error:
        if error.file is not None and Path(error.file).is_relative_to(Path.cwd()):
            error.file = Path(error.file).relative_to(Path.cwd())
        _stop(str(error), 2)
    except InfraError as error:
        _stop(str(error), 3)


def _stop(message: str, status: int) -> None:
    from reeval_core.toolkit import printable

    click.echo(f"reeval: {printable(message)}", err=True)
    sys.exit(status)
