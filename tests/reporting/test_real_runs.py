"""Answers from real `reeval run`s, and the manual's CI recipe."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from jsonschema import validate
from record_schemas import FOLDER

pytestmark = pytest.mark.slow

EVAL = """
    from reeval_core import evaluate

    @evaluate("greets")
    def _(c):
        c.send("Write greet.txt.")
        c.check("greets", c.read_file("greet.txt") == "Ahoy")
"""


def config(greeting):
    return (
        f"harness: {{kind: fake, files: {{greet.txt: {greeting}}}}}\nenvironment: {{name: a, sandbox: {{kind: fake}}}}"
    )


def test_the_ci_recipe_keeps_a_baseline_and_fails_a_regression(project):
    manual = (Path(__file__).parents[2] / "docs/ci.md").read_text()
    workflow = yaml.safe_load(re.search(r"```yml\n(.*?)```", manual, re.DOTALL)[1])
    steps = {step.get("name"): step.get("run") for step in workflow["jobs"]["evals"]["steps"]}
    step_summary = project.root / "step.md"
    path = f"{Path(sys.executable).parent}{os.pathsep}{project.env['PATH']}"
    env = {**project.env, "PATH": path, "GITHUB_STEP_SUMMARY": str(step_summary)}

    def step(name):
        return subprocess.run(["bash", "-ec", steps[name]], cwd=project.root, env=env, check=False).returncode

    project.write({"reeval.yaml": config("Ahoy"), "evals/greet.eval.py": EVAL})
    assert [step("Run the evals"), step("Keep this run as the baseline"), step("Compare with the baseline")] == [0] * 3
    shutil.rmtree(project.root / ".reeval")
    project.write({"reeval.yaml": config("Hello")})
    assert [step("Run the evals"), step("Compare with the baseline")] == [0, 1]
    comment = (project.root / "comment.md").read_text()
    assert comment.startswith("**Regression in 1 of 1 cell")
    assert "harness: in every cell" in comment
    assert "10 of 10 attempts passed" in step_summary.read_text()
    assert step_summary.read_text().endswith(comment)


def test_an_early_stop_is_the_same_at_any_concurrency_and_its_record_fits_the_schemas(project):
    project.write(
        {
            "reeval.yaml": "environment: {name: a, sandbox: {kind: fake}}",
            "evals/greet.eval.py": """
                from reeval_core import compare, evaluate
                from reeval_harness_fake import fake_harness

                old = fake_harness(id="old", files={"a": "1"}, flake_rate=0.9)
                new = fake_harness(id="new", files={"a": "1"}, flake_rate=0.1, delay_ms=5)

                @evaluate("writes", compare=compare(old, new))
                def _(c):
                    assert c.send("Write a.").changed_files
            """,
        }
    )
    one, many = (project.reeval("run", "--until-decided", "--seed=1", "--json", f"--concurrency={n}") for n in (1, 8))
    lift = one.json["cells"][1]["lift"]
    assert (lift["verdict"], one.exit_code, many.exit_code) == ("helped", 0, 0)
    assert len(one.json["attempts"]) == 2 * lift["pairs"] < 80
    assert many.json["cells"][1]["lift"] == lift
    assert project.reeval("show", "--json").json == many.json
    record = project.root / ".reeval/runs" / one.json["id"]
    files = {
        "run": (record / "run.json").read_text(),
        "attempt": (record / "attempts.jsonl").read_text().split("\n")[0],
    }
    for name, text in files.items():
        validate(json.loads(text), json.loads((FOLDER / f"{name}.schema.json").read_text()))
