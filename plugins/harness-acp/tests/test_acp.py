"""`acp()`'s options, and the corners of the protocol, against a stand-in."""

import json
import re
import subprocess
import sys

import pytest
from model_server import model_server
from stand_ins import perform, run_with

from reeval_core.protocols import FileEditEvent, Image, InfraError, Install, Layout, ToolEvent, UsageError
from reeval_harness_acp import acp
from reeval_kit_models import respond

URL = {"BASE": "{url}"}


@pytest.mark.parametrize(
    ("command", "options", "words"),
    [
        ("", {}, "takes a program and its arguments"),
        (["a", "b\0"], {}, "takes a program and its arguments"),
        ("a 'b", {}, "no closing quotation"),
        ("KEY=1 a", {}, "Put variables in env="),
        ("a", {"env": {"A=B": ""}}, "names without '='"),
        ("a", {"api": "messages"}, "needs {url}"),
        ("a", {"api": "grpc", "env": URL}, "api"),
        ("a {key}", {}, "Say which API"),
        ("a", {"args": ["{model}"]}, "Set model="),
        ("a {effort}", {}, "Set effort="),
        ("a", {"layout": "gose"}, "goose"),
        ("a", {"version": "1.0.0"}, "reeval doesn't install a"),
        ("a", {"layout": Layout("a", Image("b", Install("a", "1.0.0", ""))), "version": "2.0.0"}, "installs 1.0.0"),
    ],
)
def test_a_bad_option_is_refused_with_its_fix(command, options, words):
    with pytest.raises(UsageError, match=re.escape(words)):
        acp(command, **options)


def test_a_named_layout_installs_the_version_asked_for():
    harness = acp("goose acp", layout="goose", version="1.49.0")
    assert (harness.version, harness.layout.image.install.version) == ("1.49.0", "1.49.0")


def test_an_offline_gateway_is_told_of_the_layouts_hosts():
    need = acp("a", layout="cursor", api="messages", env=URL, maker_hosts=["a.test"]).model_need()
    assert need.maker_hosts == ("a.test", "api2.cursor.sh", "*.cursor.sh")
    assert need.direct.keys == ("ANTHROPIC_API_KEY",)


def test_the_protocols_library_is_not_imported_before_a_session():
    code = "import sys, reeval_harness_acp as h; h.acp('a').model_need(); sys.exit('acp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def replying(**replies):
    return {"REPLIES": json.dumps({method.replace("_", "/"): reply for method, reply in replies.items()})}


def updates(*sent, session="s1"):
    return [
        {"send": {"jsonrpc": "2.0", "method": "session/update", "params": {"sessionId": session, "update": update}}}
        for update in sent
    ]


