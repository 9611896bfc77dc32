"""One round of each side: set it up, time its process, then check on disk that the work was done."""

import importlib.metadata
import json
import shutil
import subprocess
import sys
from pathlib import Path

import peers
from measuring import Failed, Results, Sample, Unavailable, home, require_passes, timed, variables

WORK = Path(__file__).resolve().parent / "work"
PLUGINS = WORK.parents[2] / "plugins"
REEVAL = (sys.executable, "-P", "-m", "reeval_core")
BARE_PYTHON = (sys.executable, "-S")  # Start-up is not slowed by what is installed.

# Without the second, a library of Harbor's fetches a price list when it is imported.
HARBOR_OFFLINE = {"HARBOR_TELEMETRY": "0", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}


def reeval(work, folder):
    if work.image:
        peers.require_image(work.image)
    sandbox = {"kind": "docker", "image": work.image} if work.image else {"kind": "fake"}
    script = [[{"exec": "ls"}, {"write": {"greet.js": "hello\n"}}]]
    config = {
        "harness": {"kind": "fake", "script": script, "delay_ms": round(work.wait * 1000)},
        "environment": {"name": "plain", "sandbox": sandbox},
    }
    (folder / "reeval.yaml").write_text(json.dumps(config))
    _add_eval("greet.eval.py", folder)
    sample = timed([*REEVAL, "run", "--runs", work.attempts, "--concurrency", work.at_once], folder)
    require_passes(recorded_passes(folder), work.attempts, folder)
    return sample


def bare(work, folder):
    image = [work.image] if work.image else []
    if work.image:
        peers.require_image(work.image)
    sample = timed([*BARE_PYTHON, WORK / "bare.py", work.attempts, work.at_once, work.wait, *image], folder)
    require_passes((line["passed"] for line in _lines(folder / "results.jsonl")), work.attempts, folder)
    return sample


def least(work, folder):
    sample = timed([*BARE_PYTHON, WORK / "least.py", work.attempts, work.at_once], folder)
    require_passes((line["passed"] for line in _lines(folder / "results.jsonl")), work.attempts, folder)
    return sample


def inspect(work, folder):
    python = peers.inspect_programs() / "python"
    sample = timed([python, WORK / "inspect_task.py", work.attempts, work.at_once], folder)
    read = subprocess.run([python, WORK / "inspect_passes.py"], cwd=folder, env=variables(folder), capture_output=True)
    if read.returncode:
        raise Failed(f"its log can't be read\n{read.stderr.decode()}")
    require_passes(json.loads(read.stdout), work.attempts, folder)
    return sample


def harbor(work, folder):
    peers.require_image(work.image)
    program, compose = peers.harbor_programs() / "harbor", home(folder) / ".docker/cli-plugins/docker-compose"
    if not compose.exists():
        compose.parent.mkdir(parents=True, exist_ok=True)
        compose.symlink_to(peers.compose_program())
    task = shutil.copytree(WORK / "harbor-task", folder / "task")
    (task / "task.toml").write_text(f'[environment]\ndocker_image = {json.dumps(work.image)}\nworkdir = "/tmp"\n')
    sizes = ["--n-attempts", work.attempts, "--n-concurrent", work.at_once]
    argv = [program, "run", "--path", task, "--agent", "oracle", *sizes, "--jobs-dir", "jobs", "--quiet", "--yes"]
    sample = timed(argv, folder, **HARBOR_OFFLINE)
    trials = (json.loads(path.read_text()) for path in folder.glob("jobs/*/*/result.json"))
    passes = (not t["exception_info"] and t["verifier_result"]["rewards"] == {"reward": 1} for t in trials)
    require_passes(passes, work.attempts, folder)
    return sample


def reeval_help(work, folder):
    installed = {distribution.name for distribution in importlib.metadata.distributions()}
    wanted = [f"reeval-{path.parent.name}" for path in sorted(PLUGINS.glob("*/pyproject.toml"))]
    if missing := [name for name in wanted if name not in installed]:
        raise Unavailable(f"these plugins are not installed: {', '.join(missing)}")
    return _help(REEVAL, folder)


def bare_help(work, folder):
    return _help([*BARE_PYTHON, "-c", "import argparse; argparse.ArgumentParser().parse_args()"], folder)


def harbor_help(work, folder):
    return _help([peers.harbor_programs() / "harbor"], folder, **HARBOR_OFFLINE)


def large_workspace(files, folder, rounds):
    """reeval and git must see the same workspace, so one attempt times both, in five turns for each round."""
    place = folder / "project"
    _add_eval("large_workspace.eval.py", place)
    (place / "reeval.yaml").write_text("{}")
    timed([*REEVAL, "run"], place, FILES=str(files), TURNS=str(5 * rounds))
    require_passes(recorded_passes(place), 1, place)
    times = json.loads((place / "times.json").read_text())
    return Results({label: list(map(Sample, seconds)) for label, seconds in times.items()})


def _help(command, folder, **extra_variables):
    sample = timed([*command, "--help"], folder, **extra_variables)
    if "usage:" not in (folder / "output").read_text().lower():
        raise Failed("--help printed no usage")
    return sample


def _add_eval(name, folder):
    (folder / "evals").mkdir(parents=True)
    shutil.copy(WORK / name, folder / "evals")


def recorded_passes(folder):
    """An attempt counts only with its transcript and diff in the record."""
    for path in folder.glob(".reeval/runs/*/attempts.jsonl"):
        for line in _lines(path):
            kept = [folder / line["dir"] / name for name in ("transcript.jsonl", "diff.patch")]
            yield line["outcome"] == "pass" and all(file.is_file() and file.stat().st_size for file in kept)


def _lines(path):
    with open(path) as lines:
        yield from map(json.loads, lines)
