"""One attempt from start to end: route, sandbox, setup, session, body, clean-up."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeVar

from attrs import evolve, field, frozen

from reeval_core.errors import InfraError
from reeval_core.planning.plan import PlannedAttempt
from reeval_core.protocols import (
    AttemptContext,
    AttemptError,
    AttemptResult,
    EgressRecord,
    ErrorKind,
    Feedback,
    Finished,
    Outcome,
    Route,
    RunContext,
    SessionContext,
    Timings,
    Withheld,
)
from reeval_core.records.folder import AttemptFolder
from reeval_core.running import tasks
from reeval_core.running.actions import Actions
from reeval_core.running.bridge import Bridge
from reeval_core.running.context import EvalContext
from reeval_core.running.functions import EvalFunctions
from reeval_core.running.graders import Graders
from reeval_core.running.journal import Journal
from reeval_core.running.judging import open_route
from reeval_core.running.portion import with_portion, write_portion
from reeval_core.running.prebuilding import Start, start_for
from reeval_core.running.provision import fill_sandbox, start_sandbox
from reeval_core.running.redaction import Redactor
from reeval_core.running.status import AttemptOver
from reeval_core.running.transcript import timestamp
from reeval_core.running.turn import opened_docs, opened_skill, server_calls
from reeval_core.running.variables import Variables
from reeval_core.toolkit import debug, format_duration

T = TypeVar("T")

_CLEAN_UP_PATIENCE = 120.0
_SESSION_CLOSE_PATIENCE = 10.0
_NEWS_OF_A_SERVICE = 1.0


@frozen
class RunResources:
    """What all of a run's attempts have in common."""

    run: RunContext
    secrets: Mapping[str, str] = field(repr=False)
    redactor: Redactor
    keep_failed: bool = False


def bare_result(planned: PlannedAttempt, outcome: Outcome, **details: Any) -> AttemptResult:
    cell, parts = planned.ready.cell, planned.portion.parts if planned.portion else None
    name = cell.eval.name
    return AttemptResult(planned.id, name, cell.key, planned.case, planned.run, outcome, parts=parts, **details)


