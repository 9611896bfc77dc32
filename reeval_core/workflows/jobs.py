"""A run as data for another machine, and the worker that runs its attempts there."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import Any

from attrs import evolve, frozen

from reeval_core.errors import InfraError, UsageError
from reeval_core.loading.project import load_project
from reeval_core.planning.differences import differences
from reeval_core.planning.manifest import Manifest
from reeval_core.planning.plan import Plan, make_plan
from reeval_core.protocols import Finished, RunContext
from reeval_core.records import AttemptFolder
from reeval_core.running.attempt import Attempt, Shared
from reeval_core.running.journal import Feedback
from reeval_core.running.redaction import Redactor
from reeval_core.toolkit import from_data, to_data


@frozen
class _Job:
    manifest: Manifest
    keep_failed: bool


def job_for(plan: Plan, keep_failed: bool) -> Mapping[str, Any]:
    job: Mapping[str, Any] = to_data(_Job(evolve(plan.manifest, order=()), keep_failed))
    return job


class Worker:
    """Runs a job's attempts on this machine, as many at once as are asked for."""

    def __init__(self, plan: Plan, shared: Shared):
        self._attempts = {planned.id: planned for planned in plan.attempts}
        self._shared = shared

    async def run(self, attempt_id: str, folder: Path) -> Finished:
        """Run one attempt into an empty folder. If cancelled, it cleans up before the cancellation goes on."""
        attempt = Attempt(self._attempts[attempt_id], self._shared, AttemptFolder(folder), Feedback())
        work = asyncio.ensure_future(attempt.run())
        try:
            return await asyncio.shield(work)
        except OSError as error:
            raise InfraError(f"the worker could not write the attempt's files: {error}") from None
        except asyncio.CancelledError:
            attempt.interrupt("the run was interrupted")
            await asyncio.wait([work])
            raise


@contextlib.asynccontextmanager
async def open_worker(root: Path, job: Mapping[str, Any]) -> AsyncIterator[Worker]:
    """Plan an `ExecutorContext.job` from a copy of the project, with this machine's plugins and secrets.

    Raises `UsageError` if something is missing here, or if the plan comes out differently.
    """
    given = from_data(job, _Job)
    wanted = given.manifest

    def load() -> Plan:
        project = load_project(root / str(wanted.config))
        return make_plan(project, wanted.selection, seed=wanted.seed, executor="local")

    plan = await asyncio.to_thread(load)
    if changed := differences(wanted, plan.manifest):
        raise UsageError(f"the project loads differently here: {'; '.join(changed)}.")
    run = RunContext(wanted.id, plan.project.root, wanted.seed, wanted.record_model)
    async with run.cleanup:
        yield Worker(plan, Shared(run, plan.secrets, Redactor(plan.secrets), given.keep_failed))
