"""Declares tasks as evals."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from reeval_core import Environment, EvalContext, UsageError, evaluate
from reeval_core.protocols import Harness
from reeval_core.toolkit import Duration, HostPath, checked, host_path, seconds
from reeval_harbor import _grading
from reeval_harbor._environment import adapted, check_servers, refused
from reeval_harbor._hooks import declares_itself, is_task
from reeval_harbor._stand_ins import Canary, Oracle
from reeval_harbor._task import Task, read_task

_SETUP_TIMEOUT = 900.0
_HOW_TO_GO_ON = 'To run the other tasks, add `--tag harbor`, or declare them with harbor_tasks(unsupported="skip").'
_THE_TASKS_OWN = ("cases", "prepare", "adapt")


@checked
def harbor_tasks(
    path: HostPath = ".",
    *,
    canaries: Sequence[Harness] = (),
    agent_timeout: Duration | None = None,
    test_timeout: Duration | None = None,
    container: Mapping[str, Any] | None = None,
    unsupported: Literal["refuse", "skip"] = "refuse",
    **options: Any,
) -> None:
    """Declare the task at `path`, or every task below it. Other options are those of `evaluate`.

    The two time limits replace the task's, for each step. `container` holds options of `docker()` that
    replace the task's. With `unsupported="skip"`, a task that can't run is skipped with the reason.
    """
    top = host_path(path)
    if taken := [name for name in _THE_TASKS_OWN if name in options]:
        raise UsageError(f"harbor_tasks() takes no {taken[0]}=, as a task has its own. Use an Environment's setup.")
    if "user" in (container or {}):
        raise UsageError("harbor_tasks(container=...) takes no user. Set it in task.toml, under [agent].")
    if not (folders := list(_find(top))):
        raise UsageError(f"there is no Harbor task in {top}. A task is a folder with task.toml and instruction.md.")
    for folder in folders:
        declare(
            folder,
            folder.relative_to(top if top.name == "evals" and folder != top else top.parent).as_posix(),
            agent_timeout=None if agent_timeout is None else seconds(agent_timeout, "agent_timeout"),
            test_timeout=None if test_timeout is None else seconds(test_timeout, "test_timeout"),
            container=container,
            skip_refused=unsupported == "skip",
            options={**options, "canaries": canaries},
        )


def _find(top: Path) -> Iterator[Path]:
    seen = set()
    for name, below, _ in os.walk(top, followlinks=True):
        folder, real = Path(name), os.path.realpath(name)
        passed_over = real in seen or (folder != top and declares_itself(folder))
        seen.add(real)
        below[:] = [] if passed_over or is_task(folder) else sorted(each for each in below if not each.startswith("."))
        if is_task(folder) and not passed_over:
            yield folder


def declare(
    folder: Path,
    name: str,
    *,
    agent_timeout: float | None = None,
    test_timeout: float | None = None,
    container: Mapping[str, Any] | None = None,
    skip_refused: bool = False,
    options: Mapping[str, Any] | None = None,
) -> None:
    """A task that can't run is declared too, so that only a run that includes it is refused."""
    given = dict(options or {})
    tags = given.pop("tags", ())
    tags = [tags] if isinstance(tags, str) else tags
    try:
        task = read_task(folder, agent_timeout, test_timeout)
        check_servers(task)
    except UsageError as error:
        reason = str(error)
        given |= {"skip": reason} if skip_refused else {}
        adapt = lambda environment: refused(environment, folder, f"{reason} {_HOW_TO_GO_ON}")  # noqa: E731
        evaluate(name, adapt=adapt, tags=["harbor-unsupported", *tags], **given)(lambda c: None)
    else:
        _declare_task(task, name, container or {}, {**given, "tags": ["harbor", *task.tags, *tags]})


def _declare_task(task: Task, name: str, container: Mapping[str, Any], options: Mapping[str, Any]) -> None:
    # The eval's fingerprint comes from these functions' source and from `task`, which holds its files' digest.
    def prepare(c: EvalContext) -> None:
        _grading.set_up(c, task)

    def body(c: EvalContext) -> None:
        _grading.run(c, task)

    def adapt(environment: Environment) -> Environment:
        return adapted(environment, task, container)

    defaults = {
        # Turns and tests have limits of their own, and neither may eat into the other's.
        "timeout": sum(step.agent_timeout + step.test_timeout + _SETUP_TIMEOUT for step in task.steps),
        "oracle": Oracle() if all(step.solution for step in task.steps) else None,
    }
    canaries = [*map(Canary, sorted(task.folder.glob("canaries/*.sh"))), *options.get("canaries", ())]
    evaluate(name, prepare=prepare, adapt=adapt, **{**defaults, **options, "canaries": canaries})(body)
