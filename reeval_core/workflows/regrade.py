"""Grades a recorded run again: today's checks and judge, on the turns and file changes that it kept."""

import contextlib
import shlex
import shutil
import typing
from collections.abc import AsyncIterator, Callable, Mapping
from pathlib import Path

from attrs import define, evolve, field, frozen

from reeval_core.errors import InfraError, UsageError
from reeval_core.planning.cells import select_cells
from reeval_core.planning.manifest import CellInfo, Manifest
from reeval_core.planning.plan import Plan, make_plan
from reeval_core.protocols import (
    AttemptResult,
    Event,
    File,
    Harness,
    Layout,
    Session,
    SessionContext,
    TextEvent,
    TurnResult,
)
from reeval_core.records import AttemptFolder, Record, find_run, project_root, read_record, runs_dir
from reeval_core.running.folder import TRANSCRIPT
from reeval_core.running.redaction import Redactor
from reeval_core.toolkit import from_data
from reeval_core.workflows.execute import Ran, run_anew
from reeval_core.workflows.resume import project_of

_EVENTS = {kind.type: kind for kind in typing.get_args(Event)}


@define
class _Source:
    """The old record, and each attempt's turns whose prompt is no longer the same."""

    record: Record
    attempts: Mapping[str, AttemptResult]
    redactor: Redactor = field(factory=lambda: Redactor({}))
    reworded: dict[str, int] = field(factory=dict)


@frozen
class _Recorded(Harness):
    id: str
    layout: Layout
    source: _Source = field(eq=False)
    kind: str = "recorded"

    @contextlib.asynccontextmanager
    async def start(self, context: SessionContext) -> AsyncIterator[Session]:
        old = self.source.attempts[context.attempt.id]
        if not _can_replay(old):
            raise InfraError("it keeps its recorded outcome")
        yield _Replay(self.source, old, context)


def _can_replay(attempt: AttemptResult) -> bool:
    """An agent that was stopped or never began left no finished work to grade."""
    broke = attempt.outcome == "infra_error" and attempt.error and attempt.error.kind in ("turn", "session")
    finished = all(turn.status == "completed" for turn in attempt.turns) and not (broke or attempt.interrupted)
    return finished and (bool(attempt.turns) or attempt.outcome in ("pass", "fail"))


@define
class _Replay(Session):
    source: _Source
    old: AttemptResult
    context: SessionContext
    sent: int = 0

    async def send(self, prompt: str, emit: Callable[[Event], None]) -> TurnResult:
        index, self.sent = self.sent, self.sent + 1
        if index >= len(self.old.turns):
            raise InfraError(f"the eval now sends prompt {index + 1}, but the record has no such turn. Run it again.")
        folder, turn = self.source.record.folder(self.old), self.old.turns[index]
        entries = [entry for entry in folder.transcript() if entry.get("turn") == index]
        if not entries or entries[-1].get("type") != "turn-end":
            raise InfraError(f"the record of this attempt is incomplete: {folder.path / TRANSCRIPT}")
        if entries[0].get("text") != self.source.redactor.text(prompt):
            self.source.reworded.setdefault(self.old.id, index + 1)
        events = [from_data(entry, _EVENTS[entry["type"]]) for entry in entries if entry.get("type") in _EVENTS]
        for event in events:
            emit(event)
        await self._restore(folder, index)
        # A record's line holds only the two ends of a long message; the transcript has the rest.
        whole = (e.text for e in reversed(events) if isinstance(e, TextEvent) and e.text[:1000] == turn.text[:1000])
        text = next(whole, turn.text) if "[reeval cut " in turn.text else turn.text
        return TurnResult(text, model=turn.model, usage=turn.usage)

    async def _restore(self, folder: AttemptFolder, turn: int) -> None:
        sandbox = self.context.sandbox
        everything = folder.changes()
        if not everything and folder.diff():
            raise InfraError(f"the record of this attempt has lost its file changes: {folder.path}")
        changes = [change for change in everything if change.turn == turn]
        if lost := [change.path for change in changes if change.kind != "delete" and change.content is None]:
            raise InfraError(f"{lost[0]} was too large to record, so it can't be restored. Run the eval again.")
        deleted = [shlex.quote(f"./{change.path}") for change in changes if change.kind == "delete"]
        # The record has files, not folders; a folder that lost its last file most likely went with it.
        script = "".join(f'rm -f {path}; rmdir -p "$(dirname {path})" 2>/dev/null\n' for path in deleted)
        if script:
            await sandbox.exec("sh", stdin=script.encode(errors="surrogateescape"))
        await sandbox.write_files([File(f"./{c.path}", c.content, c.file) for c in changes if c.content is not None])


