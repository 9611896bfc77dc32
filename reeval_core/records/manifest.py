"""The plan as plain data. It is stored as `run.json`."""

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any, Literal

from attrs import Factory, frozen

from reeval_core.protocols import Egress

FORMAT = 1

RunStatus = Literal["complete", "interrupted", "budget"]
Role = Literal["baseline", "variant"]
Stopping = Literal["fixed", "until-decided"]


def attempt_id(eval_name: str, cell_key: str, case: str | None, run: int) -> str:
    """An id that is the same in every run, and fit to be a folder's name."""
    digest = hashlib.sha256(json.dumps([eval_name, cell_key, case, run]).encode()).hexdigest()[:12]
    words = re.sub(r"[^a-z0-9]+", "-", eval_name.rpartition("›")[2].lower())[:24].strip("-")
    return f"{words or 'eval'}-{digest}"


@frozen
class Fingerprints:
    """Digests that change when the thing does, and not when the project moves.

    `eval` covers the eval's whole file and all its cases. `body` covers only what its body runs and reads, and
    `cases` has a digest for each case. `left_out` covers the names of the skills that are taken from its image.
    Where the eval gives the workspace, `environment` leaves it out, and `workspaces` has a digest for each case.
    """

    eval: str = ""
    environment: str = ""
    harness: str = ""
    sandbox: str = ""
    judge: str = ""
    body: str = ""
    cases: tuple[str, ...] = ()
    left_out: str = ""
    workspaces: tuple[str, ...] = ()


@frozen
class CellInfo:
    """One eval on one harness, environment and sandbox. `eval` and `key` together name it.

    A variant's `baseline` is the key of the cell that it is compared with. `cases` is `(None,)` for an
    eval without cases, and each case runs `runs` times. `skip` is why the cell isn't run. `treatment`
    lists the `rules`, `skill <name>`, `mcp <name>` and `Extras.subjects` that its environment gives the agent.

    `arm` is the name of its `Arm`, if it has one. A comparison decides on its `measure`, and calls a
    difference within its `margin` the same. `first_runs` is what `runs` was before the first extension.
    """

    eval: str
    key: str
    file: str
    harness: str
    environment: str
    sandbox: str
    role: Role | None = None
    baseline: str | None = None
    effort: str | None = None
    gate: float = 1.0
    min_lift: float | None = None
    runs: int = 1
    cases: tuple[str | None, ...] = (None,)
    timeout_ms: int = 0
    skip: str | None = None
    tags: tuple[str, ...] = ()
    gateway: str | None = None
    egress: Egress = Factory(Egress)
    setup_egress: Egress | None = None
    treatment: tuple[str, ...] = ()
    fingerprints: Fingerprints = Factory(Fingerprints)
    arm: str | None = None
    margin: float = 0.1
    measure: Literal["pass", "score"] = "pass"
    first_runs: int | None = None

    def other_workspaces(self, other: "CellInfo") -> list[str | None]:
        """The cases to which the eval gives one workspace here and another there."""
        ours, theirs = (dict(zip(cell.cases, cell.fingerprints.workspaces, strict=False)) for cell in (self, other))
        return [case for case, digest in ours.items() if theirs.get(case, digest) != digest]


@frozen
class HarnessInfo:
    """`model` and `version` are what was asked for."""

    id: str
    kind: str
    layout: str
    model: str | None = None
    version: str | None = None


@frozen
class Selection:
    """What the command line chose. `--resume` and `regrade` choose the same again.

    `declared_by` is the kind and the arguments of the plugin's source that declared the evals, if one did.
    """

    filters: tuple[str, ...] = ()
    profile: str | None = None
    harnesses: tuple[str, ...] = ()
    cases: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    runs: int | None = None
    until_decided: bool = False
    declared_by: tuple[str, ...] = ()
    margin: float | None = None
    require: Literal["helped", "no-worse"] | None = None


@frozen
class Origin:
    """What `run_evals` was given in place of a project's own files: the `paths` of evals, or Python objects."""

    paths: tuple[str, ...] = ()
    config_object: bool = False
    eval_objects: bool = False

    @property
    def has_objects(self) -> bool:
        return self.config_object or self.eval_objects


@frozen
class Reuse:
    """The `run` that attempts were taken from, and its folder's `path` from the project's.

    `notes` say what couldn't be taken. `drifted` says, by a cell's key, how an arm no longer behaves as it did.
    """

    run: str
    path: str
    max_age_ms: int
    notes: tuple[str, ...] = ()
    drifted: Mapping[str, str] = Factory(dict)

    @property
    def remarks(self) -> tuple[str, ...]:
        drifts = (
            f"Drift in {arm} since run {self.run}, so it was run afresh: {how}." for arm, how in self.drifted.items()
        )
        return (*drifts, *self.notes)


@frozen
class Manifest:
    """`order` lists the attempts' ids as planned. `status` is `interrupted` until the run says otherwise.

    With the `stopping` rule `until-decided`, each cell's `runs` is a cap, and a complete run may leave
    attempts out. `config` is the config's path from the project's folder, and `regrade_of` the id of the run
    that was graded again. `plugins` maps each distribution to its version.

    `rounds` says that the order is shuffled rounds over all of the run's tasks. In a run that was extended,
    `first_stopping` is the rule that it began with, and nothing stops within the first `decided_from`
    entries of `order`. `source_data` is what the source that declared its evals keeps for its own report.
    """

    format: int = FORMAT
    id: str = ""
    created_at: str = ""
    status: RunStatus = "interrupted"
    seed: int = 0
    stopping: Stopping = "fixed"
    concurrency: int = 1
    config: str | None = None
    selection: Selection = Factory(Selection)
    record_model: bool = False
    regrade_of: str | None = None
    notes: tuple[str, ...] = ()
    harnesses: tuple[HarnessInfo, ...] = ()
    plugins: Mapping[str, str] = Factory(dict)
    cells: tuple[CellInfo, ...] = ()
    order: tuple[str, ...] = ()
    origin: Origin = Factory(Origin)
    rounds: bool = False
    first_stopping: Stopping | None = None
    decided_from: int = 0
    reuse: Reuse | None = None
    source_data: Mapping[str, Any] = Factory(dict)
