"""Records that the release 4fe874f wrote open whole, regrade and resume. Never edit them, or their project."""

import json
import shutil
from pathlib import Path

import pytest

from reeval_core import UsageError, evaluate, load_result, run_evals
from reeval_core.records import runs_dir
from reeval_core.registry import COMMANDS
from reeval_core.toolkit import to_data
from reeval_core.workflows import load_project

RELEASED = Path(__file__).parent / "fixtures/released"


@pytest.fixture
def stored(project):
    """Puts one of the records in a copy of the project that made it, and gives its lines."""

    def put(name):
        shutil.copytree(RELEASED / "project", project.root, dirs_exist_ok=True)
        run_id = json.loads((RELEASED / name / "run.json").read_text())["id"]
        shutil.copytree(RELEASED / name, runs_dir(project.root) / run_id)
        return [json.loads(line) for line in (RELEASED / name / "attempts.jsonl").read_text().splitlines()]

    return put


def lost(old, new, path=""):
    """The places in a JSON document whose key is gone or whose value has changed."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [place for key in old for place in lost(old[key], new.get(key, KeyError), f"{path}.{key}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [place for pair in zip(old, new, strict=True) for place in lost(*pair, f"{path}[]")]
    return [] if new == (pytest.approx(old) if isinstance(old, float) else old) else [path]


@pytest.mark.parametrize("name", ["finished", "unfinished", "until-decided", "skill"])
def test_it_opens_whole(project, stored, name):
    lines = stored(name)
    record = load_result(root=project.root).summary.record
    assert lost(json.loads((RELEASED / name / "run.json").read_text()), to_data(record.manifest)) == []
    assert lost(lines, to_data(record.attempts)) == []
    assert all(record.folder(attempt).transcript() for attempt in record.attempts)


def test_its_json_has_every_key_and_value_that_the_release_printed():
    printed = json.loads((RELEASED / "finished.json").read_text())
    assert lost(printed, load_result(RELEASED / "finished").to_dict()) == []


@pytest.mark.parametrize(("name", "attempts"), [("unfinished", 8), ("until-decided", 16), ("skill", 4)])
def test_it_resumes_and_keeps_what_it_had(project, stored, name, attempts):
    finished = [line for line in stored(name) if not line["interrupted"]]
    doc = run_evals(root=project.root, resume=True).to_dict()
    assert (doc["status"], doc["exitCode"], len(doc["attempts"])) == ("complete", 0, attempts)
    assert lost(finished, doc["attempts"][: len(finished)]) == []


@pytest.mark.parametrize("name", ["finished", "unfinished", "skill"])
def test_it_regrades_to_the_same_outcomes(project, stored, name):
    outcomes = {line["id"]: line["outcome"] for line in stored(name) if not line["interrupted"]}
    doc = project.reeval("regrade", "--json").json
    assert {attempt["id"]: attempt["outcome"] for attempt in doc["attempts"]} == outcomes
    assert doc["notes"][-1] == "Outcomes that moved: none."


def test_it_resumes_in_a_checkout_with_crlf(project, stored):
    stored("skill")
    skill = project.root / "house/SKILL.md"
    skill.write_bytes(skill.read_bytes().replace(b"\n", b"\r\n"))
    assert run_evals(root=project.root, resume=True).to_dict()["status"] == "complete"


def test_a_file_that_the_release_mended_is_refused_with_that_cause(project, stored):
    stored("skill")
    skill = project.root / "house/SKILL.md"
    skill.write_text(skill.read_text(), encoding="utf-8-sig")  # The release dropped the mark, from its digest too.
    with pytest.raises(UsageError, match="if you edited nothing, the upgrade did it"):
        run_evals(root=project.root, resume=True)


def test_a_command_declares_its_evals_as_it_did(project, monkeypatch):
    class Command:
        def declare(self, arguments, root, config):
            evaluate(arguments[0])(lambda c: None)

    monkeypatch.setattr(type(COMMANDS), "load", lambda *_: Command())
    project.write({"reeval.yaml": "runs: 3"})
    monkeypatch.chdir(project.root)
    found = load_project(declared_by=("old", "first"))
    assert (found.config.runs, found.evals[0].name) == (3, "first")
    without_config = load_project(declared_by=("old", "first"), root=project.root)
    assert (without_config.file, without_config.config.runs, without_config.origin.config_object) == (None, None, False)
