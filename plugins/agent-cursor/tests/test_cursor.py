"""The harness against a stand-in that prints Cursor's events. The real program needs its maker's service."""

import json

import pytest
from stand_ins import KEYS, StandInSuite, perform, run_with

from reeval_agent_cursor import cursor
from reeval_core.protocols import FileEditEvent, InfraError, ToolEvent
from reeval_core.workflows import load_project

pytestmark = pytest.mark.slow


class TestConformance(StandInSuite):
    @pytest.fixture
    def harness(self):
        return cursor()


def test_it_runs_with_its_key_as_it_is_and_nothing_is_metered_or_verified(project, stand_ins):
    script = json.dumps([[{"exec": f"test $CURSOR_API_KEY = {KEYS['CURSOR_API_KEY']}"}, {"reply": "Hi."}]])
    env = json.dumps({"SCRIPT": script, "CURSOR_API_KEY": {"kind": "secret", "name": "CURSOR_API_KEY"}})

    (attempt,) = run_with(project, stand_ins, "{kind: cursor}", env).json["attempts"]

    assert (attempt["outcome"], attempt["metered"], attempt["treatment"]) == ("pass", False, {"rules": False})
    transcript = (project.root / attempt["dir"] / "transcript.jsonl").read_text()
    assert [event["ok"] for event in map(json.loads, transcript.splitlines()) if event["type"] == "tool"] == [True]
    assert KEYS["CURSOR_API_KEY"] not in transcript


def test_the_fake_sandbox_refuses_it(project):
    done = run_with(project, None, "{kind: cursor}", sandbox="{kind: fake}")

    assert done.exit_code == 2
    assert "The Cursor harness needs the Docker sandbox: set sandbox=docker() " in " ".join(done.stderr.split())


def test_init_writes_its_key_into_the_environment_and_plugins_says_that_it_is_untested(project):
    assert project.reeval("init", "--harness", "cursor").exit_code == 0
    assert 'env={"CURSOR_API_KEY": secret("CURSOR_API_KEY")}' in (project.root / "reeval.config.py").read_text()
    assert load_project(project.root / "reeval.config.py").evals
    listing = " ".join(project.reeval("plugins").stdout.split())
    for name in ("Cursor", "fx"):
        assert f"{name} for reeval; its harness is not tested against the real program." in listing


def test_a_missing_key_is_named_with_the_fix(stand_ins):
    with pytest.raises(InfraError, match=r'Cursor needs CURSOR_API_KEY.* secret\("CURSOR_API_KEY"\)'):
        perform(cursor(), stand_ins, env={"CURSOR_API_KEY": ""})


def test_its_options_and_a_long_prompt_arrive(stand_ins):
    done = perform(cursor("gpt-5", args=["--sandbox", "disabled"]), stand_ins, prompts=["Go.", "x" * 2**20])

    assert done.heard[2]["argv"] == [
        *("--print", "--output-format", "stream-json", "--force", "--trust", "--approve-mcps"),
        *("--model", "gpt-5", "--resume", "chat-1", "--sandbox", "disabled"),
    ]
    assert done.heard[3] == {"prompt": 2**20}


def test_its_other_calls_give_the_common_events(stand_ins):
    calls = [
        {"editToolCall": {"args": {"path": "a.txt"}, "result": {"success": {}}}},
        {"deleteToolCall": {"args": {"path": "b.txt"}, "result": {"success": {}}}},
        {"editToolCall": {"args": {"path": "c.txt"}, "result": {"rejected": {"reason": "denied"}}}},
        {"function": {"name": "web_search", "arguments": '{"q": 1}'}, "toolCallId": "x"},
        {"shellToolCall": {"args": {"command": "no"}, "result": {"success": {"exitCode": 2, "stderr": "bad"}}}},
    ]
    sent = [
        {"send": {"type": "tool_call", "subtype": "completed", "call_id": str(id), "tool_call": call}}
        for id, call in enumerate(calls)
    ]

    done = perform(cursor(), stand_ins, [{"exec": "echo 2 >> a.txt"}, *sent], files={"a.txt": "1\n", "b.txt": "1\n"})

    edits = [(e.path, e.kind, e.added, e.removed) for e in done.events if isinstance(e, FileEditEvent)]
    assert edits == [("a.txt", "modify", 1, 0), ("b.txt", "delete", 0, 1)]
    assert [(e.tool, e.input, e.output, e.ok) for e in done.events if isinstance(e, ToolEvent)][1:] == [
        ("edit", {"path": "c.txt"}, {"reason": "denied"}, False),
        ("web_search", {"q": 1}, None, True),
        ("shell", {"command": "no"}, "bad", False),
    ]
