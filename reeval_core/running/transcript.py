"""Builds `transcript.jsonl`."""

import functools
import json
import time
from typing import Any

import attrs

from reeval_core.protocols import OUTPUT_LIMIT, Event, TurnRecord
from reeval_core.running.redaction import Redactor
from reeval_core.toolkit import shorten, to_data
from reeval_core.toolkit.json_data import camel_case

TEXT_LIMIT = 2 * OUTPUT_LIMIT
"""Characters kept of any one text in an event."""

TRANSCRIPT_LIMIT = 64 * 1024 * 1024


def timestamp(moment: float) -> str:
    whole, milliseconds = divmod(int(moment * 1000), 1000)
    return f"{_second(whole)}.{milliseconds:03}Z"


@functools.lru_cache(maxsize=4)
def _second(moment: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(moment))


class Transcript:
    """Times count from the first prompt, and an event's is when it began."""

    def __init__(self, redactor: Redactor):
        self._redactor = redactor
        self._lines: list[str] = []
        self._size = 0
        self._encode = json.JSONEncoder(
            separators=(",", ":"), ensure_ascii=False, default=lambda value: redactor.text(str(value))
        ).encode
        self._start: tuple[float, float] | None = None

    def _when(self, ago_ms: int = 0) -> dict[str, Any]:
        self._start = self._start or (time.time(), time.monotonic())
        at_ms = max(0, int((time.monotonic() - self._start[1]) * 1000) - ago_ms)
        return {"ts": timestamp(self._start[0] + at_ms / 1000), "atMs": at_ms}

    def _add(self, entry: dict[str, Any]) -> None:
        line = self._encode(entry)
        self._lines.append(line)
        self._size += len(line)

    def prompt(self, turn: int, text: str, checks_before: int = 0) -> None:
        earlier = {"checksBefore": checks_before} if turn or checks_before else {}
        self._add({**self._when(), "turn": turn, "type": "prompt", "text": self._redactor.text(text), **earlier})

    def event(self, turn: int, event: Event) -> bool:
        """Add an event, and return false once the transcript is full."""
        if self._size > TRANSCRIPT_LIMIT:
            return False
        entry = {"turn": turn, **self._when(event.duration_ms), "type": event.type}
        for field in attrs.fields(type(event)):
            value = self._redactor.data(getattr(event, field.name))
            entry[camel_case(field.name)] = shorten(value, TEXT_LIMIT) if isinstance(value, str) else value
        self._add(entry)
        if self._size > TRANSCRIPT_LIMIT:
            mark = f"[reeval cut the events after the first {TRANSCRIPT_LIMIT // 2**20} MiB]"
            self._add({"turn": turn, **self._when(), "type": "text", "text": mark, "durationMs": 0})
        return True

    def turn_end(self, turn: int, record: TurnRecord) -> None:
        known = {"model": record.model, "usage": record.usage and to_data(record.usage)}
        reported = {key: value for key, value in known.items() if value}
        ending = {"type": "turn-end", "status": record.status, **reported, "durationMs": record.duration_ms}
        self._add({**self._when(), "turn": turn, **ending})

    def take(self) -> bytes:
        """The lines added since the last call."""
        lines, self._lines = self._lines, []
        text = "".join(f"{line}\n" for line in lines)
        if not text.isascii():  # Some readers take these for the end of a line.
            text = text.replace("\u2028", "\\u2028").replace("\u2029", "\\u2029").replace("\x85", "\\u0085")
        return text.encode(errors="backslashreplace")
