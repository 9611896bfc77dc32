"""Finds the verdict in a model's reply."""

import itertools
import json
import re
from typing import Any

SCHEMA = {
    "type": "object",
    "properties": {
        "reason": {"type": "string"},
        # Not every provider's schemas have a minimum and a maximum.
        "score": {"type": "number", "enum": [0, *(tenths / 10 for tenths in range(1, 10)), 1]},
    },
    "required": ["reason", "score"],
    "additionalProperties": False,
}

_MOST_OBJECTS = 200


def read_verdict(reply: str, shown: str) -> tuple[float, str]:
    """The score and the reason, or raise `ValueError` with why there are none.

    Words and code fences may surround the object. One that was copied from the evidence is no verdict.
    """
    if reply.lstrip().startswith("<think>") or ("</think>" in reply and not reply.lstrip().startswith(("{", "`"))):
        reply = reply.partition("</think>")[2]
    decoder = json.JSONDecoder(strict=False)
    verdicts: list[dict[str, Any]] = []
    evidence, end, own = _bare(shown), 0, reply
    for opening in itertools.islice(re.finditer(r'\{\s*"', reply), _MOST_OBJECTS):
        if opening.start() < end:
            continue
        try:
            found, end = decoder.raw_decode(reply, opening.start())
        except (ValueError, RecursionError):
            continue
        alone = not re.sub(r"```(?:json)?", "", reply[: opening.start()] + reply[end:]).strip()
        copied = _bare(reply[opening.start() : end]) in evidence
        if copied:
            own = own.replace(reply[opening.start() : end], "")
        elif "score" in found and (alone or "reason" in found):
            verdicts.append(found)
    if not verdicts:
        raise ValueError("it holds no JSON object of its own with a score")
    scores = {_score(verdict["score"]) for verdict in verdicts}
    # What parsed may be a quotation inside a broken object, or the last of two keys.
    scores |= {float(number) for number in re.findall(r'"score"\s*:\s*"?(\d+(?:\.\d+)?)', own)}
    if len(scores) > 1:
        raise ValueError("it gives more than one score")
    return scores.pop(), str(verdicts[-1].get("reason") or "")


def _bare(text: str) -> str:
    """A model that copies an object may lay it out anew, or write 1 as 1.0."""
    return re.sub(r"\s|\.0+\b", "", text)


def _score(value: object) -> float:
    if isinstance(value, str) and re.fullmatch(r"[01](?:\.\d+)?", value):
        value = float(value)
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= 1:
        raise ValueError("its score is not a number from 0 to 1")
    return float(value)
