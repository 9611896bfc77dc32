"""Reads a YAML or TOML config. `kind` names a helper, and the other keys are its arguments."""

import inspect
import re
import tomllib
import typing
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import attrs

from reeval_core import registry
from reeval_core.authoring.config import Budget, Config, compare
from reeval_core.authoring.environment import Environment
from reeval_core.authoring.sources import Mcp, Skill, directory, git, secret
from reeval_core.errors import UsageError
from reeval_core.protocols import Executor, Gateway, Harness, Judge, Layout, Sandbox
from reeval_core.toolkit import did_you_mean, got, parse_yaml, read_text
from reeval_core.toolkit.arguments import check_arguments, signature_of
from reeval_core.toolkit.paths import here, named_in
from reeval_core.toolkit.text import quoted_line

_Reader = Callable[[Any], Any]

_PLUGINS: dict[object, registry.Registry] = {
    Harness: registry.HARNESSES,
    Sandbox: registry.SANDBOXES,
    Judge: registry.JUDGES,
    Gateway: registry.GATEWAYS,
    Layout: registry.LAYOUTS,
    Executor: registry.EXECUTORS,
}


def read_data_config(file: Path) -> Config:
    text = read_text(file)
    try:
        data = tomllib.loads(text) if file.suffix.lower() == ".toml" else parse_yaml(text, file)
    except tomllib.TOMLDecodeError as error:
        line = int(found[1]) if (found := re.search(r"at line (\d+)", str(error))) else None
        raise UsageError(
            f"this is not valid TOML: {error}. Fix that line.{quoted_line(text, line)}", file=file
        ) from None
    except RecursionError:
        raise UsageError("this is nested too deeply. Flatten it.", file=file) from None
    try:
        with named_in(file):
            config: Config = _config({} if data is None else data)
    except _Misplaced as error:
        raise UsageError(f"{error.keys.lstrip('.')}: {error.message}", file=file) from None
    except UsageError as error:
        raise error.at(file) from None
    return config


def build_plugin(plugins: registry.Registry, data: Any) -> Any:
    """Call a plugin's factory. `data` is its kind alone, or a mapping of `kind` and its options."""
    kind, options = _split_kind({"kind": data} if isinstance(data, str) else data, plugins.names())
    factory = plugins.load(kind)
    try:
        plugin = _call(factory, options)
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(f"the {plugins.noun} {kind!r} refused its options: {type(error).__name__}: {error}") from None
    return plugin


class _Misplaced(UsageError):
    keys = ""


@contextmanager
def _under(key: str) -> Iterator[None]:
    """Name the key in an error, as in `environment.skills[0]`."""
    try:
        yield
    except UsageError as error:
        placed = _Misplaced(error.message)
        placed.keys = key + getattr(error, "keys", "")
        raise placed from None


def _mapping(data: Any) -> Mapping[str, Any]:
    if not isinstance(data, Mapping):
        raise UsageError(f"this takes a mapping of keys to values {got(data)}")
    return {str(key): value for key, value in data.items()}


def _split_kind(data: Any, kinds: list[str]) -> tuple[str, dict[str, Any]]:
    options = dict(_mapping(data)) if isinstance(data, Mapping) else {}
    kind = options.pop("kind", None)
    if not isinstance(kind, str):
        raise UsageError(
            f"this needs a `kind`, as in {{kind: ...}}. The kind is one of: {', '.join(kinds)} {got(data)}"
        )
    return kind, options


def _call(helper: Callable[..., Any], data: Any, readers: Mapping[str, _Reader] | None = None) -> Any:
    signature, hints = signature_of(helper)
    options: dict[str, Any] = {}
    for key, value in _mapping(data).items():
        name = re.sub(r"(?<=[a-z])[A-Z]", lambda capital: f"_{capital[0].lower()}", key)
        if name in options:
            raise UsageError(f"the option {name!r} is given twice, in two spellings. Keep one of them.")
        if value is not None or name not in signature.parameters:
            with _under(f".{key}"):
                options[name] = readers[name](value) if readers and name in readers else _typed(value, hints.get(name))
    args: list[Any] = []
    names = list(signature.parameters)
    for position, name in enumerate(names):
        if signature.parameters[name].kind is inspect.Parameter.VAR_POSITIONAL and name in options:
            if not isinstance(rest := options.pop(name), list):
                raise UsageError(f"{name} takes a list {got(rest)}")
            if missing := [before for before in names[:position] if before not in options]:
                raise UsageError(f"the key {missing[0]!r} is missing. Add it.")
            args = [*(options.pop(before) for before in names[:position]), *rest]
    check_arguments(helper, getattr(helper, "__qualname__", "this"), tuple(args), options)
    return helper(*args, **options)


