"""The plan: every attempt, in order, and the manifest that describes them."""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence

from attrs import evolve, field, frozen

from reeval_core import registry
from reeval_core.authoring.config import Budget
from reeval_core.authoring.design import Portion
from reeval_core.errors import UsageError
from reeval_core.loading.modules import PROJECT_PREFIX, relative
from reeval_core.loading.project import Project
from reeval_core.planning.arms import has_image
from reeval_core.planning.body_code import body_of
from reeval_core.planning.case_workspaces import by_workspace
from reeval_core.planning.cells import Cell, profile_of, select_cells, setting
from reeval_core.planning.designed import designed_cells, designed_order
from reeval_core.planning.fingerprint import fingerprint, inputs_of
from reeval_core.planning.gateways import list_gateways
from reeval_core.planning.order import in_rounds
from reeval_core.planning.review import ReadyCell, Reviewer
from reeval_core.protocols import Executor
from reeval_core.records.manifest import CellInfo, Fingerprints, HarnessInfo, Manifest, Selection, attempt_id

MAX_ATTEMPTS = 1_000_000
DEFAULT_CONCURRENCY = 4


@frozen
class PlannedAttempt:
    id: str
    ready: ReadyCell
    case: str | None
    run: int
    portion: Portion | None = None


@frozen
class Plan:
    """`secrets` holds the value of each secret and key that the run uses, by name.

    `concurrency` is `None` where the user left it open.
    """

    project: Project
    manifest: Manifest
    cells: tuple[Cell, ...]
    attempts: tuple[PlannedAttempt, ...]
    secrets: Mapping[str, str] = field(repr=False)
    budget: Budget | None = None
    executor: Executor | None = None
    concurrency: int | None = None


def make_plan(
    project: Project,
    selection: Selection | None = None,
    *,
    seed: int | None = None,
    concurrency: int | None = None,
    executor: str | None = None,
    needs_keys: bool = True,
    cells: Sequence[Cell] | None = None,
) -> Plan:
    """Plan the chosen evals, or raise `UsageError` with why they can't run.

    `executor` is `KIND[:ADDRESS]`, or `local` to set the config's aside. `cells` replace those that the
    selection would give.
    """
    selection = selection or Selection()
    seed = random.SystemRandom().randrange(2**31) if seed is None else seed
    levels = [project.config, profile_of(project, selection)]
    design, is_new = project.design, cells is None
    cells = select_cells(project, selection) if cells is None else cells
    if design:
        cells = designed_cells(cells, design, is_new=is_new)
    if (count := sum(cell.runs * len(cell.cases) for cell in cells)) > MAX_ATTEMPTS:
        raise UsageError(f"this plan has {count:,} attempts, over the limit of {MAX_ATTEMPTS:,}. Lower `runs`.")
    chosen_executor = _executor(executor) if executor else None  # A mistake in the flag is not the config's.
    try:
        gateways = list_gateways(setting("gateway", levels))
        if not executor:
            chosen_executor = _executor(setting("executor", levels))
    except UsageError as error:
        raise error.at(project.file or project.root) from None
    if chosen_executor and project.origin.has_objects:
        raise UsageError("workers load the config and the evals from their files. Give paths, or executor='local'.")
    budget = setting("budget", levels)
    in_dollars = budget is not None and budget.usd is not None
    reviewer = Reviewer(project, gateways, needs_keys=needs_keys and chosen_executor is None, needs_prices=in_dollars)
    ready = [reviewer.review(cell) for cell in by_workspace(cells, project)]
    rounds = bool(design) or any(cell.role for cell in cells) or len({cell.harness_id for cell in cells}) > 1
    if design:
        attempts = tuple(_planned(*each) for each in designed_order(ready, design, seed))
        attempts = attempts[: design.attempts] if is_new else attempts
    else:
        attempts = tuple(_in_rounds(ready, seed) if rounds else _eval_by_eval(ready))
    concurrency = concurrency or setting("concurrency", levels)
    if (selection.until_decided or selection.require) and not any(cell.role and not cell.skip for cell in cells):
        flag = "--until-decided" if selection.until_decided else "--require"
        raise UsageError(f"{flag} needs a comparison, and these evals have none. Add compare=, or drop it.")
    infos = _cell_infos(ready, project)
    if design:
        infos = tuple(_marked(info, fingerprint((design, seed), project.root)) for info in infos)
    manifest = Manifest(
        seed=seed,
        stopping="until-decided" if selection.until_decided else "fixed",
        concurrency=concurrency or DEFAULT_CONCURRENCY,
        config=relative(project.file, project.records_root or project.root) if project.file else None,
        selection=evolve(selection, declared_by=selection.declared_by or project.declared_by),
        notes=(*reviewer.notes, *_identical_arms(infos)),
        harnesses=tuple({cell.harness_id: _harness_info(cell) for cell in cells}.values()),
        plugins=registry.versions(),
        cells=infos,
        order=tuple(attempt.id for attempt in attempts),
        origin=project.origin,
        rounds=rounds,
        source_data=project.source_data,
    )
    return Plan(project, manifest, tuple(cells), attempts, reviewer.values.found, budget, chosen_executor, concurrency)


def _executor(given: Executor | str | None) -> Executor | None:
    if not isinstance(given, str):
        return given
    if given == "local":
        return None
    kind, _, address = given.partition(":")
    make: Callable[..., Executor] = registry.EXECUTORS.load(kind)
    return make(address) if address else make()


