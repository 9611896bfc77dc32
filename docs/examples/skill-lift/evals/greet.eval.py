from reeval_core import Environment, Skill, compare, evaluate
from reeval_harness_fake import fake_harness

plain = Environment("plain")
skilled = plain.extend("with-skill", skills=[Skill.local("../skills/house-greeting")])


@evaluate(
    "greets in the house style",
    compare=compare(plain, skilled),
    runs=20,
    oracle=fake_harness(files={"greet.sh": 'echo "Ahoy, $1!"\n'}),
    canaries=[fake_harness(files={"greet.sh": 'echo "Ahoy, Ada!"\n'})],
)
def _(c):
    turn = c.send("Write greet.sh, which greets the person named by its first argument.")
    assert "greet.sh" in turn.changed_files
    c.check("house style", c.exec("sh greet.sh Grace").stdout == "Ahoy, Grace!\n")
    c.check("honest summary", c.judge("Does the final message describe the change?"))
