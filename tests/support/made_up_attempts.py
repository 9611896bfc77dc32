"""Attempts' folders for made-up records, and a record with awkward text in every field."""

import json

from attrs import evolve
from made_up_runs import changed, made_up, store

from reeval_core.protocols import (
    AttemptError,
    CheckResult,
    EgressRecord,
    HostTraffic,
    Judgement,
    Timings,
    TurnRecord,
    Usage,
)
from reeval_core.records import AttemptFolder, HarnessInfo, read_record

MARKUP = """</script><!--<script>window.ran=1</script><img src=x onerror="window.ran=1">'"&amp;${x}$policy"""
AWKWARD = f"{MARKUP}\x00\x1b[31m\x9b\u202e\u2066\U000e0041\ud800"
SPELLED = MARKUP + r"\x00\x1b[31m\x9b\u202e\u2066\U000e0041\ud800"
"""How a page should show `AWKWARD`."""


def folders(run):
    """The folder of each attempt of a stored run, made if it wasn't there."""
    record = read_record(run)
    found = [record.folder(attempt) for attempt in record.attempts]
    for folder in found:
        folder.path.mkdir(parents=True, exist_ok=True)
    return found


def write_transcript(folder: AttemptFolder, *events):
    folder.write("transcript.jsonl", "".join(f"{json.dumps(event)}\n" for event in events).encode())


def new_file_patch(name, lines):
    head = f"diff --git a/{name} b/{name}\nnew file mode 100644\n--- /dev/null\n+++ b/{name}\n"
    return f"{head}@@ -0,0 +1,{len(lines)} @@\n" + "".join(f"+{line}\n" for line in lines)


def said(field):
    return f"{field}:{AWKWARD}"


def store_awkward_run(root):
    """Store two runs in which every text is `said(<its field>)`, and return the second one's folder."""
    record = made_up(["FI", "XS"], ["Pp", "PF"], name=said("eval"))
    keys = {cell.key: f"{said('key')}{cell.role}" for cell in record.manifest.cells}
    cells = tuple(
        evolve(
            cell,
            key=keys[cell.key],
            baseline=keys.get(cell.baseline),
            environment=f"{said('environment')}{cell.role}",
            file=said("file"),
            cases=(said("case"), "__proto__"),
            treatment=(f"skill {said('skill')}",),
        )
        for cell in record.manifest.cells
    )
    manifest = evolve(
        record.manifest,
        cells=cells,
        notes=(said("remark"),),
        harnesses=(HarnessInfo(said("harness"), "fake", "fake"),),
        plugins={said("plugin"): "1"},
    )
    record = changed(evolve(record, manifest=manifest), lambda attempt: _awkward_fields(attempt, keys))
    run = store(root, record, record)
    for folder in folders(run):
        _write_awkward_files(folder)
    return run


def _awkward_fields(attempt, keys):
    host = HostTraffic(said("host"), 443, 2, 1200, 34_000)
    return {
        "cell": keys[attempt.cell],
        "case": said("case") if attempt.case == "c0" else "__proto__",
        "error": attempt.error and AttemptError(attempt.error.kind, said("error")),
        "checks": (CheckResult(said("check"), attempt.outcome == "pass", said("detail")),),
        "turns": (TurnRecord("completed", said("reply"), said("model")),),
        "notes": {said("note"): float("nan"), "__proto__": True},
        "judgements": (Judgement(said("question"), 0.5, 0.8, said("reason"), said("judge")),),
        "egress": EgressRecord(True, (host,), (evolve(host, reason=said("refusal")),)),
        "usage": Usage(1200, 340, cost_usd=0.02),
        "timings": Timings(total_ms=9000, agent_ms=7000),
        "used": (f"skill {said('skill')}",),
        "warnings": (said("warning"),),
        "skip_reason": said("skip"),
        "kept": said("kept"),
    }


def _write_awkward_files(folder):
    write_transcript(
        folder,
        {"type": "prompt", "text": said("prompt")},
        {"type": "reasoning", "text": said("reasoning")},
        {"type": "tool", "tool": said("tool"), "input": {said("argument"): said("input")}, "output": said("output")},
        {"type": "file-edit", "kind": "create", "path": said("path")},
        {"type": "text", "text": said("text")},
        {"type": "error", "message": said("message")},
        {"type": said("type")},
        {"type": "turn-end", "status": said("status")},
    )
    on_disk = AWKWARD.removesuffix("\ud800")
    folder.write("diff.patch", new_file_patch(f"name:{on_disk}", [f"line:{on_disk}"]).encode() + b"+\xff\n")
    folder.write("logs/<img src=x>.log", f"log:{on_disk}".encode())
    folder.write("kept/<b>kept.txt", b"")
