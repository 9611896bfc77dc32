from reeval_core import evaluate


@evaluate("creates greet.js")
def _(c):
    c.send("Create greet.js.")
    assert c.exec("grep -q hello greet.js")
