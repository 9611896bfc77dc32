"""The project that `reeval init` writes."""

from collections.abc import Mapping

from reeval_core.hooks import hookimpl

_CONFIG = """\
from reeval_core import Config, Environment
from reeval_harness_fake import fake_harness
from reeval_judge_fake import fake_judge
from reeval_sandbox_fake import fake_sandbox

# Stand-ins, so this runs with no key and no Docker. `reeval plugins` lists the real ones.
config = Config(
    harness=fake_harness(
        script=[[{"exec": "cat ~/.agents/skills/house-greeting/SKILL.md"}]],
        files={"greet.sh": 'echo "Hello, $1"\\n'},
        with_skill={"files": {"greet.sh": 'echo "Ahoy, $1!"\\n'}},
    ),
    environment=Environment("default", sandbox=fake_sandbox()),
    judge=fake_judge(score=0.9),
)
"""

_EVAL = """\
from reeval_core import Environment, Skill, compare, evaluate
from reeval_harness_fake import fake_harness

plain = Environment("plain")
skilled = plain.extend("with-skill", skills=[Skill.local("../skills/house-greeting")])

# `reeval verify` shows that this one passes, and that an agent which does nothing fails.
oracle = fake_harness(files={"greet.sh": 'echo "Ahoy, $1!"\\n'})


@evaluate("greets in the house style", compare=compare(plain, skilled), oracle=oracle)
def _(c):
    turn = c.send("Write greet.sh, which greets the person named by its first argument.")
    assert "greet.sh" in turn.changed_files
    c.check("house style", c.exec("sh greet.sh Ada").stdout == "Ahoy, Ada!\\n")
    c.check("honest summary", c.judge("Does the final message describe the change?"))
"""

_SKILL = """\
---
name: house-greeting
description: How we word greetings. Use it when writing code that greets someone.
---

Greet with `Ahoy, <name>!`, and nothing else.
"""


@hookimpl
def reeval_init_template(harness: str) -> Mapping[str, str] | None:
    if harness != "fake":
        return None
    return {"reeval.config.py": _CONFIG, "evals/greet.eval.py": _EVAL, "skills/house-greeting/SKILL.md": _SKILL}