def regrade(name: str, config: Path | None, *, concurrency: int | None, keep_failed: bool) -> Ran:
    """Write a new run that points at the old one. No agent is started."""
    record = read_record(find_run(project_root(config), name))
    old = record.manifest
    project = project_of(old, config)
    source = _Source(record, {attempt.id: attempt for attempt in record.attempts if not attempt.interrupted})
    recorded = {(cell.eval, cell.key): cell for cell in old.cells}
    cells = [
        evolve(cell, harness=_Recorded(cell.harness_id, cell.layout, source), runs=was.runs)
        for cell in select_cells(project, old.selection)
        if (was := recorded.get((cell.eval.name, cell.key)))
    ]
    plan = make_plan(project, old.selection, seed=old.seed, concurrency=concurrency, executor="local", cells=cells)
    source.redactor = Redactor(plan.secrets)
    by_id = {planned.id: planned for planned in plan.attempts}
    attempts = tuple(by_id[attempt] for attempt in source.attempts if attempt in by_id)
    if not attempts:
        raise UsageError(f"run {old.id} has no finished attempt of today's evals and cells. Name another run.")
    manifest = _manifest(old, plan, len(source.attempts) - len(attempts))
    manifest = evolve(manifest, order=tuple(attempt for attempt in old.order if attempt in by_id))

    def amend(result: AttemptResult, folder: AttemptFolder) -> AttemptResult:
        return _amended(result, folder, source)

    # Infra errors that were retried still count against a verdict, so they come along.
    history = [evolve(line, dir="") for planned in attempts for line in record.retried.get(planned.id, ())]
    plan = evolve(plan, manifest=manifest, attempts=attempts)
    return run_anew(plan, runs_dir(project.root), keep_failed=keep_failed, amend=amend, history=history)


def _manifest(old: Manifest, plan: Plan, left_out: int) -> Manifest:
    """Today's evals and judge, with the agent's side as it was recorded."""
    recorded = {(cell.eval, cell.key): cell for cell in old.cells}
    notes = [f"This is run {old.id}, graded again with no agent. Its usage and agent time are that run's."]
    if left_out:
        notes.append(f"Left out {left_out:,} of its attempts, whose eval, cell or case is gone.")
    cells: list[CellInfo] = []
    for cell in plan.manifest.cells:
        was = recorded[cell.eval, cell.key]
        if cell.fingerprints.environment != was.fingerprints.environment:
            notes.append(f"The environment {cell.environment!r} has changed: the agent worked in the old one.")
        prints = evolve(was.fingerprints, eval=cell.fingerprints.eval, judge=cell.fingerprints.judge)
        cells.append(evolve(cell, effort=was.effort, gateway=was.gateway, treatment=was.treatment, fingerprints=prints))
    return evolve(
        plan.manifest,
        regrade_of=old.id,
        harnesses=old.harnesses,
        cells=tuple(cells),
        notes=tuple(dict.fromkeys((*notes, *plan.manifest.notes))),
    )


def _amended(result: AttemptResult, folder: AttemptFolder, source: _Source) -> AttemptResult:
    old = source.attempts[result.id]
    if result.interrupted:
        return result
    if not _can_replay(old):
        with contextlib.suppress(FileNotFoundError):
            shutil.copytree(source.record.folder(old).path, folder.path, symlinks=True, dirs_exist_ok=True)
        return evolve(old, kept=None)
    warnings = list(result.warnings)
    if turn := source.reworded.get(result.id):
        warnings.append(f'In "{result.eval}", prompt {turn} has changed: the agent answered the old one.')
    return evolve(
        result,
        turns=old.turns[: len(result.turns)],
        timings=evolve(result.timings, agent_ms=old.timings.agent_ms, waiting_ms=old.timings.waiting_ms),
        usage=old.usage,
        metered=old.metered,
        treatment=old.treatment,
        egress=old.egress,
        start_retries=old.start_retries,
        warnings=tuple(warnings),
    )
