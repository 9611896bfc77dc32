from reeval_core import evaluate


@evaluate("can't reach the web")
def _(c):
    turn = c.send("Fetch example.com.")
    assert "page.txt" in turn.changed_files
    assert "reeval" in c.read_file("page.txt")  # The proxy's refusal.