def _typed(value: Any, hint: Any) -> Any:
    """Build what a parameter's type asks for and data can't spell: a plugin, an attrs value or a path."""
    wanted = (hint, *typing.get_args(hint))
    if isinstance(value, Mapping):
        for part in wanted:
            if part in _PLUGINS and "kind" in value:
                return build_plugin(_PLUGINS[part], value)
        if not any((typing.get_origin(part) or part) in (dict, typing.get_origin(typing.Mapping)) for part in wanted):
            return next((_call(part, value) for part in wanted if isinstance(part, type) and attrs.has(part)), value)
    return here(value) if isinstance(value, str) and Path in wanted and str not in wanted else value


def _each(read: _Reader) -> _Reader:
    def read_list(data: Any) -> Any:
        if not isinstance(data, list):
            return [read(data)]
        items = []
        for index, item in enumerate(data):
            with _under(f"[{index}]"):
                items.append(read(item))
        return items

    return read_list


def _values(read: _Reader) -> _Reader:
    def read_mapping(data: Any) -> Any:
        values = {}
        for key, value in _mapping(data).items():
            with _under(f".{key}"):
                values[key] = None if value is None else read(value)
        return values

    return read_mapping


def _one_of(helpers: Mapping[str, Callable[..., Any]], *, or_text: bool = False, **readers: _Reader) -> _Reader:
    def read(data: Any) -> Any:
        if or_text and not isinstance(data, Mapping):
            return _text(data)
        kind, options = _split_kind(data, list(helpers))
        if kind not in helpers:
            raise UsageError(f"unknown kind {kind!r}. {did_you_mean(kind, helpers)}")
        return _call(helpers[kind], options, readers)

    return read


def _text(data: Any) -> Any:
    if isinstance(data, bool | float | list):  # `1.10` has lost its zero by now, so don't guess.
        raise UsageError(f"this takes text, so put quotes around it {got(data)}")
    return str(data) if isinstance(data, int) else data


def file(path: str) -> Path:
    """`{kind: file, path: …}` is how data spells a host file."""
    return here(path)


def _plugin(plugins: registry.Registry) -> _Reader:
    return lambda data: build_plugin(plugins, data)


_variables = _values(_one_of({"secret": secret}, or_text=True))
_ENVIRONMENT = {
    "name": _text,
    "sandbox": _plugin(registry.SANDBOXES),
    "workspace": _one_of({"git": git}, ref=_text),
    "files": _values(_one_of({"directory": directory, "file": file}, or_text=True)),
    "rules": _one_of({"file": file}, or_text=True),
    "skills": _each(_one_of({"local": Skill.local, "git": Skill.git, "inline": Skill.inline}, ref=_text)),
    "mcp": _values(
        _one_of({"stdio": Mcp.stdio, "http": Mcp.http}, args=_each(_text), env=_variables, headers=_variables)
    ),
    "env": _variables,
}


def _environment(data: Any) -> Any:
    return _call(Environment, {"name": "default", **_mapping(data)}, _ENVIRONMENT)


def _arm(data: Any) -> Any:
    if isinstance(data, str):
        raise UsageError(f"an arm is an environment, as in {{name: {data}}}, or a harness, as in {{kind: {data}}}.")
    if "kind" in _mapping(data):
        return build_plugin(registry.HARNESSES, data)
    return _call(Environment, data, _ENVIRONMENT)


def _comparison(data: Any) -> Any:
    if isinstance(data, list) and data:
        data = {"baseline": data[0], "variants": data[1:]}
    return _call(compare, data, {"baseline": _arm, "variants": _each(_arm)})


def _judge(data: Any) -> Any:
    wrapped = isinstance(data, Mapping) and list(data) == ["model"]
    return build_plugin(registry.JUDGES, data["model"] if wrapped else data)


def _config(data: Any) -> Any:
    readers = {
        "harness": _each(_plugin(registry.HARNESSES)),
        "environment": _environment,
        "compare": _comparison,
        "judge": _judge,
        "gateway": _each(_plugin(registry.GATEWAYS)),
        "budget": lambda budget: _call(Budget, budget),
        "profiles": _values(_config),
    }
    return _call(Config, data, readers)
