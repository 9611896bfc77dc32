"""JSON, JSON Lines and YAML: finds the cases in a document, and their lines when a message needs them."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from reeval_core.authoring.case_files.rows import DEFAULT_KEY, Rows, check_count, loosely, matches
from reeval_core.errors import UsageError
from reeval_core.toolkit import did_you_mean, got, parse_yaml
from reeval_core.toolkit.yaml_data import MAX_DEPTH

_USUAL_LISTS = ("cases", "evals")
_SPACE = re.compile(r"[\s\ufeff]*")  # Files that were joined keep their byte order marks.
_BETWEEN = re.compile(r"[\s,:]*")
_PLAIN = json.JSONDecoder()
_TOO_DEEP = f"this JSON is over the limit of {MAX_DEPTH} levels. Flatten it."

# Gives the line of a value from its route: its position in each container, from the outermost in.
_Locate = Callable[[Sequence[int]], int | None]


class _RepeatedNameError(Exception):
    pass


def read_json(text: str, key: str | None, under: str | None, *, one_a_line: bool) -> Rows:
    """Either name may hold either form: one document, or one case after another."""
    starts, values = [], []
    position = _past(_SPACE, text, 0)
    while position < len(text):
        starts.append(position)
        value, position = _decode(text, position)
        values.append(value)
        check_count(len(values))
        position = _past(_SPACE, text, position)
    if len(values) > 1 or (one_a_line and under is None and isinstance(values[0], dict)):
        if under is not None:
            raise UsageError("this file has one case after another, so under= doesn't apply. Remove it.")
        return Rows(values, lambda index: _line(text, starts[index]))

    def locate(route: Sequence[int]) -> int:
        start = inner = starts[0]
        for index in route:
            _, start, inner = next(islice(_members(text, inner), index, None))
        return _line(text, start)

    return _cases_in(values[0], key, under, locate)


def read_yaml(text: str, file: Path, key: str | None, under: str | None) -> Rows:
    def locate(route: Sequence[int]) -> int | None:
        import yaml

        node: Any = yaml.compose(text, yaml.SafeLoader)
        start = node
        for index in route:
            if node.id == "mapping" and any(name.value == "<<" for name, _ in node.value):
                break  # Merged members are written somewhere else.
            start, node = node.value[index] if node.id == "mapping" else (node.value[index],) * 2
        return int(start.start_mark.line) + 1

    return _cases_in(parse_yaml(text, file), key, under, locate)


def _cases_in(document: object, key: str | None, under: str | None, locate: _Locate) -> Rows:
    route: list[int] = []
    if isinstance(document, dict) and (name := _list_name(document, key, under)) is not None:
        route, document = [list(document).index(name)], document[name]
    elif under is not None:
        raise UsageError("this file's top level has no names, so under= doesn't apply. Remove it.")

    def line(index: int) -> int | None:
        return locate([*route, index])

    if isinstance(document, dict):
        return Rows(list(document.values()), line, list(document))
    if isinstance(document, list):
        places = [place for place, value in enumerate(document) if value is not None]  # YAML's empty rows.
        return Rows([document[place] for place in places], lambda index: line(places[index]))
    if document is None:
        return Rows([], line)
    raise UsageError(f"the cases are a list, or a mapping of key to case {got(document)}", line=locate(route))


def _list_name(document: dict[Any, Any], key: str | None, under: str | None) -> Any:
    """The member that holds the cases, or `None` if every member is a case."""
    if under is not None:
        if found := [under] if under in document else matches(under, document):
            return found[0]
        raise UsageError(f"there is no {under!r} at the top of this file. {did_you_mean(under, map(str, document))}")
    usual = [name for name in document if loosely(name) in _USUAL_LISTS and isinstance(document[name], list | dict)]
    if len(usual) == 1 and (len(document) == 1 or _holds_cases(document[usual[0]])):
        return usual[0]
    if all(isinstance(value, dict) for value in document.values()):
        if document and all("0" in value and all(map(_is_row_number, value)) for value in document.values()):
            raise UsageError(
                'this file holds columns, as pandas writes them, and not cases. Save it with orient="records".', line=1
            )
        return None
    lists = [name for name, value in document.items() if isinstance(value, list) and dict in map(type, value)]
    if len(lists) == 1 and not matches(key or DEFAULT_KEY, document):
        return lists[0]
    fix = f"Say which of {lists} has them, with under=" if lists else "Name the member that has them with under="
    raise UsageError(f"it isn't clear where this file's cases are. {fix}, or put a single case in a list.", line=1)


def _holds_cases(value: list[Any] | dict[Any, Any]) -> bool:
    return isinstance(value, list) or all(isinstance(member, dict) for member in value.values())


def _is_row_number(name: object) -> bool:
    return isinstance(name, str) and name.isdecimal()


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(made := dict(pairs)) < len(pairs):
        raise _RepeatedNameError
    return made


_STRICT = json.JSONDecoder(object_pairs_hook=_object)


def _decode(text: str, start: int) -> tuple[Any, int]:
    try:
        try:
            value, end = _STRICT.raw_decode(text, start)
        except _RepeatedNameError:
            _check_depth(_PLAIN.raw_decode(text, start)[0])
            _refuse_repeated_name(text, start)
            raise
        _check_depth(value)
    except json.JSONDecodeError as error:
        raise _explained(error) from None
    except RecursionError:
        raise UsageError(_TOO_DEEP, line=_line(text, start)) from None
    except ValueError:
        raise UsageError("a number here is too long to read. Put it in quotes.", line=_line(text, start)) from None
    return value, end


def _explained(error: json.JSONDecodeError) -> UsageError:
    text, position = error.doc, error.pos
    before = text[:position].rstrip()
    if re.match(r",\s*[\]}]", rest := text[position : position + 200]):
        fix = "Remove the comma after the last item."
    elif rest.startswith(("]", "}")) and before.endswith(","):
        position, fix = len(before) - 1, "Remove the comma after the last item."
    elif rest.startswith(("//", "/*", "#")):
        fix = "JSON has no comments, so remove this one."
    elif rest.startswith("```"):
        fix = "Remove the Markdown fence around it."
    else:
        cause = f"{error.msg.removesuffix(' at')} at column {error.colno}"
        fix = f"{cause}. Look there for a missing comma, or for text that isn't in straight double quotes."
    return UsageError(f"this is not valid JSON. {fix}", line=_line(text, position))


def _check_depth(value: object) -> None:
    level: list[Any] = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return
        level = [inner for item in containers for inner in (item.values() if isinstance(item, dict) else item)]
    raise RecursionError


def _refuse_repeated_name(text: str, start: int) -> None:
    first: dict[str, int] = {}
    for name, place, inner in _members(text, start):
        if name is not None and first.setdefault(name, place) != place:
            raise UsageError(
                f"duplicate key {name!r}, first given on line {_line(text, first[name])}. Keep one of them.",
                line=_line(text, place),
            )
        if text[inner] in "[{":
            _refuse_repeated_name(text, inner)


def _members(text: str, start: int) -> Iterator[tuple[str | None, int, int]]:
    """For each member of a valid array or object: its name, where it starts, and where its value does."""
    position = _past(_BETWEEN, text, start + 1)
    while text[position] not in "]}":
        name, inner = _PLAIN.raw_decode(text, position) if text[start] == "{" else (None, position)
        inner = _past(_BETWEEN, text, inner)
        yield name, position, inner
        position = _past(_BETWEEN, text, _PLAIN.raw_decode(text, inner)[1])


def _past(skipped: re.Pattern[str], text: str, position: int) -> int:
    found = skipped.match(text, position)
    return found.end() if found else position


def _line(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1
