import json
import shutil
from pathlib import Path

import pytest

from reeval_core.testing.project import Project
from reeval_core.toolkit import host_variables


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    root = shutil.copytree(Path(__file__).with_name("sample"), tmp_path_factory.mktemp("export") / "sample")
    project = Project(root, {**host_variables(), "PYTHONUTF8": "1"})
    assert project.reeval("run").exit_code == 1
    return project, project.reeval("export", "--format", "atif", "--out", "out")


@pytest.fixture(scope="module")
def exported(ran):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    files = ran[0].root.glob("out/*/*")
    documents = [json.loads(file.read_text(encoding="utf-8"), parse_constant=refuse) for file in files]
    return {document["extra"]["reeval"]["eval"]: document for document in documents}


def outline(document):
    return [
        (step["source"], step["message"], *(call["function_name"] for call in step.get("tool_calls", ())))
        for step in document["steps"]
    ]


def test_each_prompted_attempt_gets_a_file_and_the_rest_are_counted(ran, exported):
    assert ran[1].exit_code == 0
    assert "Wrote 6 trajectories to out/" in ran[1].stdout
    assert "left out 1 attempt with no transcript" in ran[1].stderr
    for document in exported.values():
        assert [step["step_id"] for step in document["steps"]] == list(range(1, len(document["steps"]) + 1))


def test_turns_calls_and_the_outcome_are_kept_in_order(exported):
    document = exported["two turns"]
    assert outline(document) == [
        ("user", "Begin."),
        ("agent", "Working on: Begin.", "shell"),
        ("agent", "", "file_edit"),
        ("agent", "First."),
        ("user", "Go on."),
        ("agent", "Working on: Go on.", "shell"),
        ("agent", "Done."),
    ]
    first, failed = document["steps"][1], document["steps"][5]
    assert first["tool_calls"][0]["arguments"] == {"command": "echo one"}
    call = first["tool_calls"][0]["tool_call_id"]
    assert first["observation"]["results"] == [{"source_call_id": call, "content": "one\n", "extra": {"ok": True}}]
    assert failed["observation"]["results"][0]["extra"] == {"ok": False}
    assert document["extra"]["reeval"]["outcome"] == "pass"
    assert document["extra"]["reeval"]["notes"] == {"reward": 0.5}


def test_reasoning_joins_its_call_and_one_call_keeps_all_its_edits(exported):
    _, search, edit, *_ = exported["usage"]["steps"]
    assert (search["reasoning_content"], search["message"]) == ("Look first.", "Looking.")
    assert search["observation"]["results"][0]["content"] == '{"hits": 2}'
    assert [each["path"] for each in edit["tool_calls"][0]["extra"]["edits"]] == ["one.py", "two.py"]


def test_prompt_tokens_include_the_cached_ones_and_are_counted_once(exported):
    document = exported["usage"]
    assert document["agent"] == {"name": "canned", "version": "1.2.3", "model_name": "model-1"}
    assert [step["metrics"]["prompt_tokens"] for step in document["steps"] if "metrics" in step] == [1105, 1105]
    assert document["final_metrics"] == {
        "total_prompt_tokens": 2210,
        "total_completion_tokens": 40,
        "total_cached_tokens": 2000,
        "total_cost_usd": 0.5,
        "total_steps": 8,
    }


def test_a_turn_with_no_events_still_has_its_reply_and_usage(exported):
    assert outline(exported["only a result"]) == [("user", "Go."), ("agent", "Silent.")]
    assert exported["only a result"]["steps"][1]["metrics"]["cost_usd"] == 0.25


def test_errors_and_aborted_turns_are_system_steps(exported):
    assert outline(exported["error"])[1:] == [
        ("system", "overloaded"),
        ("system", "The turn ended with the status error."),
    ]
    assert exported["aborted"]["steps"][-1]["extra"] == {"status": "aborted"}
    assert exported["aborted"]["extra"]["reeval"]["error"]["kind"] == "timeout"


def test_odd_data_becomes_plain_json(exported):
    _, raw, numbers, text = exported["odd data"]["steps"]
    assert raw["tool_calls"][0]["arguments"] == {"input": "just text"}
    assert numbers["tool_calls"][0]["arguments"]["n"] == "nan"
    assert "nested over 64 deep" in json.dumps(numbers)
    assert text["message"] == "half a pair: \ufffd, a NUL: \0, and 日本語"


def test_a_folder_that_cannot_be_written_is_explained(ran):
    done = ran[0].reeval("export", "--out", "reeval.config.py")
    assert done.exit_code == 2
    assert "can't be written: Not a directory. Name another folder with --out." in done.stderr


def test_a_foreign_records_id_cannot_lead_out_of_the_folder(ran, project):
    record = shutil.copytree(next(ran[0].root.glob(".reeval/runs/2*")), project.root / "record")
    manifest = json.loads((record / "run.json").read_text())
    (record / "run.json").write_text(json.dumps({**manifest, "id": "../away"}))
    assert project.reeval("export", "record", "--out", "out").exit_code == 0
    assert len(list(project.root.glob("out/___away/*.json"))) == 6
