"""Pins the public names, their signatures and the command line. Run this file to write the pin anew."""

import importlib
import inspect
import re
from pathlib import Path

import attrs
import click

from reeval_core.cli import _reeval

ROOT = Path(__file__).parents[1]
PIN = ROOT / "tests/fixtures/public-api.txt"
CORE = [
    "cli.options",
    "errors",
    "hooks",
    "protocols",
    "records",
    "registry",
    "reporting",
    "reporting.words",
    "stats",
    "testing",
    "toolkit",
    "workflows",
]
MODULES = [
    "reeval_core",
    *(f"reeval_core.{name}" for name in CORE),
    *sorted(path.parent.name for path in ROOT.glob("plugins/*/reeval_*/__init__.py")),
    "reeval_kit_isolation.proxy",
]


def signature(function):
    """Names, kinds and defaults. Annotations are left out, as each Python spells them differently."""
    given = inspect.signature(function)
    bare = given.replace(
        parameters=[parameter.replace(annotation=parameter.empty) for parameter in given.parameters.values()],
        return_annotation=given.empty,
    )
    return re.sub(r"<function .*? at 0x\w+>|<[^<>]* at 0x\w+>", "...", str(bare))


def described(name, value):
    if inspect.isfunction(value):
        yield f"{name}{signature(value)}"
    elif isinstance(value, type) and value.__module__.startswith("reeval"):
        own = [base for base in value.__mro__ if base.__module__.startswith("reeval")]
        made = attrs.has(value) or (not getattr(value, "_is_protocol", False) and inspect.isfunction(value.__init__))
        yield f"{name}{signature(value) if made else ''}"
        fields = set(attrs.fields_dict(value)) if attrs.has(value) else set()
        members = {member for base in own for member in (*vars(base), *inspect.get_annotations(base))} - fields
        for member in sorted(member for member in members if not member.startswith(("_", "test_"))):
            found = getattr(value, member, None)
            yield f"{name}.{member}{signature(found) if inspect.isfunction(found) else ''}"
    else:
        yield name


def commands(name, command):
    yield " ".join([name, *sorted(flag for parameter in command.params for flag in parameter.opts)])
    if isinstance(command, click.Group):
        context = click.Context(command)
        for child in sorted(command.list_commands(context)):
            yield from commands(f"{name} {child}", command.get_command(context, child))


def surface():
    for module in map(importlib.import_module, MODULES):
        for name in sorted(module.__all__):
            yield from described(f"{module.__name__}.{name}", getattr(module, name))
    yield from commands("reeval", _reeval)


def test_the_public_surface_is_as_pinned():
    assert list(surface()) == PIN.read_text().splitlines()


if __name__ == "__main__":
    PIN.write_text("".join(f"{line}\n" for line in surface()))
