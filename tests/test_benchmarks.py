"""The benchmarks run, and give no figure for work that wasn't done. Their times are never asserted."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

RUN = Path(__file__).parent / "benchmarks/run.py"


def benchmark(*args, first_on_path=None):
    path = [str(first_on_path)] * bool(first_on_path) + os.get_exec_path()
    argv = [sys.executable, RUN, "--no-peers", "--rounds=1", "--scale=0.001", *args]
    return subprocess.run(argv, env={**os.environ, "PATH": os.pathsep.join(path)}, capture_output=True, text=True)


def test_each_row_without_docker_runs_and_meets_nothing_without_its_peer_or_its_size():
    done = benchmark("attempts", "growth", "one", "help", "waiting", "diff")
    assert done.returncode == 0, done.stdout + done.stderr
    _, *rows, table, total = done.stdout.split("\n\n")
    assert [re.findall(r"^  (\S.*?) +\d+\.\d+ s ", row, re.MULTILINE) for row in rows] == [
        ["reeval", "bare script", "with shell and files"],
        ["a tenth as many", "reeval"],
        ["reeval", "bare script"],
        ["reeval", "bare script"],
        ["reeval", "one attempt", "bare script"],
        ["reeval", "of which after the turn", "git"],
    ], done.stdout
    assert re.search(r"inspect-ai +did not run: left out by --no-peers", rows[2])
    assert "no verdict: inspect-ai did not run" in rows[2] and "no verdict: harbor did not run" in rows[3]
    assert table.count("no verdict: scaled down") == 5
    assert total.startswith("0 of 8 targets met")


@pytest.mark.parametrize(("side", "folder"), [("reeval", "reeval-sandbox-"), ("bare script", "bare-")])
def test_one_failing_attempt_fails_the_benchmark(tmp_path, side, folder):
    # The side's first grep is its warm-up; its second is one of the two timed attempts.
    (tmp_path / "grep").write_text(
        f"""#!/bin/sh
        case $(pwd) in */{folder}*) mkdir '{tmp_path}/first' || ! mkdir '{tmp_path}/second' || exit 1 ;; esac
        exec {shutil.which("grep")} "$@"
        """
    )
    (tmp_path / "grep").chmod(0o755)
    done = benchmark("attempts", first_on_path=tmp_path)
    assert done.returncode == 1
    assert f"FAILED: {side}: " in done.stdout and (tmp_path / "second").exists()
    assert "0 of 2 targets met" in done.stdout and " s CPU" not in done.stdout
