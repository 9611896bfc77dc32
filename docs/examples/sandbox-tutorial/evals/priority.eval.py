from reeval_core import evaluate


@evaluate("runs at a low priority")
def _(c):
    turn = c.send("Write down your priority.")
    assert "priority.txt" in turn.changed_files
    assert int(c.read_file("priority.txt")) >= 15
