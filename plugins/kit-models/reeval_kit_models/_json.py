"""Lenient access to JSON from agents and providers: a part of the wrong type reads as empty."""

import json
import math
from collections.abc import Iterator
from typing import Any

Object = dict[str, Any]


def parse(data: bytes | str) -> Any:
    """The parsed value, or `None` if it isn't JSON."""
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        return None


def dig(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def mapping(value: Any, *keys: str) -> Object:
    found = dig(value, *keys)
    return found if isinstance(found, dict) else {}


def objects(value: Any, *keys: str) -> list[Object]:
    found = dig(value, *keys)
    return [item for item in found if isinstance(item, dict)] if isinstance(found, list) else []


def text(value: Any, *keys: str) -> str:
    found = dig(value, *keys)
    return found if isinstance(found, str) else ""


def count(value: Any, *keys: str) -> int:
    return int(amount(value, *keys) or 0)


def amount(value: Any, *keys: str) -> float | None:
    found = dig(value, *keys)
    return float(found) if type(found) in (int, float) and 0 <= found < 1e15 and math.isfinite(found) else None


def content_text(content: Any) -> str:
    """The words of a content field, which is text or a list of parts."""
    if isinstance(content, str):
        return content
    return "\n".join(filter(None, (text(part, "text") for part in objects(content))))


def strings(value: Any) -> Iterator[str]:
    """Every text value at any depth, in order."""
    pending = [value]
    while pending:
        match pending.pop():
            case str(found):
                yield found
            case dict(found):
                pending.extend(reversed(found.values()))
            case list(found):
                pending.extend(reversed(found))
