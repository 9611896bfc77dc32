"""What happens in a task's container around the agent's turns.

An eval's body reaches its sandbox only through `c.exec`, so the sandbox answers three commands itself:
`harbor begin N`, `harbor test N` and `harbor reward N`. They exist on the host alone; no agent can run them.
"""

import asyncio
import re
import shlex
import time
from collections.abc import Mapping

from attrs import evolve

from reeval_core import InfraError, UsageError
from reeval_core.protocols import OUTPUT_LIMIT, Command, Egress, ExecResult, SandboxContext
from reeval_core.toolkit import in_thread
from reeval_harbor._agents_view import AgentsView
from reeval_harbor._artifacts import keep_artifacts
from reeval_harbor._container import Account, ChoreError, Container
from reeval_harbor._files import read_upload
from reeval_harbor._network import Hosts, both
from reeval_harbor._task import SOLVE_SCRIPT, TEST_SCRIPT, Healthcheck, Step, Task
from reeval_harbor._variables import exports

REWARDS = "/logs/verifier"

_TESTS = "/tests"
_SOLUTION = "/solution"
_REWARD_LIMIT = 64 * 1024
_OWN_COMMAND = re.compile(r"harbor (begin|test|reward) (\d+)")
_OWN_LOGS = ("/logs", 0, 0o755, False)


def in_shell(text: str, variables: Mapping[str, str] | None = None) -> str:
    """Tasks are written for bash, though an image may have only sh."""
    return f'{exports(variables or {})}exec "$(command -v bash || echo sh)" -c {shlex.quote(text)} 2>&1'


