"""Reads an agent's JSON, in which any part may be missing or of another type."""

from collections.abc import Sequence
from typing import Any

from reeval_kit_agent import Record

_DEPTH = 4


def mapping(value: object) -> Record:
    return value if isinstance(value, dict) else {}


def mappings(value: object) -> list[Record]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def find(value: object, keys: Sequence[str], kinds: type | tuple[type, ...] = str) -> Any:
    """The value nearest the top that is under one of these keys and of one of these types, or `None`."""
    level = [mapping(value)]
    for _ in range(_DEPTH):
        for found in (part.get(key) for part in level for key in keys):
            if isinstance(found, kinds):
                return found
        level = [inner for part in level for inner in part.values() if isinstance(inner, dict)]
    return None