class Attempt:
    def __init__(self, planned: PlannedAttempt, resources: RunResources, folder: AttemptFolder, feedback: Feedback):
        self._planned, self._resources, self._cell = planned, resources, planned.ready.cell
        self._journal = Journal(folder, resources.redactor, feedback)
        self._context = AttemptContext(planned.id, resources.run, self._journal)
        self._held: list[tuple[ErrorKind, tasks.OpenContext[Any]]] = []
        self._actions: Actions | None = None
        self._bridge: Bridge | None = None
        self._graders: Graders | None = None
        self._error: AttemptError | None = None
        self._start_retries = 0
        self._functions = EvalFunctions(self._cell.eval, planned.case, resources.run.root)
        self._start = Start()
        self._started_at = time.time()
        self._spent: dict[str, float] = {}
        self._stage, self._stage_began = "sandbox", time.monotonic()

    def interrupt(self, reason: str) -> None:
        """Stop the attempt, which then counts for nothing."""
        self._journal.status.interrupt(reason)

    async def run(self) -> Finished:
        """Raises `OSError` if the attempt's folder can't be written, and nothing else."""
        journal = self._journal
        try:
            await self._try()
        except AttemptOver:
            pass
        except Exception as error:
            journal.status.broke("sandbox" if self._stage in ("sandbox", "body") else "setup", error)
        finally:
            journal.status.settle()
            kept = await self._clean_up()
        journal.files.save_logs()
        if journal.files.disk_error:
            raise journal.files.disk_error
        result = self._result(kept)
        return Finished(result, journal.status.halt, journal.findings.rate_limited, journal.status.prebuild_failed)

    def _enter_stage(self, stage: str) -> None:
        now = time.monotonic()
        self._spent[self._stage] = now - self._stage_began
        self._stage, self._stage_began = stage, now
        debug("attempt", id=self._planned.id, stage=stage)

    async def _try(self) -> None:
        ready, cell, journal, secrets = self._planned.ready, self._cell, self._journal, self._resources.secrets
        await self._await_prebuild()
        variables = Variables(cell, secrets)
        route: Route | None = None
        if ready.harness_gateway and ready.harness_gateway.offer:
            route = await self._hold("session", lambda: open_route(ready.harness_gateway, self._context, secrets))
        sandbox = await self._hold(
            "sandbox", lambda: start_sandbox(ready, self._start, self._context, variables, route)
        )
        self._actions = actions = Actions(ready, self._context, journal, sandbox, variables.private, secrets)
        self._bridge = bridge = Bridge(journal, sandbox)

        self._enter_stage("setup")
        withheld = await self._set_up(actions, bridge)

        self._enter_stage("session")
        given = SessionContext(
            attempt=self._context,
            sandbox=sandbox,
            layout=cell.layout,
            rules=ready.materials.rules,
            skills=ready.materials.skills,
            mcp=variables.servers,
            route=route,
            withheld=evolve(withheld, extras=ready.extras.rivals),
            egress=ready.egress,
            files=actions.conversation.changes.listing.files,
            extras=ready.extras.given,
        )
        actions.conversation.route = route
        actions.conversation.session = await self._start_session(with_portion(given, self._planned.portion))

        self._enter_stage("body")
        late = f"the attempt timed out: it reached its time limit of {format_duration(cell.timeout)}"
        journal.status.clock.set(cell.timeout, lambda: journal.status.timed_out(late))
        work = actions.conversation.work
        self._graders = Graders(ready, self._context, journal, variables, secrets, work, self._functions.prepare)
        root, is_baseline = self._resources.run.root, cell.role == "baseline"
        c = EvalContext(actions, bridge, journal, root, baseline=is_baseline, graders=self._graders)
        self._error = await self._functions.body(c, bridge, journal)
        c._warn_of_skill_check()
        if self._error and variables.services:  # A check can fail on a dead service before its engine has told us.
            journal.status.clock.set(0, None)
            await tasks.wait_for_any(journal.status.over, timeout=_NEWS_OF_A_SERVICE)

    async def _await_prebuild(self) -> None:
        """The attempt's own time begins after it."""
        ready = self._planned.ready
        if ready.prebuild or ready.materials.base:
            try:
                self._start = await self._unless_over(start_for(ready, self._context, self._resources.secrets))
            finally:
                self._started_at, self._stage_began = time.time(), time.monotonic()

    async def _set_up(self, actions: Actions, bridge: Bridge) -> Withheld:
        ready, cell, journal = self._planned.ready, self._cell, self._journal
        late = f"setup did not finish within {format_duration(cell.setup_timeout)}. To allow more, set setup_timeout."
        journal.status.clock.set(cell.setup_timeout, lambda: journal.status.end("infra_error", "setup", late))
        filling = fill_sandbox(
            ready, self._start, self._context, actions, lambda: self._functions.prepare(actions, bridge, journal)
        )
        withheld = await self._unless_over(filling)
        if ready.extras.files:  # They are the agent's alone, so no grader gets them.
            await self._unless_over(actions.write(ready.extras.files))
        if portion := self._planned.portion:
            await self._unless_over(write_portion(portion, ready, actions))
        journal.status.clock.set(0, None)
        return withheld

    async def _start_session(self, given: SessionContext) -> Any:
        harness = self._cell.harness
        for retry in (0, 1):
            self._start_retries, context = retry, evolve(given, retry=retry) if retry else given
            try:
                return await self._hold("session", lambda: harness.start(context), harness.start_timeout)  # noqa: B023
            except TimeoutError:
                await self._held.pop()[1].release(min(harness.start_timeout, tasks.GRACE))
        limit = format_duration(harness.start_timeout)
        self._journal.status.end(
            "infra_error", "session", f"{harness.id}: session did not become ready within {limit} (tried twice)"
        )
        raise AttemptOver

    async def _hold(
        self, kind: ErrorKind, start: Callable[[], AbstractAsyncContextManager[T]], timeout: float | None = None
    ) -> T:
        """Enter a plugin's context until clean-up. If it fails, now or later, the attempt ends."""
        journal = self._journal
        held = tasks.OpenContext(start)
        self._held.append((kind, held))

        def on_done(task: asyncio.Task[None]) -> None:
            if not held.released:
                error = None if task.cancelled() else task.exception()
                journal.status.broke(kind, error or InfraError(f"the {kind} ended early"))

        held.task.add_done_callback(on_done)
        await tasks.wait_for_any(held.entered, journal.status.over, timeout=timeout)
        if journal.status.over.done():
            raise AttemptOver
        if not held.entered.done():
            raise TimeoutError
        return held.entered.result()

    async def _unless_over(self, work: Awaitable[T]) -> T:
        task = asyncio.ensure_future(work)
        await tasks.wait_for_any(task, self._journal.status.over)
        if self._journal.status.over.done():
            await tasks.stop([task], tasks.GRACE)
            raise AttemptOver
        return task.result()

    def _outcome(self) -> tuple[Outcome, AttemptError | None]:
        if ending := self._journal.status.ending:
            return ending.outcome, AttemptError(ending.kind, ending.message) if ending.kind else None
        return "fail" if self._error else "pass", self._error

    async def _clean_up(self) -> str | None:
        """Release everything, newest first. Returns how to enter the sandbox, if it was kept."""
        journal, actions, kept = self._journal, self._actions, None
        if self._bridge:
            await self._bridge.close()
        self._enter_stage("clean-up")
        if self._graders:
            await self._graders.close_all()
        for kind, held in reversed(self._held):
            if kind == "sandbox" and actions:
                await actions.conversation.changes.close()
                await tasks.stop([spawned.exit for spawned in actions.spawned], 0)
                if self._resources.keep_failed and self._outcome()[0] in ("fail", "infra_error"):
                    try:
                        kept = await asyncio.wait_for(actions.sandbox.keep(), _CLEAN_UP_PATIENCE)
                    except Exception as error:
                        journal.findings.warn(f"The sandbox could not be kept: {error}")
            session_patience = tasks.GRACE / 6 if journal.status.interrupted else _SESSION_CLOSE_PATIENCE
            problem = await held.release(_CLEAN_UP_PATIENCE if kind == "sandbox" else session_patience)
            if problem and not journal.status.ending:
                journal.findings.warn(f"The {kind} did not close cleanly: {problem}")
        return kept

    def _result(self, kept: str | None) -> AttemptResult:
        journal, actions, materials = self._journal, self._actions, self._planned.ready.materials
        findings, docs = journal.findings, self._planned.ready.extras.given.docs
        outcome, error = self._outcome()
        events = actions.conversation.events if actions else []
        ms = {stage: round(spent * 1000) for stage, spent in self._spent.items()}
        in_turns = sum(turn.duration_ms for turn in findings.turns)
        waiting = round(journal.status.clock.time_waited() * 1000)
        reported = [turn.usage for turn in findings.turns if turn.usage]
        return bare_result(
            self._planned,
            outcome,
            error=error,
            checks=tuple(findings.checks),
            turns=tuple(findings.turns),
            start_retries=self._start_retries,
            timings=Timings(
                started_at=timestamp(self._started_at),
                total_ms=sum(ms.values()) + round((time.monotonic() - self._stage_began) * 1000),
                sandbox_ms=ms["sandbox"],
                setup_ms=ms.get("setup", 0),
                session_ms=ms.get("session", 0),
                agent_ms=max(0, in_turns - waiting),
                waiting_ms=waiting,
                checks_ms=max(0, ms.get("body", 0) - in_turns),
            ),
            notes=(findings.notes_if_failed if outcome == "fail" else {}) | findings.notes,
            judgements=tuple(findings.judgements),
            usage=findings.metered or (sum(reported[1:], reported[0]) if reported else None),
            metered=findings.metered is not None,
            judge_usage=findings.judge_usage,
            treatment=findings.treatments,
            used=(
                *(f"skill {skill.name}" for skill in materials.skills if opened_skill(events, skill.name)),
                *(f"mcp {name}" for name in self._cell.environment.mcp if server_calls(events, name, ok=True)),
                *(["docs"] if docs and opened_docs(events, docs.path) else []),
            ),
            failed_calls={
                f"mcp {name}": count
                for name in self._cell.environment.mcp
                if (count := server_calls(events, name, ok=False))
            },
            warnings=tuple(findings.warnings),
            skip_reason=journal.status.ending.message if journal.status.ending and outcome == "skipped" else None,
            interrupted=journal.status.interrupted,
            kept=kept,
            score=findings.score,
            preferences=tuple(findings.preferences),
            copied=tuple(findings.copied),
            egress=self._egress_record(),
            unrecorded=self._actions.conversation.changes.unrecorded() if self._actions else (),
        )

    def _egress_record(self) -> EgressRecord:
        own = self._actions.sandbox.egress_record() if self._actions else EgressRecord()
        provider = self._journal.findings.provider_egress
        whole = evolve(own, blocked=own.blocked + provider.blocked, provider_tools=provider.provider_tools)
        return self._journal.redactor.egress(whole)