class StartedTask(AgentsView):
    def __init__(self, container: Container, task: Task, allowed: Hosts, context: SandboxContext):
        super().__init__(container, container.accounts[task.agent_user])
        self._task, self._allowed, self._context = task, allowed, context
        self._planned = self._in_force = context.egress

    async def boot(self) -> None:
        """Do what the image would have done by itself, and install the task's skills."""
        container = self.container
        shared = [(f"/logs/{name}", 0, 0o777, False) for name in ("agent", "artifacts")]
        await container.chore("folders", [_OWN_LOGS, *shared, self._rewards_folder(self._task.steps[0])])
        if container.entry_point:
            argv = shlex.join([*container.entry_point, "sh", "-c", "sleep infinity"])
            started = Command(f"{argv} > /logs/artifacts/entrypoint.log 2>&1 &", role="checks")
            await self._inner.exec(container.accounts[None].running(started))
        if skills := self._task.environment.get("skills_dir"):
            target = self.resolve(self._context.layout.home_skills)
            await container.chore("copy_skills", self.resolve(skills), target, user=self.agent)

    async def exec(
        self, command: Command | str, *, stdin: bytes = b"", timeout: float | None = None, limit: int = OUTPUT_LIMIT
    ) -> ExecResult:
        own = isinstance(command, Command) and command.role == "checks" and _OWN_COMMAND.fullmatch(str(command.run))
        if not own or isinstance(command, str):
            return await super().exec(command, stdin=stdin, timeout=timeout, limit=limit)
        action = {"begin": self._begin, "test": self._test, "reward": self._reward}[own[1]]
        try:
            return await action(self._task.steps[int(own[2]) - 1], command)
        except ChoreError as error:
            return ExecResult(1, stderr=str(error), command=own[0])

    async def set_egress(self, egress: Egress) -> None:
        self._planned = self._in_force = egress
        await super().set_egress(egress)

    async def _use_network(self, wanted: Hosts) -> None:
        """The plan's policy is the first turn's. The hosts that the plan added to it stay open throughout."""
        first, hosts = both(self._task.steps[0].agent_network, self._allowed), both(wanted, self._allowed)
        added = tuple(host for host in self._planned.hosts if host not in (first or ()))
        egress = Egress("allow-all" if hosts is None else "allow-list", (*(hosts or ()), *added))
        if (egress := self._planned if hosts == first else egress) != self._in_force:
            await self._inner.set_egress(egress)
            self._in_force = egress

    def _rewards_folder(self, step: Step) -> tuple[str, int, int, bool]:
        # Tests may write there as several users, and closing it would keep out only an agent that isn't root.
        return REWARDS, self.container.accounts[step.test_user].uid, 0o755 if self.agent.uid else 0o777, True

    async def _begin(self, step: Step, command: Command) -> ExecResult:
        """Get ready for a turn. The first step's call is part of setup, whose network the plan has set."""
        first = step is self._task.steps[0]
        if not first:
            await self._use_network(self._task.network)
        result = await self._healthy(self._task.healthcheck if first else None, self.container.accounts[None])
        if result and step.workdir and (step.workdir / "setup.sh").is_file():
            result = await super().exec(Command(in_shell('"$0" ./setup.sh'), role="checks"))
            result = evolve(result, command="setup.sh")
        result = result and await self._healthy(step.healthcheck, self.agent)
        if not first:
            await self._use_network(step.agent_network)
        return result

    async def _healthy(self, check: Healthcheck | None, user: Account) -> ExecResult:
        if check is None:
            return ExecResult(0)
        probe = user.running(Command(in_shell(check.command), role="checks"))
        grace_ends, failures = time.monotonic() + check.start_period_sec, 0
        while True:
            starting = time.monotonic() < grace_ends
            result = await self._inner.exec(probe, timeout=check.timeout_sec)
            failures += not starting
            if result or (not starting and failures >= check.retries):
                return evolve(result, command=f"the health check `{check.command}`")
            await asyncio.sleep(check.start_interval_sec if starting else check.interval_sec)

    async def _upload(self, step: Step, target: str, owner: Account) -> None:
        sources, script = (step.tests, TEST_SCRIPT) if target == _TESTS else ((step.solution,), SOLVE_SCRIPT)
        try:
            files = await in_thread(lambda: read_upload(self._task.folder, list(filter(None, sources)), script))
        except (UsageError, OSError) as error:
            raise InfraError(f"the task's files have changed since the run began: {error}") from None
        await self.container.replace(target, files, owner)

    async def _test(self, step: Step, command: Command) -> ExecResult:
        """The command's own variables are the secrets for checks. A script that ran at all is a success."""
        tester = self.container.accounts[step.test_user]
        await self.container.chore("folders", [_OWN_LOGS, self._rewards_folder(step)])
        await self._upload(step, _TESTS, tester)
        await self._use_network(step.test_network)
        script = evolve(command, run=in_shell(f"{_TESTS}/{TEST_SCRIPT}", step.test_env))
        result = await self._inner.exec(tester.running(script), timeout=step.test_timeout)
        return evolve(result, exit_code=result.exit_code if result.timed_out else 0, command=TEST_SCRIPT)

    async def _reward(self, step: Step, command: Command) -> ExecResult:
        """Print the reward file's name and content, keep the logs, and hide the tests from any later turn."""
        printed = ""
        for name in ("reward.json", "reward.txt"):
            if (data := await self._inner.read_file(f"{REWARDS}/{name}", _REWARD_LIMIT + 1)) is not None:
                printed = f"{name}\n{data.decode(errors='replace') if len(data) <= _REWARD_LIMIT else '(over 64 KiB)'}"
                break
        await keep_artifacts(self.container, step, self._context.attempt.monitor)
        if step is not self._task.steps[-1]:
            await self.container.chore("folders", [(_TESTS, 0, 0o755, True), _OWN_LOGS, self._rewards_folder(step)])
        return ExecResult(0, printed)

    async def solve(self, turn: int) -> ExecResult:
        """Run the solution of a step, as the agent."""
        await self._upload(self._task.steps[turn], _SOLUTION, self.agent)
        variables = {"DEBIAN_FRONTEND": "noninteractive", **self._task.solution_env}
        return evolve(await self.exec(in_shell(f"{_SOLUTION}/{SOLVE_SCRIPT}", variables)), command=SOLVE_SCRIPT)