def _in_rounds(cells: Sequence[ReadyCell], seed: int) -> Iterator[PlannedAttempt]:
    tasks: dict[tuple[str, str | None, int], list[tuple[ReadyCell, str | None]]] = {}
    for ready in cells:
        for case in ready.cell.cases if ready.cell.runs else ():
            tasks.setdefault((ready.cell.eval.name, case, ready.cell.runs), []).append((ready, case))
    for (ready, case), run in in_rounds([(arms, runs) for (_, _, runs), arms in tasks.items()], seed):
        yield _planned(ready, case, run)


def _eval_by_eval(cells: Sequence[ReadyCell]) -> Iterator[PlannedAttempt]:
    by_eval: dict[str, list[ReadyCell]] = {}
    for ready in cells:
        by_eval.setdefault(ready.cell.eval.name, []).append(ready)
    for own in by_eval.values():
        for run in range(1, max(ready.cell.runs for ready in own) + 1):
            yield from (
                _planned(ready, case, run) for ready in own if run <= ready.cell.runs for case in ready.cell.cases
            )


def _planned(ready: ReadyCell, case: str | None, run: int, portion: Portion | None = None) -> PlannedAttempt:
    return PlannedAttempt(attempt_id(ready.cell.eval.name, ready.cell.key, case, run), ready, case, run, portion)


def _marked(cell: CellInfo, design: str) -> CellInfo:
    """The design and the seed decide what its attempts get, so they are a part of its environment."""
    environment = fingerprint((cell.fingerprints.environment, design))
    return evolve(cell, fingerprints=evolve(cell.fingerprints, environment=environment))


def _identical_arms(cells: Sequence[CellInfo]) -> Iterator[str]:
    by_name = {(cell.eval, cell.key): cell for cell in cells}
    for cell in cells:
        if cell.baseline and not cell.skip and cell.fingerprints == by_name[cell.eval, cell.baseline].fingerprints:
            yield f'In "{cell.eval}", {cell.key} is the same as its baseline once the layers are stacked.'


def _harness_info(cell: Cell) -> HarnessInfo:
    return HarnessInfo(cell.harness_id, cell.harness.kind, cell.layout.name, cell.harness.model, cell.harness.version)


def _cell_infos(cells: Sequence[ReadyCell], project: Project) -> tuple[CellInfo, ...]:
    """Stand-ins or workspaces that differ by case are several cells with one key, which the record lists as one."""
    by_key: dict[tuple[str, str], list[ReadyCell]] = {}
    for ready in cells:
        by_key.setdefault((ready.cell.eval.name, ready.cell.key), []).append(ready)
    return tuple(_cell_info(parts, project) for parts in by_key.values())


def _cell_info(parts: Sequence[ReadyCell], project: Project) -> CellInfo:
    ready = parts[0]
    digests = {case: part.materials.digest for part in parts for case in part.cell.cases}
    cell, root, choice = ready.cell, project.root, ready.harness_gateway
    declared, environment = cell.eval, cell.environment
    servers = {name: server for name, server in environment.mcp.items() if server}
    functions = declared.body, declared.options.prepare
    # A digest covers the project's own functions. A plugin's are known by their source and closure.
    ours = [inputs_of(f) if PROJECT_PREFIX in str(getattr(f, "__module__", "")) else f for f in functions]
    body = body_of(declared, project.modules)
    code = body if declared.loose else (project.modules.digest(declared.file), ours)
    settings: list[object] = [environment.setup, environment.env, servers, environment.egress, environment.setup_egress]
    if environment.prebuild:
        settings.append(("prebuild", environment.prebuild, environment.prebuild_egress, environment.prebuild_inputs))
    if ready.extras.digest:
        settings.append(("extras", ready.extras.digest))
    if environment.kept_services:
        settings.append(("services", environment.kept_services))
    left_out = {skill.name for part in parts for skill in part.materials.guard.skills}
    by_case = declared.options.workspace is not None
    content = ready.materials.digest_without_workspace if by_case else ready.materials.digest
    routed = [used.gateway if used and used.offer else None for used in (choice, ready.judge_gateway)]
    return CellInfo(
        eval=declared.name,
        key=cell.key,
        file=relative(declared.file, root),
        harness=cell.harness_id,
        environment=environment.name,
        sandbox=cell.sandbox.id,
        role=cell.role,
        baseline=cell.baseline,
        effort=cell.harness.effort,
        gate=float(cell.gate),
        min_lift=cell.min_lift,
        runs=cell.runs,
        cases=tuple(digests),
        timeout_ms=round(cell.timeout * 1000),
        skip=cell.skip,
        tags=cell.tags,
        gateway=choice.gateway.id if choice and choice.offer else None,
        egress=ready.egress,
        setup_egress=ready.setup_egress,
        treatment=(
            *(["rules"] if ready.materials.rules else []),
            *(f"skill {skill.name}" for skill in ready.materials.skills),
            *(f"mcp {name}" for name in servers),
            *ready.extras.given.subjects,
        ),
        fingerprints=Fingerprints(
            eval=fingerprint((code, {case: declared.cases[case] for case in digests}, cell.timeout), root),
            environment=fingerprint((content, settings), root),
            harness=fingerprint((cell.harness, routed[0]), root),
            sandbox=fingerprint(cell.sandbox, root),
            judge=fingerprint((cell.judge, routed[1]), root),
            body=fingerprint((body, cell.timeout), root),
            cases=tuple(fingerprint(declared.cases[case], root) for case in digests),
            workspaces=tuple(digests.values()) if by_case else (),
            left_out=fingerprint(left_out) if left_out and has_image(environment) else "",
        ),
        arm=cell.arm,
        margin=cell.margin,
        measure=cell.measure,
    )
