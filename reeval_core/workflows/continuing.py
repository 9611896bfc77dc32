"""Goes on with a recorded run: finishes it, or adds attempts to it."""

import contextlib

from attrs import asdict, evolve

from reeval_core.errors import UsageError
from reeval_core.loading.project import Project
from reeval_core.planning.plan import Plan
from reeval_core.planning.replan import ProjectChangedError, extended_manifest, extended_runs, plan_again
from reeval_core.records import Manifest, Record, find_run, read_record
from reeval_core.records.writer import RecordWriter
from reeval_core.reporting import words
from reeval_core.running.engine import Job
from reeval_core.running.watcher import Watcher
from reeval_core.workflows.projects import as_recorded, open_project
from reeval_core.workflows.request import Request

# These say how to read the attempts, or how many more to make, and not what they measure.
_FREE_ON_RESUME = ("margin", "require")
_FREE_ON_EXTEND = (*_FREE_ON_RESUME, "runs", "until_decided")


def continued_job(request: Request, name: str, resources: contextlib.ExitStack, watcher: Watcher) -> Job:
    """The job of running what a record lacks: attempts that are missing, were cut short or ended as infra errors.

    The record's lock and its project go on `resources`.
    """
    path = find_run(request.given.root, name)
    read_record(path)  # A record of another format is refused before it is touched.
    lock = resources.enter_context(contextlib.ExitStack())
    try:
        writer = lock.enter_context(RecordWriter(path))
        record = read_record(path)
    except OSError as error:
        raise UsageError(f"this record can't be written: {error.strerror}.", file=path) from None
    recorded = record.manifest
    if recorded.regrade_of:
        raise UsageError(f"run {recorded.id} is a regrade. Make another: reeval regrade {recorded.regrade_of}")
    _check_flags(request, recorded)
    given = as_recorded(request.given, recorded)
    project = resources.enter_context(open_project(given, recorded.selection, watcher.warn))
    cannot = f"run {recorded.id} can't be {'extended' if request.extends else 'resumed'}"
    try:
        plan = _plan(request, record, project)
    except ProjectChangedError as error:
        raise UsageError(
            f"{cannot}, as its attempts would no longer measure the same thing: {error.message}. "
            f"Undo that, or start a new run, which can keep what is unchanged: {_reusing(record)}"
        ) from None
    except UsageError as error:
        error.message = f"{cannot}: {error.message}"
        raise

    def reopen(manifest: Manifest) -> RecordWriter:
        try:
            writer.write_manifest(manifest)
        except OSError as error:
            if request.extends:  # Else the first attempt will say that the disk is still full.
                raise UsageError(f"this record can't be written: {error.strerror}.", file=path) from None
        lock.pop_all()
        return writer

    return Job(plan, reopen, [line for last in record.attempts for line in (*record.retried.get(last.id, ()), last)])


def _reusing(record: Record) -> str:
    name = words.run_name(record)
    return f"run_evals(..., reuse={name!r})" if record.manifest.origin.has_objects else f"reeval run --reuse {name}"


def _plan(request: Request, record: Record, project: Project) -> Plan:
    recorded, asked = record.manifest, request.selection
    if (asked.require or asked.until_decided) and not any(cell.role for cell in recorded.cells):
        flag = "--require" if asked.require else "--until-decided"
        raise UsageError(f"{flag} needs a comparison, and it has none.")
    runs = extended_runs(record, project, asked) if request.extends else None
    plan = plan_again(project, recorded, concurrency=request.concurrency, executor=request.executor, runs=runs)
    manifest = extended_manifest(record, plan, asked) if request.extends else recorded
    if request.extends and set(manifest.order) <= {attempt.id for attempt in record.attempts}:
        most = max(cell.runs for cell in manifest.cells)
        raise UsageError(f"every task has that many attempts already. Give --runs a number over {most}.")
    at_once = plan.manifest.concurrency
    if request.concurrency is None and plan.executor is None:  # The first run may have had a reason to go slowly.
        at_once = min(recorded.concurrency, plan.concurrency or recorded.concurrency)
    manifest = evolve(
        _with_gates(manifest, request, record),
        status="interrupted",
        notes=recorded.notes[:-1] if recorded.status == "budget" else recorded.notes,
        concurrency=at_once,
    )
    by_id = {planned.id: planned for planned in plan.attempts}
    return evolve(plan, manifest=manifest, attempts=tuple(by_id[attempt] for attempt in manifest.order))


def _with_gates(manifest: Manifest, request: Request, record: Record) -> Manifest:
    margin, require = request.selection.margin, request.selection.require
    was = manifest.selection
    may_stop_sooner = margin not in (None, was.margin) or (require == "no-worse" and require != was.require)
    if may_stop_sooner and manifest.stopping == "until-decided":  # A stop in the past would ignore paid attempts.
        finished = {attempt.id for attempt in record.attempts if not attempt.interrupted}
        reached = next((place for place, id in enumerate(manifest.order) if id not in finished), len(manifest.order))
        manifest = evolve(manifest, decided_from=max(manifest.decided_from, reached))
    if require:
        manifest = evolve(manifest, selection=evolve(manifest.selection, require=require))
    if margin is not None:
        cells = tuple(evolve(cell, margin=margin) for cell in manifest.cells)
        manifest = evolve(manifest, cells=cells, selection=evolve(manifest.selection, margin=margin))
    return manifest


def _check_flags(request: Request, recorded: Manifest) -> None:
    was = {**asdict(recorded.selection, recurse=False), "seed": recorded.seed, "record_model": recorded.record_model}
    asked = {**asdict(request.selection, recurse=False), "seed": request.seed, "record_model": request.record_model}
    free = _FREE_ON_EXTEND if request.extends else _FREE_ON_RESUME
    for name, value in asked.items():
        is_given = value is not None and value is not False and value != ()
        if is_given and name not in free and value != was[name]:
            advice = " To add attempts, use --extend." if name in _FREE_ON_EXTEND else ""
            raise UsageError(
                f"run {recorded.id} was planned with another choice of {name.replace('_', '-')} ({was[name]!r}). "
                f"{'--extend' if request.extends else '--resume'} repeats that run's own choices, "
                f"so leave this one out.{advice}"
            )
