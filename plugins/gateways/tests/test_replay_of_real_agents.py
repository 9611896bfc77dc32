import pytest
from model_server import scripted_server
from real_agents import QUICK_RETRIES, install_settings, node_folder

from reeval_core.registry import HARNESSES
from reeval_gateways import scripted
from reeval_judge_llm import llm_judge
from reeval_kit_models import APIS

pytestmark = [pytest.mark.slow, pytest.mark.agent, pytest.mark.engine]

KEY = "dummy-key-for-the-recording"
MODELS = {"claude-code": "claude-sonnet-4-5", "codex": "gpt-5.5", "grok-build": "grok-4"}
SCRIPT = [
    [{"exec": "cat notes.txt; date; mktemp; cat /proc/sys/kernel/random/uuid"}, {"reply": "Read it."}],
    [{"write": {"greet.js": "ahoy\n"}}, {"reply": "Wrote greet.js."}],
]
CONFIG = """
    from reeval_core import Config, Environment, Skill
    from reeval_core.registry import HARNESSES
    from reeval_gateways import endpoint, replay
    from reeval_judge_llm import llm_judge
    from reeval_sandbox_bubblewrap import bubblewrap

    config = Config(
        harness=HARNESSES.load({kind!r})(model={model!r}, retries={retries}),
        environment=Environment(
            "house",
            sandbox=bubblewrap(read_only=[{node!r}]),
            files={{"notes.txt": {notes!r}}},
            rules="Greet people with ahoy.",
            skills=[Skill.inline("house-greeting", "How to greet.", "Say ahoy.")],
            egress="deny-all",
        ),
        gateway={gateway},
        judge=llm_judge("small", gateway={judge_gateway}),
    )
"""
EVAL = """
    from reeval_core import evaluate

    @evaluate("greets")
    def _(c):
        assert c.send("Read the notes.").text == "Read it."
        assert c.send("Create greet.js.").changed_files == ["greet.js"]
        assert c.judge("Is the final message true?")
"""


@pytest.mark.parametrize("kind", MODELS)
def test_a_recorded_run_replays_with_its_model_server_stopped(project, kind):
    def run(gateway, *flags, judge_gateway=None, notes="three apples\n", env=()):
        settings = {"kind": kind, "model": model, "retries": QUICK_RETRIES, "node": node_folder(), "notes": notes}
        config = CONFIG.format(gateway=gateway, judge_gateway=repr(judge_gateway), **settings)
        project.write({"reeval.config.py": config, "evals/greet.eval.py": EVAL})
        (attempt,) = project.reeval("run", "--json", *flags, env={**install_settings(), **dict(env)}).json["attempts"]
        return attempt

    model = MODELS[kind]
    need = HARNESSES.load(kind)(model=model).model_need()
    with (
        scripted_server(scripted(SCRIPT), need) as agents,
        scripted_server(scripted(score=0.9), llm_judge("small").model_need()) as judges,
    ):
        gateways = f"[endpoint({agents.url!r}, api={list(APIS)}, key='KEY'), endpoint({judges.url!r}, id='judges')]"
        recorded = run(gateways, "--record-model", judge_gateway="judges", env={"KEY": KEY})
    assert (recorded["outcome"], recorded["error"]) == ("pass", None)
    assert KEY in str(agents.requests[-1].headers)
    assert not [file for file in project.root.rglob("*") if file.is_file() and KEY.encode() in file.read_bytes()]

    replayed = run("replay('latest')")
    assert (replayed["outcome"], replayed["error"]) == ("pass", None)
    assert replayed["judgements"] == recorded["judgements"]
    assert [turn["model"] for turn in replayed["turns"]] == ["scripted-model"] * 2
    assert replayed["turns"][1]["usage"] == recorded["turns"][1]["usage"]

    departed = run("replay('latest')", notes="four pears\n")
    assert departed["outcome"] == "infra_error"
    assert all(words in departed["error"]["message"] for words in ("call 2 departs", "four pears", "three apples"))