@pytest.mark.slow
class TestSessions:
    def test_it_runs_from_a_data_config(self, project, stand_ins):
        env = json.dumps({"SCRIPT": json.dumps([[{"reply": "Hi."}]])})
        harness = "{kind: acp, command: [stand-in], tools: {shell: {name: sh, arguments: {cmd: '{command}'}}}}"
        (attempt,) = run_with(project, stand_ins, harness, env).json["attempts"]
        assert (attempt["outcome"], attempt["metered"]) == ("pass", False)

    def test_choices_are_made_through_the_protocol_or_the_command(self, stand_ins):
        model = {"id": "m", "category": "model", "options": [{"group": "g", "options": [{"value": "maker/big"}]}]}
        env = replying(
            initialize={"authMethods": [{"id": "key"}]},
            session_new={"configOptions": [model], "modes": {"availableModes": [{"id": "all"}]}},
        )
        harness = acp("stand-in -e {effort} '${model}'", model="big", effort="low", auth="key", mode="all")

        heard = perform(harness, stand_ins, env=env).heard

        assert heard[0]["argv"] == ["-e", "low", "${model}"]
        assert [(request["method"], request["params"]) for request in heard[2:-1]] == [
            ("authenticate", {"methodId": "key"}),
            ("session/new", {"cwd": "/home/agent/work", "mcpServers": []}),
            ("session/set_config_option", {"sessionId": "s1", "configId": "m", "value": "maker/big"}),
            ("session/set_mode", {"sessionId": "s1", "modeId": "all"}),
        ]

    @pytest.mark.parametrize(
        ("harness", "env", "words"),
        [
            (acp("stand-in", model="big"), {}, r"doesn't offer the model 'big'.* put \{model\} in"),
            (acp("stand-in"), replying(initialize={"protocolVersion": 2}), "speaks version 2"),
            (acp("stand-in"), replying(session_new={"sessionId": None}), "no sessionId"),
            (acp("sh -c 'echo no flag >&2; exit 3'"), {}, "exited with 3 before it answered initialize: no flag"),
        ],
    )
    def test_a_start_that_fails_says_why(self, stand_ins, harness, env, words):
        with pytest.raises(InfraError, match=words):
            perform(harness, stand_ins, env=env)

    def test_an_http_server_that_the_agent_would_ignore_is_an_infra_error(self, project, stand_ins):
        def answer(request):
            return respond(200, {"jsonrpc": "2.0", "id": "initialize", "result": {}})

        env = json.dumps(replying(initialize={"agentCapabilities": {}}))
        with model_server(answer) as server:
            more = f"{env}, mcp: {{docs: {{kind: http, url: '{server.url}'}}}}"
            (attempt,) = run_with(project, stand_ins, "{kind: acp, command: stand-in}", more).json["attempts"]

        assert 'takes no HTTP MCP servers, so "docs"' in attempt["error"]["message"]

    @pytest.mark.parametrize(
        ("abilities", "method"),
        [({"loadSession": True}, "session/load"), ({"sessionCapabilities": {"resume": {}}}, "session/resume")],
    )
    def test_checks_with_secrets_lose_no_conversation(self, stand_ins, abilities, method):
        env = replying(initialize={"agentCapabilities": abilities})
        script = [{"reply": "One."}], [{"reply": "Two."}]

        done = perform(acp("stand-in"), stand_ins, *script, prompts=[None, "Go.", None, "Go."], env=env)

        assert [event.text for event in done.events] == ["One.", "Two."]
        opened = [request["method"] for request in done.heard if "cwd" in request.get("params", {})]
        assert opened == ["session/new", "session/new", method]

    def test_an_agent_that_cannot_load_its_conversation_is_an_infra_error(self, stand_ins):
        env = replying(initialize={"agentCapabilities": {}})
        first, second = perform(acp("stand-in"), stand_ins, prompts=["Go.", None, "Go."], env=env).turns
        assert (first.status, second.status) == ("completed", "error")
        assert "run such checks after the last c.send" in second.error

    def test_a_limit_is_giving_up_and_a_crash_an_error(self, stand_ins):
        script = [{"stop": "max_turn_requests"}], [{"exec": "kill -9 $PPID"}]
        limit, crash = perform(acp("stand-in"), stand_ins, *script, prompts=["Go.", "Go."]).turns
        assert (limit.status, crash.status) == ("gave-up", "error")
        assert "stand-in exited with 137 before it answered session/prompt" in crash.error

    def test_calls_of_every_shape_give_the_common_events_and_nonsense_is_passed_over(self, stand_ins, caplog):
        def call(id, **fields):
            return {"sessionUpdate": "tool_call", "toolCallId": id, "status": "completed", **fields}

        diffs = [
            {"type": "diff", "path": "/home/agent/work/a", "oldText": "two", "newText": "2\n2b"},
            {"type": "diff", "path": "/home/agent/work/new", "oldText": None, "newText": "x\n"},
        ]
        steps = updates(
            call("1", title="Edit two files", kind="edit", content=diffs),
            call("2", title="Remove b", kind="delete", locations=[{"path": "b"}]),
            call("3", title="Run it", kind="execute", rawInput={"command": ["ls", "a b"]}),
            call("4", title="Read a file", kind="read", locations=[{"path": "s/SKILL.md"}], status="failed"),
            call("5", title=7, kind=[], content=3, locations=[1], rawInput="text", _meta=0),
            {"sessionUpdate": "tool_call_update", "toolCallId": "3", "status": "failed"},
            {"sessionUpdate": "agent_message_chunk", "content": {"type": "image"}},
            {"sessionUpdate": "invented_later"},
            [],
        )
        steps += updates({"sessionUpdate": "agent_message_chunk", "content": {"text": "A subagent."}}, session="s2")
        steps += [{"send": {"jsonrpc": "2.0", "id": 9, "method": "fs/read_text_file", "params": {}}}]

        done = perform(acp("stand-in"), stand_ins, steps, [], prompts=["Go.", "Go."], files={"a": "two\n", "b": "1\n"})

        assert [(turn.status, turn.text) for turn in done.turns] == [("completed", "")] * 2
        edits = [(e.path, e.kind, e.added, e.removed) for e in done.events if isinstance(e, FileEditEvent)]
        assert edits == [("a", "modify", 2, 1), ("new", "create", 1, 0), ("b", "delete", 0, 1)]
        assert [(e.tool, e.input, e.ok) for e in done.events if isinstance(e, ToolEvent)][:2] == [
            ("shell", {"command": "ls 'a b'"}, True),
            ("read", {"title": "Read a file", "paths": ["s/SKILL.md"]}, False),
        ]
        assert [line["reply"]["error"]["code"] for line in done.heard if "reply" in line] == [-32601]
        assert caplog.records == []
