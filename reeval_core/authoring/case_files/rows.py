"""A file's rows, and the key of each."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from attrs import frozen

from reeval_core.authoring.evals import MAX_CASES
from reeval_core.errors import UsageError
from reeval_core.toolkit import did_you_mean, got

DEFAULT_KEY = "id"


def loosely(name: object) -> str:
    """A name without what people vary: `Expected Output`, `expected_output` and `expectedOutput` are one."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", str(name)).casefold())


def matches(name: object, names: Iterable[Any]) -> list[Any]:
    wanted = loosely(name)
    return [known for known in names if loosely(known) == wanted]


class Row(dict[str, Any]):
    """One case. Its names are as the file has them, and a look-up also finds them in another case or spacing."""

    def __missing__(self, name: str) -> Any:
        found = matches(name, self)
        if len(found) == 1:
            return self[found[0]]
        hint = f"It could be any of {found}." if found else did_you_mean(str(name), map(str, self))
        raise KeyError(f"this case has no {name!r}. {hint}")

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or len(matches(name, self)) == 1

    def get(self, name: str, default: Any = None, /) -> Any:
        return self[name] if name in self else default  # noqa: SIM401


@frozen
class Rows:
    """`line` gives the line of the row at an index. `names` are the keys, in a file that is a mapping of cases."""

    values: Sequence[object]
    line: Callable[[int], int | None]
    names: Sequence[object] | None = None


def check_count(count: int) -> None:
    if count > MAX_CASES:
        raise UsageError(f"this file is over the limit of {MAX_CASES:,} cases. Split it.")


def keyed(found: Rows, key: str | None) -> dict[str, Row]:
    if not found.values:
        raise UsageError("this file has no cases. Add at least one.")
    check_count(len(found.values))
    rows = []
    for index, value in enumerate(found.values):
        if not isinstance(value, dict):
            raise UsageError(
                f'each case is a mapping of names to values, such as {{"prompt": "..."}} {got(value)}',
                line=found.line(index),
            )
        rows.append(Row(value))
    if key is None and found.names is None and any(DEFAULT_KEY in row for row in rows):
        key = DEFAULT_KEY
    names = found.names or range(len(rows))
    first: dict[str, int] = {}
    for index, row in enumerate(rows):
        try:
            text = _as_key(names[index] if key is None else _value(row, key), key or "key")
        except UsageError as error:
            raise UsageError(error.message, line=found.line(index)) from None
        if (earlier := first.setdefault(text, index)) != index:
            raise UsageError(
                f"duplicate key {text!r}, first given on line {found.line(earlier)}. Give each case its own.",
                line=found.line(index),
            )
    return dict(zip(first, rows, strict=True))


def _value(row: Row, key: str) -> object:
    try:
        return row[key]
    except KeyError as error:
        raise UsageError(f"{error.args[0]} Give every case one, or name another with key=.") from None


def _as_key(value: object, name: str) -> str:
    if value is None or not str(value).strip():
        raise UsageError(f"this case's {name} is empty. Give it one, or remove the case.")
    if isinstance(value, float) and value.is_integer():  # pandas writes 12 as 12.0.
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, str | int):
        # 1.10 has become 1.1 by now, and so may no longer be the key that was written.
        raise UsageError(f"a case's {name} is text or a whole number. Put it in quotes {got(value)}")
    return unicodedata.normalize("NFC", str(value).strip())
