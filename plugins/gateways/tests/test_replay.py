import asyncio
import json

import pytest
from made_up_runs import made_up, store
from model_server import caller, new_attempt

from reeval_core.protocols import InfraError, ModelNeed, TurnResult, UsageError
from reeval_core.records import read_record
from reeval_core.toolkit.paths import named_in
from reeval_gateways import replay, scripted
from reeval_kit_models import APIS

SCRIPT = [[{"exec": "ls"}, {"reply": "One."}], [{"reply": "Two."}]]


def converse(gateway, attempt, api="messages", *, output="a\nb", system="Be brief.", titles=(1,), turns=2, model="m"):
    """Two turns, with a title call before the main calls that `titles` numbers."""
    first = ["Go.", ("call", "sh"), ("tool", output)]
    second = [*first, ("assistant", "One."), "More."]
    calls = [("Go.", ["Go."]), ("Go.", first), ("More.", second), ("End.", [*second, ("assistant", "Two."), "End."])]

    async def run():
        said = []
        async with caller(gateway, api, attempt=attempt, model=model) as agent:
            for number, (prompt, history) in enumerate(calls[: turns + 1], 1):
                agent.meter.begin(prompt)
                if number in titles:
                    await agent.call("Title this.", tools=())
                said.append((await agent.call(*history, system=system)).text)
            return said, agent.meter.finish(TurnResult()).error

    return asyncio.run(run())


class Recording:
    def __init__(self, root):
        self.root = root
        store(root, made_up("P"))
        (self.path,) = (root / ".reeval/runs").iterdir()
        record = read_record(self.path)
        self.id, self.folder = record.attempts[0].id, record.folder(record.attempts[0]).path

    def make(self, api="messages", **options):
        attempt = new_attempt(record_model=True)
        converse(scripted(SCRIPT), attempt, api, **options)
        (self.folder / "model").mkdir(parents=True)
        for name, data in attempt.monitor.saved.items():
            (self.folder / name).write_bytes(data)
        return attempt.monitor

    def gateway(self, *run, **options):
        with named_in(self.root / "reeval.yaml"):
            return replay(*run, **options)

    def play(self, api="messages", ignore=(), **options):
        self.attempt = new_attempt(id=self.id)
        return converse(self.gateway(ignore=ignore), self.attempt, api, **options)


@pytest.fixture
def recording(tmp_path):
    return Recording(tmp_path)


@pytest.mark.parametrize("api", APIS)
def test_the_same_conversation_gets_the_same_replies_and_counts(recording, api):
    recorded = recording.make(api)
    assert recording.play(api) == (["", "One.", "Two."], None)
    assert recording.attempt.monitor.model_calls == recorded.model_calls


@pytest.mark.parametrize(("then", "now"), [((1,), (3,)), ((), (1, 2)), ((1, 2), ())])
def test_side_calls_may_move_come_or_go(recording, then, now):
    recording.make(titles=then)
    assert recording.play(titles=now) == (["", "One.", "Two."], None)


@pytest.mark.parametrize(
    ("then", "now"),
    [
        ("Today is Friday, December 25, 2026.", "Today is Monday, January 4, 2027."),
        ("Fri Dec 25 09:01:02 UTC 2026", "Sat Jan  2 19:11:12 UTC 2027"),
        ("at 2026-12-25T09:01:02.123Z", "at 2027-01-02T19:11:12.4Z"),
        ("-rw-r--r-- 1 a a 5 Dec 25 09:01 x", "-rw-r--r-- 1 a a 5 Jan  2 19:11 x"),
        ("3 passed in 0.12s", "3 passed in 11.5s"),
        ("# duration_ms 41.2", "# duration_ms 7"),
        ("/tmp/tmp.aB3x/y", "/tmp/tmp.Zq9/y"),
        ("0b9e1c1e-6f0a-4c57-9d0e-1a2b3c4d5e6f", "7c1d2e3f-0000-4c57-9d0e-aaaaaaaaaaaa"),
        ("[main (root-commit) 3fa9c21] x", "[main (root-commit) 1234567] x"),
        ("[main 3fa9c21] x", "[main 1234567] x"),
        ("Chunk ID: 12ab34\nPGID: 41", "Chunk ID: 990011\nPGID: 7"),
        ("OS Version: Linux 6.1.0-9-amd64", "OS Version: Linux 6.11.2-azure"),
        ("<timezone>Etc/UTC</timezone>", "<timezone>Europe/Oslo</timezone>"),
        ("a\nb", "b\na"),
    ],
)
def test_what_differs_between_any_two_runs_is_no_departure(recording, then, now):
    recording.make(output=then, system=then)
    assert recording.play(output=now, system=now)[1] is None


@pytest.mark.parametrize(
    ("now", "words"),
    [
        ({"output": "2 passed"}, ["call 2 departs", "message 3 (a tool's result) has '2 passed'", "has '3 passed'"]),
        ({"system": "Be brief.\nSay ahoy."}, ["call 1 departs", "the system prompt has 'Say ahoy.'"]),
        ({"turns": 3}, ["call 4 departs", "the recording ends after 3 calls"]),
    ],
)
def test_a_departure_says_where(recording, now, words):
    recording.make(output="3 passed")
    _, error = recording.play(**{"output": "3 passed", **now})
    assert [word for word in words if word not in error] == []
    assert [str(failure) for failure in recording.attempt.monitor.failures] == [error]


def test_a_user_can_name_more_that_may_differ(recording):
    recording.make(output="port 4001")
    assert recording.play(output="port 5002", ignore=[r"port \d+"])[1] is None
    with pytest.raises(UsageError, match="regular expressions"):
        replay(ignore=["("])


def test_another_model_or_attempt_is_not_served(recording):
    recording.make()
    with pytest.raises(InfraError, match="with the model 'm', not 'other'"):
        recording.play(model="other")
    with pytest.raises(InfraError, match="has no attempt unknown"):
        converse(recording.gateway(), new_attempt(id="unknown"))


@pytest.mark.parametrize("damage", [lambda file: file.unlink(), lambda file: file.write_text("{")])
def test_a_damaged_recording_is_named(recording, damage):
    recording.make(titles=())
    damage(min(recording.folder.glob("model/*")))
    with pytest.raises(InfraError, match=r"agent-\d+.json can't be read"):
        recording.play()


def test_each_message_is_stored_once(recording):
    saved = recording.make(titles=()).saved
    assert [len(json.loads(data)["messages"]) for data in saved.values()] == [1, 2, 2]


def test_a_run_is_named_by_id_or_path_and_must_have_calls(recording):
    need, name = ModelNeed("m", ("messages",)), recording.path.name
    for run, words in [("latest", "no recorded run"), (name, "kept no model calls"), ("./gone", "has no run.json")]:
        with pytest.raises(UsageError, match=words):
            recording.gateway(run).offer(need)
    recording.make()
    assert recording.gateway(name[:6]).offer(need).keys == ()
    recording.path.rename(recording.root / "kept")
    assert converse(recording.gateway("kept"), new_attempt(id=recording.id))[1] is None
