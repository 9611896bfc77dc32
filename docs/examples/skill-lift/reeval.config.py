from reeval_core import Config, Environment
from reeval_harness_fake import fake_harness
from reeval_judge_fake import fake_judge
from reeval_sandbox_fake import fake_sandbox

# A stand-in agent that knows the house style only when it has the skill, and now and then does nothing.
config = Config(
    harness=fake_harness(
        script=[[{"exec": "cat ~/.agents/skills/house-greeting/SKILL.md"}]],
        files={"greet.sh": 'echo "Hello, $1"\n'},
        with_skill={"files": {"greet.sh": 'echo "Ahoy, $1!"\n'}, "text": "Wrote greet.sh in the house style."},
        flake_rate=0.15,
    ),
    environment=Environment("default", sandbox=fake_sandbox()),
    judge=fake_judge(score=0.9),
)
