"""Looks up secrets' values: in the environment, then `.env.local`, then `.env`."""

import functools
import os
import re
from pathlib import Path

from reeval_core.errors import UsageError
from reeval_core.toolkit import read_text

_FILES = (".env.local", ".env")
_ENTRY = re.compile(
    r"""\s*(?:\#.*|(?:export[ \t]+)?(?P<name>[\w.-]+)[ \t]*(?:=
    (?:[ \t]*"(?P<double>(?:\\.|[^"\\])*)"|[ \t]*'(?P<single>[^']*)'|(?![ \t]*["'])(?P<bare>.*?)))?
    (?:[ \t]+\#.*)?)[ \t]*(?:\n|\Z)""",
    re.VERBOSE,
)


class SecretValues:
    """`found` holds every value that was looked up, so that all of them can be kept out of the record."""

    def __init__(self, root: Path):
        self._root = root
        self.found: dict[str, str] = {}

    @functools.cached_property
    def _from_files(self) -> dict[str, str]:
        files = [self._root / name for name in reversed(_FILES)]
        return {name: value for file in files if file.is_file() for name, value in _read(file).items() if value}

    def get(self, name: str) -> str | None:
        if value := os.environ.get(name) or self._from_files.get(name):
            self.found[name] = value
        return value

    def missing(self, names: str) -> str:
        return f"{names} is not set. Set it in the environment, or in .env.local beside the config."


def _read(file: Path) -> dict[str, str]:
    text, values, position = read_text(file).rstrip(), {}, 0
    while position < len(text):
        if not (entry := _ENTRY.match(text, position)):
            line = text.count("\n", 0, len(text) - len(text[position:].lstrip())) + 1
            # The line isn't echoed, as it may hold a key.
            raise UsageError("this line is not NAME=value, or a quote in it is never closed.", file=file, line=line)
        position = entry.end()
        if entry["double"] is not None:
            values[entry["name"]] = re.sub(r'\\([n"\\])', lambda m: "\n" if m[1] == "n" else m[1], entry["double"])
        elif entry["name"]:
            values[entry["name"]] = entry["single"] or (entry["bare"] or "").strip()
    return values
