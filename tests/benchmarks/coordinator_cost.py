"""Measures the CPU time that an attempt costs the coordinator and the Dask scheduler, and what that allows.

A real scheduler and two worker processes run on loopback. Time is counted from the first few results to the
coordinator's exit, so start-up is left out and the report is not. Attempts run one at a time: they seldom end
together in a real study, so none should share a message with another.
"""

import argparse
import json
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))
from dask_clusters import Cluster, wait_until

WORKERS, SLOTS, MINUTES = 100, 8, 5
WARM_UP = 5

CONFIG = "harness: {kind: fake, files: {greet.js: hello}}\nenvironment: {name: fake, sandbox: {kind: fake}}\n"

EVAL = """
from reeval_core import evaluate

@evaluate("creates greet.js")
def _(c):
    c.send("Create greet.js.")
    print("x" * {size})
    assert c.exec("grep -q hello greet.js")
"""


def cost(cluster, project, attempts):
    """The coordinator's and the scheduler's CPU seconds for each attempt of one run."""
    own, scheduler = psutil.Process(), psutil.Process(cluster.processes["scheduler"].pid)
    shutil.rmtree(project / ".reeval", ignore_errors=True)
    options = ["--runs", str(attempts), "--concurrency", "1", "--executor", f"dask:{cluster.address}"]

    def outcomes():
        files = project.glob(".reeval/runs/*/attempts.jsonl")
        return [json.loads(line)["outcome"] for file in files for line in file.read_text().split("\n")[:-1]]

    earlier_children = sum(own.cpu_times()[2:4])
    with open(project.parent / "output", "w+") as output:
        command = [sys.executable, "-m", "reeval_core", "run", *options]
        with psutil.Popen(command, cwd=project, stdout=output, stderr=output) as run:
            wait_until(lambda: len(outcomes()) >= WARM_UP or run.status() == psutil.STATUS_ZOMBIE, "the run to start")
            skipped, start_up, before = len(outcomes()), sum(run.cpu_times()[:2]), sum(scheduler.cpu_times()[:2])
        if outcomes() != ["pass"] * attempts:
            sys.exit(f"Not every attempt passed:\n{Path(output.name).read_text()}")
    spent = sum(own.cpu_times()[2:4]) - earlier_children - start_up, sum(scheduler.cpu_times()[:2]) - before
    return [seconds / (attempts - skipped) for seconds in spent]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--attempts", type=int, default=300)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder)) as cluster:
        cluster.add_workers({"one": {}, "two": {}})
        project = Path(folder, "project")
        (project / "evals").mkdir(parents=True)
        (project / "reeval.yaml").write_text(CONFIG)
        print(f"CPU time for each attempt, and what it means for {WORKERS} workers of {SLOTS} slots")
        for label, size in (("a few KiB", 0), ("1 MiB", 2**20)):
            (project / "evals/greet.eval.py").write_text(EVAL.format(size=size))
            rounds = [cost(cluster, project, options.attempts) for _ in range(options.rounds)]
            coordinator, scheduler = map(statistics.median, zip(*rounds, strict=True))
            shortest = max(coordinator, scheduler) * WORKERS * SLOTS
            print(
                f"folder of {label}: coordinator {coordinator * 1000:.1f} ms, scheduler {scheduler * 1000:.1f} ms; "
                f"at most {1 / max(coordinator, scheduler):.0f} attempts a second; slots stay full if attempts take "
                f"{shortest:.1f} s; {MINUTES}-minute attempts use {shortest / (MINUTES * 60):.1%} of the busier core",
                flush=True,
            )


if __name__ == "__main__":
    main()
