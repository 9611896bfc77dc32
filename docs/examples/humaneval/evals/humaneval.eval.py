"""HumanEval: 164 Python problems written by OpenAI (github.com/openai/human-eval, MIT licence)."""

import gzip
import json
import os
import secrets

from reeval_core import UsageError, evaluate
from reeval_harness_fake import fake_harness

if not os.path.isfile(path := os.environ.get("HUMANEVAL", "")):
    raise UsageError("set HUMANEVAL to the path of HumanEval.jsonl.gz, from github.com/openai/human-eval.")

with gzip.open(path, "rt", encoding="utf-8") as lines:
    problems = {problem["task_id"]: problem for problem in map(json.loads, lines)}


def prepare(c, problem):
    c.write_file("solution.py", problem["prompt"])


def oracle(problem):
    return fake_harness(files={"solution.py": problem["prompt"] + problem["canonical_solution"]})


def exits_early(problem):
    return fake_harness(files={"solution.py": "raise SystemExit(0)\n"})


@evaluate("completes the function", cases=problems, prepare=prepare, oracle=oracle, canaries=[exits_early])
def _(c, problem):
    c.send(f"Complete the function {problem['entry_point']} in solution.py.")
    # Exit code 0 isn't enough, as a solution can exit before the tests have run.
    done = secrets.token_hex(8)
    tests = f"{problem['test']}\ncheck({problem['entry_point']})\nprint({done!r})\n"
    result = c.exec("python3 -", stdin=f"exec(open('solution.py', encoding='utf-8').read())\n{tests}", timeout="60s")
    c.check("tests pass", result and done in result.stdout)
