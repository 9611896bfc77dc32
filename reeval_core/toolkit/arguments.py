"""Checks a helper's arguments against its signature, for Python and data configs alike."""

import difflib
import functools
import inspect
import math
import re
import reprlib
import types
import typing
import unicodedata
from collections import abc
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from os import PathLike
from typing import Any, Literal, ParamSpec, TypeVar

from reeval_core.errors import UsageError

P = ParamSpec("P")
T = TypeVar("T")

_WORDS: dict[object, str] = {
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    timedelta: "a timedelta",
    PathLike: "a path",
    abc.Callable: "a function",
    **dict.fromkeys((list, tuple, abc.Sequence, abc.Iterable), "a list"),
    **dict.fromkeys((dict, abc.Mapping), "a mapping"),
}

_MOST_CHOICES = 24
# A plugin that subclasses no protocol, and is older than these members, still fits.
_ADDED_MEMBERS = {
    "calls_from_host",
    "compares",
    "examiner",
    "sees_files",
    "model_notes",
    "prebuilds",
    "reports_tools",
    "review_extras",
    "takes_extras",
    "takes_mcp",
}

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 80


def got(value: object) -> str:
    """The end of a message about a wrong value."""
    return f"(got {_brief.repr(value)})"


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence with the nearest choice, or with all of them where none is near."""
    known = sorted(choices)
    if near := difflib.get_close_matches(word.lower(), known, n=1):
        return f"Did you mean {near[0]!r}?"
    more = f" and {len(known) - _MOST_CHOICES:,} more" if len(known) > _MOST_CHOICES else ""
    return f"Choose from: {', '.join(known[:_MOST_CHOICES])}{more}." if known else "There are none."


def loosely(name: object) -> str:
    """A name without what people vary: `Expected Output`, `expected_output` and `expectedOutput` are one."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", str(name)).casefold())


def matches(name: object, names: Iterable[Any]) -> list[Any]:
    wanted = loosely(name)
    return [known for known in names if loosely(known) == wanted]


def check_range(name: str, value: float | None, low: float, high: float = math.inf) -> None:
    """Refuse a number outside the closed range. `None` passes."""
    if value is not None and not (low <= value <= high and math.isfinite(value)):
        wanted = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise UsageError(f"{name} must be {wanted} {got(value)}")


def checked(helper: Callable[P, T]) -> Callable[P, T]:
    """Make a function or class raise `UsageError` for an unknown, missing or wrongly typed argument."""
    if isinstance(helper, type):
        helper.__init__ = checked(helper.__init__)  # type: ignore[misc]
        return helper
    name = helper.__qualname__.removesuffix(".__init__").replace("EvalContext.", "c.")

    @functools.wraps(helper)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        check_arguments(helper, name, args, kwargs)
        return helper(*args, **kwargs)

    return call


@functools.cache
def signature_of(helper: Callable[..., object]) -> tuple[inspect.Signature, Mapping[str, Any]]:
    """Its signature, and the type of each parameter that has one."""
    try:
        hints = typing.get_type_hints(helper.__init__ if isinstance(helper, type) else helper)  # type: ignore[misc]
    except (NameError, TypeError):
        hints = {}
    return inspect.signature(helper), hints


def check_arguments(
    helper: Callable[..., object], name: str, args: tuple[object, ...], kwargs: Mapping[str, object]
) -> None:
    """Raise `UsageError` unless `helper` can be called this way."""
    signature, hints = signature_of(helper)
    parameters = signature.parameters
    if kwargs and not any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
        options = [key for key, p in parameters.items() if key != "self" and p.kind is not p.VAR_POSITIONAL]
        for key in kwargs:
            if key not in options:
                raise UsageError(f"{name}() has no option {key!r}. {did_you_mean(key, options)}")
    try:
        bound = signature.bind(*args, **kwargs)
    except TypeError as error:
        raise UsageError(f"{name}(): {error}") from None
    for key, value in bound.arguments.items():
        kind = parameters[key].kind
        if kind is not inspect.Parameter.VAR_KEYWORD:
            for item in value if kind is inspect.Parameter.VAR_POSITIONAL else [value]:
                if not fits(item, hint := hints.get(key, Any)):
                    raise UsageError(f"{name}({key}=...) takes {_describe(hint)} {got(item)}{_advice(item, hint)}")


def fits(value: object, hint: Any) -> bool:
    if hint is Any or hint is type(value):
        return True
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return any(fits(value, part) for part in parts)
    if origin is Literal:
        return any(type(value) is type(part) and value == part for part in parts)
    base = origin or hint
    if not isinstance(base, type):
        return True
    if base in (int, float):
        return isinstance(value, int | base) and not isinstance(value, bool)
    if getattr(base, "_is_protocol", False):
        return not isinstance(value, type) and not _lacking(value, base)
    if isinstance(value, Mapping) and base in (dict, abc.Mapping):
        return not parts or all(fits(k, parts[0]) and fits(v, parts[1]) for k, v in value.items())
    if base in (list, tuple, abc.Sequence):
        if not isinstance(value, abc.Sequence) or isinstance(value, str | bytes):
            return False
        uniform = len(parts) == 1 or Ellipsis in parts
        return not uniform or all(fits(item, parts[0]) for item in value)
    return isinstance(value, base)


def _lacking(value: object, protocol: type) -> list[str]:
    members = {*vars(protocol), *inspect.get_annotations(protocol)} - _ADDED_MEMBERS
    return sorted(member for member in members if not member.startswith("_") and not hasattr(value, member))


def _advice(value: object, hint: Any) -> str:
    protocols = [part for part in (hint, *typing.get_args(hint)) if getattr(part, "_is_protocol", False)]
    if hint is str and inspect.isfunction(value):
        return ". If this is a decorator, give it its arguments in brackets."
    if protocols and (inspect.isfunction(value) or isinstance(value, type)):
        return f". Call it: {value.__name__}()."
    if protocols and any(hasattr(value, method) for method in ("start", "grade", "offer")):
        name, lacking = protocols[0].__name__, ", ".join(_lacking(value, protocols[0]))
        return f", which lacks {lacking}. Subclassing reeval_core.protocols.{name} supplies the defaults."
    return ""


def _describe(hint: Any) -> str:
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return " or ".join(dict.fromkeys(_describe(part) for part in parts if part is not type(None)))
    if origin is Literal:
        return " or ".join(repr(part) for part in parts)
    base = origin or hint
    name = getattr(base, "__name__", "value")
    word = _WORDS.get(base) or getattr(base, "_made_by", None) or (f"{'an' if name[0] in 'AEIOU' else 'a'} {name}")
    items = [part for part in parts if part is not Ellipsis]
    if word in ("a list", "a mapping") and items and items[-1] not in (Any, object):
        return f"{word} (each {'item' if word == 'a list' else 'value'} {_describe(items[-1])})"
    return word
