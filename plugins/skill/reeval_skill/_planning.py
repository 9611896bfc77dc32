"""Plans an experiment, and refuses one whose result would mislead."""

import json
import math
import os
import re
from collections.abc import Iterable
from pathlib import Path

from attrs import evolve

from reeval_core import UsageError
from reeval_core.protocols import File
from reeval_core.toolkit import plural
from reeval_core.workflows import Plan, Selection, load_project, make_plan
from reeval_skill._choices import JUDGE_EXAMPLE
from reeval_skill._evals_file import EVALS_FILE, Prompt
from reeval_skill._experiment import Experiment, Request
from reeval_skill._versions import is_a_skill, skill_folder

COMMAND = "skill"

_FEWEST_ATTEMPTS = 10
_DATA_FILE = re.compile(r"\.(?:json|html?)[^/]*$", re.IGNORECASE)


def plan_skill(
    request: Request,
    config: Path | None,
    selection: Selection,
    *,
    seed: int | None,
    concurrency: int | None,
    needs_keys: bool,
) -> Plan:
    project = load_project(config, declared_by=(COMMAND, *_anchored(request).arguments()))
    (declared,) = project.evals
    experiment = declared.body
    assert isinstance(experiment, Experiment)
    project = evolve(project, evals=(evolve(declared, file=experiment.file),))
    if not (selection.runs or selection.until_decided or experiment.runs_are_set):
        selection = evolve(selection, runs=math.ceil(_FEWEST_ATTEMPTS / len({*selection.cases} or experiment.prompts)))
    selection = evolve(selection, declared_by=(COMMAND, *experiment.request_from(project.root).arguments()))
    try:
        plan = make_plan(
            project, selection, seed=seed, concurrency=concurrency, executor="local", needs_keys=needs_keys
        )
    except UsageError as error:
        # The user wrote no evaluate(), and the fault isn't in evals.json.
        if (rest := error.message.removeprefix(declared.label)) == error.message:
            raise
        hint = f" To choose another judge: {JUDGE_EXAMPLE}" if "the judge" in rest else ""
        raise UsageError(f"this comparison{rest}{hint}") from None
    _check_arms(plan, experiment)
    _check_answers_stay_out(plan, experiment)
    notes = (*experiment.notes, _size(plan, experiment), *plan.manifest.notes)
    return evolve(plan, manifest=evolve(plan.manifest, notes=notes))


def _anchored(request: Request) -> Request:
    """Typed paths start at the current folder, and declared ones at the project's."""
    if request.against and is_a_skill(other := Path(os.path.expanduser(request.against))):
        request = evolve(request, against=str(skill_folder(other)))
    return evolve(request, path=str(skill_folder(Path(request.path))))


def _size(plan: Plan, experiment: Experiment) -> str:
    questions = sum(len(experiment.prompts[str(attempt.case)].expectations) for attempt in plan.attempts)
    turns = plural(len(plan.attempts), "agent turn")
    return f"This takes at most {turns} and {plural(questions, 'question')} to the judge."


def _check_arms(plan: Plan, experiment: Experiment) -> None:
    baseline, variant = plan.manifest.cells[:2]
    name, other = experiment.version.name, experiment.other
    if f"skill {name}" in baseline.treatment and (other is None or other.name != name):
        raise UsageError(
            f"the config's environment has the skill {name!r} already, so the baseline would have it too. "
            "Take it out there, or name another config with --config.",
            file=plan.project.file,
        )
    if baseline.fingerprints.environment == variant.fingerprints.environment:
        raise UsageError(
            f"both arms would have the same files for {name!r}, so there is nothing to compare. "
            "Give --against a version that differs, such as HEAD~1."
        )


def _check_answers_stay_out(plan: Plan, experiment: Experiment) -> None:
    """The core leaves evals/ out of a skill, but a link, a config's files or a git workspace could bring it in."""
    answers = experiment.file.read_bytes()
    ending = f"/{experiment.file.parent.parent.name}/{EVALS_FILE}"
    for ready in dict.fromkeys(attempt.ready for attempt in plan.attempts):
        for file in ready.materials.files:
            if file.data == answers or f"/{file.path}".endswith(ending):
                raise UsageError(
                    f"the agent would get the skill's evals, with their answers, as {file.path}. "
                    "Remove that copy or link, or leave it out of the config's environment."
                )
            if _tells_answers(file, experiment.prompts.values()):
                raise UsageError(
                    f"the agent would get the evals' expectations in {file.path}, which looks like an earlier run's "
                    "results or a copy of the evals. Move it out of the skill, or into its evals/ folder."
                )


def _tells_answers(file: File, prompts: Iterable[Prompt]) -> bool:
    """A skill may well share a sentence with its evals, so it takes a prompt or reeval's name beside it."""
    if not _DATA_FILE.search(file.path):
        return False
    is_ours = b"reeval" in file.data
    return any(
        (is_ours or _quotes(file.data, prompt.text.partition("\n")[0]))
        and any(_quotes(file.data, text) for text in prompt.expectations)
        for prompt in prompts
    )


def _quotes(data: bytes, text: str) -> bool:
    """Whether a JSON string starts with this text, in any of the usual spellings."""
    plain = json.dumps(text, ensure_ascii=False)
    spellings = {plain, json.dumps(text), plain.replace("<", "\\u003c")}
    return any(spelling[:-1].encode(errors="replace") in data for spelling in spellings)
