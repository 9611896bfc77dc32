"""The `reeval` command. Each subcommand is imported only when chosen, so `--help` stays fast."""

import atexit
import contextlib
import gc
import importlib
import io
import os
import sys
from pathlib import Path
from typing import Any, NoReturn

import click

from reeval_core.errors import InfraError, UsageError
from reeval_core.registry import COMMANDS, about

__all__ = ["main"]

# A plugin's command goes under the question that is one of its distribution's keywords.
_QUESTIONS = {
    "tasks": "What tasks can I measure on?",
    "deciding": "Should I ship this change?",
    "ablation": "Which part of it does the work?",
    "explaining": "Why does it fail?",
    "other": "Other commands:",
}
_BUILT_IN = {
    "init": ("tasks", "Write a project that runs at once."),
    "verify": ("tasks", "Prove that the evals can pass and can fail."),
    "run": ("deciding", "Run the evals and report what helped."),
    "compare": ("deciding", "Look for regressions between two runs."),
    "history": ("deciding", "List runs, and each eval's trend."),
    "regrade": ("deciding", "Grade a recorded run with today's checks."),
    "show": ("explaining", "Report on a recorded run, or on one attempt."),
    "plugins": ("other", "List the installed plugins."),
    "doctor": ("other", "Check this machine and project."),
    "clean": ("other", "Remove what ended runs left behind."),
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
        added = {entry.name: (_question_of(entry.dist), about(entry.dist, "Summary")) for entry in COMMANDS.entries()}
        commands = {name: _BUILT_IN.get(name) or added[name] for name in self.list_commands(ctx)}
        width = max(map(len, commands))
        for question, heading in _QUESTIONS.items():
            if rows := [(name.ljust(width), text) for name, (under, text) in commands.items() if under == question]:
                formatter.write(f"\n{heading}\n")
                with formatter.indentation():
                    formatter.write_dl(rows)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(130)


def _question_of(distribution: object) -> str:
    keywords = about(distribution, "Keywords").split(",")
    return next((question for question in _QUESTIONS if question in keywords), "other")


@click.group("reeval", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="reeval-core", message="reeval %(version)s")
def _reeval() -> None:
    """Evaluate coding agents, and learn whether a skill, rules, docs or an MCP server helped."""


def main() -> NoReturn:
    """Run the command line, and exit with its status."""
    if sys.flags.optimize:
        _start_again_with_asserts()
    gc.set_threshold(100_000)  # More objects than start-up makes, of which few are garbage.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    status = _status()
    # An ordinary exit would wait for the thread pools of a body that was abandoned at its time limit.
    atexit._run_exitfuncs()
    with contextlib.suppress(OSError, ValueError):
        sys.stderr.flush()
    os._exit(status)


def _status() -> int:
    """Run the command, and turn a user's mistake into one message."""
    sys.stdout, sys.stderr = (stream or io.StringIO() for stream in (sys.stdout, sys.stderr))
    try:
        try:
            return int(_reeval.main(prog_name="reeval", standalone_mode=False) or 0)
        finally:
            sys.stdout.flush()
    except SystemExit as request:
        if isinstance(request.code, int):
            return request.code
        return _say(str(request.code), 2) if request.code else 0
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message(), err=True)
        return 2
    except click.ClickException as error:
        context = getattr(error, "ctx", None)
        return _say(f"{error.format_message()} See `{context.command_path if context else 'reeval'} --help`.", 2)
    except click.Abort:
        return 130
    except UsageError as error:
        if error.file is not None and Path(error.file).is_relative_to(Path.cwd()):
            error.file = Path(error.file).relative_to(Path.cwd())
        return _say(str(error), 2)
    except BrokenPipeError:
        return 141
    except (InfraError, OSError) as error:
        return _say(str(error), 3)


def _start_again_with_asserts() -> NoReturn:
    """`python -O` would drop the asserts of whatever an eval imports, and so pass bad work."""
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONOPTIMIZE"}
    command = [sys.executable, "-P", "-m", "reeval_core", *sys.argv[1:]]
    if sys.platform == "win32":  # There, exec doesn't keep the process.
        sys.exit(os.spawnve(os.P_WAIT, sys.executable, [f'"{word}"' for word in command], variables))
    os.execve(sys.executable, command, variables)


def _say(message: str, status: int) -> int:
    from reeval_core.toolkit import printable

    with contextlib.suppress(OSError):
        click.echo(f"reeval: {printable(message)}", err=True)
    return status
