"""Makes a project of what a caller gave: objects, paths, a plugin's source, or nothing at all."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from attrs import evolve, frozen

from reeval_core.authoring.config import Config, Options
from reeval_core.authoring.environment import Environment
from reeval_core.authoring.evals import Eval, collecting, evals_of
from reeval_core.authoring.sources import Git
from reeval_core.errors import UsageError
from reeval_core.hooks import Hooks
from reeval_core.loading.modules import ProjectModules, relative
from reeval_core.loading.project import EVAL_SUFFIX, Project, check_names, collect, read_config
from reeval_core.records import Manifest, Selection, project_root
from reeval_core.records.locate import CONFIG_NAMES, find_config
from reeval_core.records.manifest import Origin
from reeval_core.toolkit import HostPath, got
from reeval_core.workflows.sources import Declared, EvalSource, recorded_source


@frozen
class Given:
    """`root` gets the record. `None` leaves the config to be found from there upward, and the evals beside it."""

    root: Path
    config: Config | Path | None = None
    evals: tuple[Eval | Path, ...] | EvalSource | None = None


def locate(config: Config | HostPath | None, evals: object, root: HostPath | None) -> Given:
    """Settle what `run_evals` was given. Paths start at the current folder."""
    named = config if isinstance(config, Config | None) else find_config(Path(config).expanduser())
    if root is None:
        root = Path.cwd() if isinstance(named, Config) else project_root(named)
    if not isinstance(evals, EvalSource | None):
        items = evals if isinstance(evals, Iterable) and not isinstance(evals, str) else [evals]
        evals = tuple(each for item in items for each in _evals_in(item))
    return Given(Path(root).expanduser().resolve(), named, evals)


def _evals_in(item: object) -> Iterable[Eval | Path]:
    if isinstance(item, str | os.PathLike):
        if not (path := Path(item).expanduser()).exists():
            raise UsageError("there is no such eval file or folder. To choose evals by name, use filters=.", file=item)
        return [path.resolve()]
    if not (found := evals_of(item)):
        raise UsageError(f"an eval is a function with @evaluate(...) on it, or the path of its file {got(item)}")
    if sys.flags.optimize:
        raise UsageError("python -O drops the asserts of these evals, so bad work would pass. Run Python without it.")
    return found


def as_recorded(given: Given, manifest: Manifest) -> Given:
    """Fill in the config and the evals that a recorded run had, where the caller named none."""
    config, evals, origin = given.config, given.evals, manifest.origin
    if (origin.config_object and config is None) or (origin.eval_objects and evals is None):
        raise UsageError(
            f"run {manifest.id} was given its config or its evals as Python objects, which a record can't hold. "
            f"Give them again: run_evals(config, evals, resume={manifest.id!r})"
        )
    if config is None and manifest.config and (given.root / manifest.config).is_file():
        config = given.root / manifest.config
    if evals is None and manifest.selection.declared_by:
        evals = recorded_source(manifest.selection.declared_by)
    elif evals is None and origin.paths:
        root = config.parent if isinstance(config, Path) else given.root
        evals = tuple(root / path for path in origin.paths)
    return Given(given.root, config, evals)


@contextlib.contextmanager
def open_project(given: Given, selection: Selection, warn: Callable[[str], None]) -> Iterator[Project]:
    """Load a project. Its modules can be imported until the block ends, and are then forgotten."""
    file = _config_file(given)
    with ProjectModules(file.parent if file else given.root) as modules:
        yield load(given, selection, modules, Hooks(warn))


def load(given: Given, selection: Selection, modules: ProjectModules, hooks: Hooks) -> Project:
    file = _config_file(given)
    root = file.parent if file else given.root
    config = read_config(file, modules) if file else given.config
    if not isinstance(config, Config):
        config = Config()
    origin = Origin(config_object=isinstance(given.config, Config))
    declared: Declared | None = None
    declared_by: tuple[str, ...] = ()
    if given.evals is None:
        evals = list(collect(root / "evals", modules, hooks))
    elif isinstance(given.evals, EvalSource):
        with collecting(root) as collected:
            declared = given.evals.declare(root, config, selection)
        evals = [evolve(each, file=declared.file) for each in collected]
        config = declared.config or config
        if declared.compare:
            evals += collect(root / "evals", modules, hooks)
            if callable(declared.compare) and evals:
                workspaces = dict.fromkeys(_workspaces(evals, config, modules))
                declared = evolve(declared, compare=declared.compare(list(workspaces)))
            evals = [_compared(each, declared) for each in evals]
            config = _without_comparisons(config)
        declared_by = (given.evals.kind, *declared.arguments)
    else:
        evals = _gather(given.evals, modules, hooks)
        paths = tuple(relative(item, root) for item in given.evals if isinstance(item, Path))
        origin = evolve(origin, paths=paths, eval_objects=len(paths) < len(given.evals))
    project = Project(root, file, config, check_names(evals, root), hooks, modules, origin, declared_by, given.root)
    return evolve(project, design=declared.design, source_data=declared.data) if declared else project


def _workspaces(evals: Iterable[Eval], config: Config, modules: ProjectModules) -> Iterator[Git]:
    for each in evals:
        for level in (config, *config.profiles.values(), *each.groups, each.options):
            if isinstance(level, Options) and level.environment and level.environment.workspace:
                yield level.environment.workspace
        given = None if each.options.skip else each.options.workspace
        with modules.mistakes_in(each.file):
            chosen = [given(*each.arguments(case)) for case in each.cases] if callable(given) else [given]
        yield from (workspace for workspace in chosen if isinstance(workspace, Git))  # The plan refuses the rest.


def _compared(own: Eval, declared: Declared) -> Eval:
    assert not callable(declared.compare)
    steps = [step for step in (own.options.adapt, declared.adapt) if step]

    def adapt(environment: Environment) -> Environment:
        for step in steps:
            environment = step(environment)
        return environment

    return evolve(own, options=evolve(own.options, compare=declared.compare, adapt=adapt if steps else None))


def _without_comparisons(config: Config) -> Config:
    """A profile's comparison would beat the evals'."""
    profiles = {name: evolve(p, compare=None) for name, p in config.profiles.items() if isinstance(p, Config)}
    return evolve(config, profiles=profiles)


def _gather(items: tuple[Eval | Path, ...], modules: ProjectModules, hooks: Hooks) -> list[Eval]:
    if not items:
        raise UsageError("no evals were given. Leave `evals` out to use evals/.")
    evals: list[Eval] = []
    for item in items:
        if isinstance(item, Eval):
            evals.append(item)
        elif found := list(collect(item, modules, hooks)):
            evals += found
        else:
            raise UsageError(
                f"there are no evals here. In a folder, their files' names end in {EVAL_SUFFIX}.", file=item
            )
    return evals


def _config_file(given: Given) -> Path | None:
    if given.config is not None:
        return given.config if isinstance(given.config, Path) else None
    file = find_config(start=given.root)
    if file is None and given.evals is None:
        raise UsageError(
            f"there is no config in {given.root} or above it. Run `reeval init` to write one, "
            f"or name one with --config. Looked for: {', '.join(CONFIG_NAMES)}."
        )
    return file
