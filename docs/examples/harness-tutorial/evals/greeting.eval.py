from reeval_core import evaluate


@evaluate("writes a greeting")
def _(c):
    turn = c.send("Write a greeting to greeting.txt.")
    assert turn.ran("echo")
    assert list(turn.changed_files) == ["greeting.txt"]
    assert c.read_file("greeting.txt") == "hello\n"
