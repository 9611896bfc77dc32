"""What an agent did, read from its attempt's folder."""

import functools
import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from attrs import frozen
from click import unstyle

from reeval_core.protocols import SHELL_TOOL, AttemptResult
from reeval_core.records import Record
from reeval_core.toolkit import read_regular

_LARGEST_FILE = 80 * 1024 * 1024
_LAST_LINES = 12
_COMMAND_END = re.compile(r"^\[(?:exit (-?\d+)|timed out)\]$", re.MULTILINE)


@frozen
class Step:
    """One line of a transcript, whose `number` counts from 1.

    A tool call has the tool's `name`, its `input` and its output as `text`. It is `unfinished` if the agent was
    stopped in it. A file's edit has the path as its `name`.
    """

    number: int
    kind: str
    name: str = ""
    input: Any = None
    text: str = ""
    ok: bool = True
    unfinished: bool = False

    @property
    def command(self) -> str | None:
        is_shell = self.kind == "tool" and self.name == SHELL_TOOL and isinstance(self.input, dict)
        return _as_text(self.input.get("command")) if is_shell else None

    @property
    def action(self) -> str:
        """What the agent asked for."""
        if self.command is not None:
            return f"$ {self.command}"
        return f"{self.name} {_as_text(self.input)}".strip()


def read_file(record: Record, attempt: AttemptResult, name: str) -> bytes:
    """A record may come from anywhere, so a link that leads out of it reads as empty."""
    path = f"{record.folder(attempt).path}/{name}"
    if not os.path.isfile(path):
        return b""
    real = os.path.realpath(path)
    is_inside = real.startswith(_real_folder(record.path) + os.sep)
    return (read_regular(real, _LARGEST_FILE) or b"") if is_inside else b""


@functools.lru_cache(maxsize=8)
def _real_folder(path: Path) -> str:
    return os.path.realpath(path)


def read_steps(record: Record, attempt: AttemptResult) -> Iterator[Step]:
    """The steps of the whole transcript."""
    return _steps(_numbered_lines(record, attempt))


def _numbered_lines(record: Record, attempt: AttemptResult) -> list[tuple[int, bytes]]:
    return list(enumerate(read_file(record, attempt, "transcript.jsonl").splitlines(), 1))


def _steps(lines: Iterable[tuple[int, bytes]]) -> Iterator[Step]:
    """A line that can't be read is passed over."""
    for number, line in lines:
        try:
            entry = json.loads(line.decode(errors="replace"))
        except (ValueError, RecursionError):
            continue
        if isinstance(entry, dict):
            yield _step(number, entry)


def _step(number: int, entry: dict[str, Any]) -> Step:
    match kind := str(entry.get("type")):
        case "tool":
            ok, output = bool(entry.get("ok", True)), entry.get("output")
            unfinished = not ok and output is None
            return Step(number, kind, str(entry.get("tool")), entry.get("input"), _as_text(output), ok, unfinished)
        case "file-edit":
            return Step(number, kind, str(entry.get("path")), text=str(entry.get("kind")))
        case "error":
            return Step(number, kind, text=_as_text(entry.get("message")), ok=False)
    return Step(number, kind, text=_as_text(entry.get("text") or entry.get("status")))


def _as_text(value: object) -> str:
    if value is None or isinstance(value, str):
        return unstyle(value) if value and "\x1b" in value else value or ""
    return json.dumps(value, ensure_ascii=False)


def last_action(record: Record, attempt: AttemptResult) -> Step | None:
    """The last tool call, edit or error, if it is among the last steps."""
    backwards = _steps(reversed(_numbered_lines(record, attempt)[-_LAST_LINES:]))
    return next((step for step in backwards if step.kind in ("tool", "file-edit", "error")), None)


def left_running(record: Record, attempt: AttemptResult) -> Step | None:
    """The command of the checks, or else the agent's call, that an attempt's end cut short."""
    log = read_file(record, attempt, "logs/commands.log").decode(errors="replace")
    unended = log[max((ending.end() for ending in _COMMAND_END.finditer(log)), default=0) :].strip()
    if unended.startswith("$ "):
        return Step(0, "tool", SHELL_TOOL, {"command": unended[2:]}, ok=False, unfinished=True)
    step = last_action(record, attempt)
    return step if step and step.unfinished else None


def what_was_running(record: Record, attempt: AttemptResult) -> str | None:
    """A sentence on what was going on when an attempt's time limit passed, or `None` if none did."""
    if attempt.error is None or attempt.error.kind != "timeout":
        return None
    if step := left_running(record, attempt):
        whose = "The agent" if step.number else "The eval"
        return f"{whose} was still running: {step.action}"
    if attempt.turns and attempt.turns[-1].status == "aborted":
        last = last_action(record, attempt)
        return f"The agent was in no tool call.{f' Its last was: {last.action}' if last else ''}"
    return "The eval's own code was running, outside any turn or command."


def last_error_output(record: Record, attempt: AttemptResult) -> str:
    """What the checks' last command printed if it failed, or else the agent's last action if that did."""
    log = read_file(record, attempt, "logs/commands.log").decode(errors="replace")
    endings = list(_COMMAND_END.finditer(log))
    if endings and endings[-1][1] != "0":
        start = endings[-2].end() if len(endings) > 1 else 0
        if output := log[start : endings[-1].start()].lstrip("\n").partition("\n")[2].strip():
            return output
    step = last_action(record, attempt)
    return step.text if step and not step.ok else ""
