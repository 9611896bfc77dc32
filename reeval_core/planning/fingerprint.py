"""Digests of values that stay the same from one process, and one checkout, to the next."""

import dataclasses
import hashlib
import inspect
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import attrs

# These change how a run is paced, and not what it measures.
_PACING = ("max_concurrent", "start_timeout")
_DEEPEST = 40


def fingerprint(value: object, root: Path | None = None) -> str:
    """Paths below `root` count as relative to it."""
    digest = hashlib.sha256()
    for piece in _pieces(value, root, ()):
        data = piece if isinstance(piece, bytes) else piece.encode(errors="backslashreplace")
        digest.update(b"%d:" % len(data))
        digest.update(data)
    return digest.hexdigest()[:16]


def _pieces(value: object, root: Path | None, inside: tuple[int, ...]) -> Iterator[str | bytes]:
    if isinstance(value, bytes):
        yield value
    elif isinstance(value, str | int | float | None):
        yield repr(value)
    elif isinstance(value, Path):
        yield (value.relative_to(root) if root and value.is_relative_to(root) else value).as_posix()
    elif id(value) in inside or len(inside) > _DEEPEST:
        yield "..."
    elif (parts := _parts(value, root)) is None:
        yield re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))
    else:
        yield "("
        for part in parts:
            yield from _pieces(part, root, (*inside, id(value)))
        yield ")"


def _parts(value: object, root: Path | None) -> list[object] | None:
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, Mapping):
        return [(key, value[key]) for key in sorted(value, key=str)]
    if isinstance(value, set | frozenset):
        return [*sorted(fingerprint(item, root) for item in value)]
    if inspect.isfunction(value):
        try:
            return [inspect.getsource(value.__code__), inspect.getclosurevars(value).nonlocals]
        except (OSError, ValueError):
            return [value.__qualname__]
    kind = type(value)
    if attrs.has(kind):
        names = [field.name for field in attrs.fields(kind) if field.eq]
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = [field.name for field in dataclasses.fields(value)]
    elif type(value).__repr__ is object.__repr__:
        names = sorted(name for name in getattr(value, "__dict__", ()) if not name.startswith("_"))
    else:
        return None
    return [type(value).__name__, *((name, getattr(value, name)) for name in names if name not in _PACING)]
