"""The tutorials of docs/plugins.md, followed as a reader would."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "docs" / "examples"

pytestmark = pytest.mark.slow


def python(project, *args, env=None):
    ran = subprocess.run(
        [sys.executable, "-P", *args], cwd=project.root, env=project.env | (env or {}), capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def install(project, folder):
    """Install the project's package into a folder of its own, and give the variables that make it visible."""
    options = ["--python", sys.executable, "--target", folder, "--no-deps", "--no-build-isolation", "--offline"]
    python(project, "-m", "uv", "pip", "install", "--no-config", *options, ".")
    for source in project.root.glob("*.py"):
        source.unlink()
    return {"PYTHONPATH": str(folder)}


@pytest.mark.parametrize(
    ("tutorial", "kind", "least_checks", "cell"),
    [("sandbox-tutorial", "nice", 50, "fake/background/nice"), ("harness-tutorial", "toy", 12, "toy/plain/fake")],
)
def test_a_tutorials_package_passes_its_suite_and_serves_a_run(project, tmp_path, tutorial, kind, least_checks, cell):
    shutil.copytree(EXAMPLES / tutorial, project.root, dirs_exist_ok=True)
    before = project.reeval("run")
    assert before.exit_code == 2
    assert f"kind {kind!r}" in before.stderr

    installed = install(project, tmp_path / "site")

    summary = python(project, "-m", "pytest", "-q", "tests", env=installed)
    assert int(re.search(r"(\d+) passed", summary)[1]) >= least_checks
    ran = project.reeval("run", "--json", env=installed)
    assert ran.exit_code == 0, ran.stdout + ran.stderr
    assert [(attempt["cell"], attempt["outcome"]) for attempt in ran.json["attempts"]] == [(cell, "pass")]


def test_the_sandbox_tutorials_hooks_and_command_are_found(project, tmp_path):
    shutil.copytree(EXAMPLES / "sandbox-tutorial", project.root, dirs_exist_ok=True)
    installed = install(project, tmp_path / "site")
    abandon = "from reeval_core.toolkit import owned_folder; print(owned_folder('nice-sandbox'))"
    left = Path(python(project, "-c", abandon).strip())
    assert left.is_dir()

    assert "nice sandbox" in project.reeval("doctor", env=installed).stdout
    assert project.reeval("clean", env=installed).exit_code == 0
    assert not left.exists()
    assert "Run attempts at a low priority." in project.reeval("--help", env=installed).stdout
    assert project.reeval("niceness", env=installed).stdout == f"{os.nice(0)}\n"
