"""A run as a library call."""

import asyncio
import contextlib
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal

from attrs import evolve

from reeval_core.authoring.config import Config, check_margin
from reeval_core.errors import UsageError
from reeval_core.planning.plan import Plan, make_plan
from reeval_core.planning.workspace_cache import releasing_holds
from reeval_core.records import Selection, find_run, read_record, runs_dir
from reeval_core.reporting.results import DryRun, RunResult
from reeval_core.running.engine import Job, new_job, run_job
from reeval_core.running.watcher import Watcher
from reeval_core.stats.drift import FRESH_SHARE
from reeval_core.toolkit import Duration, HostPath, check_range, checked, log, seconds
from reeval_core.workflows.continuing import continued_job
from reeval_core.workflows.progress import Progress
from reeval_core.workflows.projects import locate, open_project
from reeval_core.workflows.request import Request
from reeval_core.workflows.reusing import reusing
from reeval_core.workflows.sources import EvalSource, reviewed

Words = str | Sequence[str]


@checked
def run_evals(
    config: Config | HostPath | None = None,
    evals: Any = None,
    *,
    root: HostPath | None = None,
    filters: Words = (),
    profile: str | None = None,
    harness: Words = (),
    case: Words = (),
    tag: Words = (),
    runs: int | None = None,
    until_decided: bool = False,
    margin: float | None = None,
    require: Literal["helped", "no-worse"] | None = None,
    concurrency: int | None = None,
    executor: str | None = None,
    seed: int | None = None,
    dry_run: bool = False,
    keep_failed: bool = False,
    record_model: bool = False,
    resume: bool | HostPath | None = None,
    extend: bool | HostPath | None = None,
    reuse: HostPath | None = None,
    reuse_age: Duration = "7d",
    verbose: bool = False,
    progress: bool | Watcher = False,
) -> RunResult | DryRun:
    """Do what `reeval run` does, with its flags as keywords, and return the result. A mistake raises `UsageError`.

    `config` is a `Config` or its file; by default the nearest one. `evals` is a function that has `@evaluate`
    on it, an eval file or a folder of them, or a list of these; by default the project's `evals/`. The record
    goes under `root`, by default the config's folder or else the current one. `progress` prints to stderr.
    """
    check_range("runs", runs, 1)
    check_range("concurrency", concurrency, 1)
    check_margin("--margin", margin)
    max_age = seconds(reuse_age, "--reuse-age")
    if resume and (dry_run or extend):
        other = "--dry-run" if dry_run else "--extend"
        raise UsageError(f"{other} can't go with --resume. `reeval show` says what a run still lacks.")
    if extend and not (runs or until_decided):
        raise UsageError("--extend needs --runs N, the attempts that each task should have in all, or --until-decided.")
    recorded = resume or extend
    recorded = "latest" if recorded is True else recorded
    given = locate(config, evals, root)
    source = read_record(find_run(given.root, os.fspath(reuse))) if reuse else None
    if source and seed is None and not recorded:  # A new order would give the same attempts a new chance of a fluke.
        seed = source.manifest.seed
    selection = Selection(
        filters=_words(filters),
        profile=profile,
        harnesses=_words(harness),
        cases=_words(case),
        tags=_words(tag),
        runs=runs,
        until_decided=until_decided,
        margin=margin,
        require=require,
    )
    request = Request(
        given,
        selection,
        seed=seed,
        concurrency=concurrency,
        executor=executor,
        record_model=record_model,
        dry_run=dry_run,
        extends=bool(extend),
    )
    watcher = _watcher_for(progress)
    with log.enabled(verbose), releasing_holds(), contextlib.ExitStack() as resources:
        if recorded:
            job = continued_job(request, os.fspath(recorded), resources, watcher)
        else:
            job = job_for(_plan(request, resources, watcher), record_model=record_model)
        job = reusing(job, source, max_age)
        if dry_run:
            return DryRun(job.plan.manifest, given.root, tuple(watcher.warnings), _unpaid(job))
        return run_job(job, watcher, keep_failed=keep_failed)


async def run_evals_async(
    config: Config | HostPath | None = None, evals: Any = None, **options: Any
) -> RunResult | DryRun:
    """`run_evals`, without blocking the event loop. Cancelling it ends the run's sandboxes first."""
    watcher = _watcher_for(options.pop("progress", False))
    thread = ThreadPoolExecutor(1)  # The loop's own few threads would cap the number of runs at once.
    running = asyncio.wrap_future(thread.submit(run_evals, config, evals, progress=watcher, **options))
    thread.shutdown(wait=False)
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        watcher.stop()
        while not running.done():
            with contextlib.suppress(asyncio.CancelledError, Exception):
                await asyncio.shield(running)
        raise


def job_for(plan: Plan, *, record_model: bool) -> Job:
    plan = evolve(plan, manifest=evolve(plan.manifest, record_model=record_model))
    return new_job(plan, runs_dir(plan.project.records_root or plan.project.root))


def _plan(request: Request, resources: contextlib.ExitStack, watcher: Watcher) -> Plan:
    source = request.given.evals if isinstance(request.given.evals, EvalSource) else None
    plan = make_plan(
        resources.enter_context(open_project(request.given, request.selection, watcher.warn)),
        request.selection,
        seed=request.seed,
        concurrency=request.concurrency,
        executor=request.executor,
        needs_keys=not (source and request.dry_run),
    )
    if source:
        plan = reviewed(plan, source)
    if source and not request.dry_run:
        for note in plan.manifest.notes:  # The user wrote none of this, and may object.
            watcher.say(note)
    return plan


def _unpaid(job: Job) -> frozenset[str]:
    """The attempts that a job has already, and those that it should be able to reuse."""
    reusable = [attempt.id for attempt in job.plan.attempts if attempt.id in job.stored]
    fresh = reusable[:: round(1 / FRESH_SHARE)]
    finished = {line.id for line in job.earlier if line.outcome != "infra_error" and not line.interrupted}
    return frozenset(finished | set(reusable).difference(fresh))


def _watcher_for(progress: bool | Watcher) -> Watcher:
    if isinstance(progress, Watcher):
        return progress
    return Progress() if progress else Watcher()


def _words(given: Words) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)
