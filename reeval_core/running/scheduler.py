"""Starts the queue's attempts, as far as the limits allow."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Iterator

from attrs import evolve

from reeval_core.authoring.config import Budget
from reeval_core.errors import InfraError
from reeval_core.planning.plan import PlannedAttempt
from reeval_core.planning.stored import Stored
from reeval_core.protocols import AttemptError, AttemptResult, Feedback, Finished, Usage, Workers
from reeval_core.records import AttemptFolder
from reeval_core.running import tasks
from reeval_core.running.attempt import bare_result
from reeval_core.running.limits import Slots, Spending
from reeval_core.running.preferences import PairJudge, UnjudgedPair
from reeval_core.running.queue import Assignment, AttemptQueue, Lane, lane_of
from reeval_core.running.recorder import Recorder
from reeval_core.toolkit import format_duration, seconds

STOP_PATIENCE = 4.3
"""Seconds that running attempts get to clean up after an interruption."""

_LOOK_FOR_WORKERS_EVERY = 0.5


class _Feedback(Feedback):
    def __init__(self, spending: Spending, slots: Slots):
        self._spending, self._slots = spending, slots
        self.heard = False

    def spent(self, usage: Usage) -> None:
        self.heard = True
        self._spending.add(usage)

    def rate_limited(self) -> None:
        self._slots.throttle()


class Scheduler:
    """After `run`, `budget_spent` or `disk_error` says why attempts were left, unless it was `interrupt`."""

    def __init__(
        self, queue: AttemptQueue, workers: Workers, recorder: Recorder, pairs: PairJudge, budget: Budget | None
    ):
        self._pairs = pairs
        self._queue, self._workers, self._recorder = queue, workers, recorder
        self._duration = budget.duration if budget else None
        self._spending = Spending(budget)
        self._harnesses: dict[str, Slots] = defaultdict(Slots)
        self._sandboxes: dict[str, Slots] = defaultdict(Slots)
        for cell in {planned.ready.cell for planned in queue.pending}:
            self._harnesses[cell.harness_id].cap(cell.harness.max_concurrent)
            self._sandboxes[cell.sandbox.id].cap(cell.sandbox.max_concurrent)
        self._running: dict[asyncio.Task[None], PlannedAttempt] = {}
        self._halted: dict[object, AttemptError] = {}
        self._changed = asyncio.Event()
        self.interrupted: str | None = None
        self.budget_spent: str | None = None
        self.disk_error: OSError | None = None

    def interrupt(self, reason: str) -> None:
        """Start nothing more, and stop what is running."""
        if not self.interrupted:
            self.interrupted = reason
            for task in self._running:
                task.cancel(reason)
            self._changed.set()

    async def run(self, concurrency: int | None) -> None:
        """`concurrency` is the user's cap. With none, the workers' slots decide, which may change."""
        if self._duration is not None:
            limit = seconds(self._duration, "duration")
            asyncio.get_running_loop().call_later(limit, self._out_of_time, limit)
        self._look_for_workers()
        while not self.interrupted:
            slots = max(1, self._workers.slots)
            at_once = min(concurrency or slots, slots)
            while len(self._running) < at_once and self._pairs.waiting:
                self._start_judging(self._pairs.waiting.popleft())
            while len(self._running) < at_once and (assignment := self._next()):
                self._start(assignment)
            if not self._running:
                return
            await self._changed.wait()
            self._changed.clear()
            for task in [task for task in self._running if task.done()]:
                del self._running[task]
                if not task.cancelled():
                    task.result()
        if self._running:
            await asyncio.wait(self._running, timeout=STOP_PATIENCE)
            await tasks.stop(self._running, 0)

    def _look_for_workers(self) -> None:
        """A cluster can grow while no attempt ends. The timer goes with the run's loop."""
        self._changed.set()
        asyncio.get_running_loop().call_later(_LOOK_FOR_WORKERS_EVERY, self._look_for_workers)

    def _out_of_time(self, limit: float) -> None:
        if not self.interrupted:
            self.budget_spent = f"The budget of {format_duration(limit)} is spent."
            self.interrupt("the run's time budget was spent")

    def _has_room(self, lane: Lane) -> bool:
        return self._harnesses[lane.harness].free and self._sandboxes[lane.sandbox].free

    def _next(self) -> Assignment | None:
        if self.interrupted or self.budget_spent:
            return None
        assignment = self._queue.next(self._has_room)
        if assignment is None or assignment.stored or self._untried(assignment.planned):
            return assignment
        self.budget_spent = self._spending.exhausted()
        self._spending.attempts += 1
        return None if self.budget_spent else assignment

    def _start(self, assignment: Assignment) -> None:
        lane = lane_of(assignment.planned)
        limits = self._harnesses[lane.harness], self._sandboxes[lane.sandbox]
        for slots in limits:
            slots.running += 1

        def free_slots(_: object) -> None:
            for slots in limits:
                slots.running -= 1
            self._changed.set()

        task = asyncio.ensure_future(self._see_through(*assignment))
        task.add_done_callback(free_slots)
        self._running[task] = assignment.planned

    def _start_judging(self, pair: UnjudgedPair) -> None:
        if _judge_of(pair.variant) not in self._halted:
            task = asyncio.ensure_future(self._judge_pair(pair))
            task.add_done_callback(lambda _: self._changed.set())
            self._running[task] = pair.variant

    async def _judge_pair(self, pair: UnjudgedPair) -> None:
        with self._stopping_if_the_disk_refuses():
            preference, halt = await self._pairs.judge(pair)
            self._spending.add(preference.usage)
            if halt:
                self._halted.setdefault(_judge_of(pair.variant), AttemptError("judge", preference.error or ""))

    async def _see_through(self, planned: PlannedAttempt, stored: Stored | None) -> None:
        with self._stopping_if_the_disk_refuses():
            if stored:
                results = await self._recorder.reused(planned, stored)
            else:
                folder = self._recorder.started(planned.id)
                results = [
                    self._recorder.finished(self._untried(planned) or await self._attempt(planned, folder), folder)
                ]
            for result in results:
                self._queue.add(result)
                self._pairs.add(result)
            for line in self._queue.withdraw():
                self._pairs.add(self._recorder.write(line))

    @contextlib.contextmanager
    def _stopping_if_the_disk_refuses(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.disk_error = self.disk_error or error
            self.interrupt("the record could not be written")

    def _untried(self, planned: PlannedAttempt) -> AttemptResult | None:
        """The result of an attempt that there is no point in making."""
        if reason := planned.ready.cell.skip:
            return bare_result(planned, "skipped", skip_reason=reason)
        halted = self._halted.get
        if cause := halted(_route_of(planned)) or halted(_judge_of(planned)) or halted(_prebuild_of(planned)):
            error = evolve(cause, message=f"not tried, because: {cause.message}")
            return bare_result(planned, "infra_error", error=error, halted=True)
        return None

    async def _attempt(self, planned: PlannedAttempt, folder: AttemptFolder) -> AttemptResult:
        slots = self._harnesses[planned.ready.cell.harness_id]
        feedback = _Feedback(self._spending, slots)
        try:
            finished = await self._workers.run(planned.id, folder.path, feedback)
        except asyncio.CancelledError:
            finished = Finished(bare_result(planned, "skipped", skip_reason=self.interrupted, interrupted=True))
        except InfraError as error:
            return bare_result(planned, "infra_error", error=AttemptError("sandbox", str(error)))
        self._learn(planned, finished, feedback, slots)
        result = finished.result
        if finished.prebuild_failed and result.error:
            self._halted.setdefault(_prebuild_of(planned), result.error)
            return evolve(result, halted=True)
        if finished.halt:
            halted = result.outcome == "infra_error"
            self._halt(planned, AttemptError(result.error.kind if halted and result.error else "turn", finished.halt))
            return evolve(result, halted=halted)
        if result.interrupted and (cause := self._halted.get(_judge_of(planned))):
            return evolve(result, outcome="infra_error", error=cause, skip_reason=None, interrupted=False, halted=True)
        return result

    def _halt(self, planned: PlannedAttempt, cause: AttemptError) -> None:
        if cause.kind != "judge":
            self._halted.setdefault(_route_of(planned), cause)
        elif (judge := _judge_of(planned)) not in self._halted:
            self._halted[judge] = cause
            # These would spend their money before they met the judge. Other files' evals may never ask it.
            for task, other in self._running.items():
                same_file = other.ready.cell.eval.file == planned.ready.cell.eval.file
                if other is not planned and same_file and _judge_of(other) == judge:
                    task.cancel("the judge can't be asked")

    def _learn(self, planned: PlannedAttempt, finished: Finished, feedback: _Feedback, slots: Slots) -> None:
        if not feedback.heard:
            self._spending.add(finished.result.usage)
        completed = any(turn.status == "completed" for turn in finished.result.turns)
        if completed and planned.ready.cell.needs_agent and finished.result.usage is None:
            self._spending.add_unknown()
        self._spending.add(finished.result.judge_usage)
        if not finished.rate_limited:
            slots.recover()
        elif not feedback.heard:
            slots.throttle()


def _route_of(planned: PlannedAttempt) -> object:
    """Attempts with the same harness and gateway fail alike when a key is rejected."""
    choice = planned.ready.harness_gateway
    return planned.ready.cell.harness_id, choice and choice.gateway.id


def _prebuild_of(planned: PlannedAttempt) -> object:
    """A cell's attempts all have the same. Those of other cells find out for themselves."""
    return "prebuild", planned.ready


def _judge_of(planned: PlannedAttempt) -> object:
    """Attempts with the same judge's model and gateway fail alike, whatever their harness."""
    judge, choice = planned.ready.cell.judge, planned.ready.judge_gateway
    return "judge", judge and judge.kind, choice and (choice.gateway.id, choice.need.model)
