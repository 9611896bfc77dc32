"""No finished attempt is lost to a signal, a kill or a full disk, and `--resume` does the rest."""

import json
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter

import pytest
from one_eval import alive, wait_until, write

from reeval_core.records import find_run, list_runs, read_record

pytestmark = pytest.mark.slow


def lines_of(project):
    return (find_run(project.root) / "attempts.jsonl").read_text().splitlines()


def finished_count(project):
    return len(lines_of(project)) if list_runs(project.root) else 0


def test_a_hundred_kills_lose_no_attempt_and_count_none_twice(project):
    """Each kill lands at a seeded moment: in start-up, in a write, or in the midst of attempts."""
    chance, kills = random.Random(0), 0
    body = "turn = c.send('Go.'); assert turn.changed_files == ['a']"
    write(project, body, harness="flake_rate=0.4, files={'a': 'x'}, delay_ms=10", options="runs=150, gate=0")
    whole = {a["id"]: a["outcome"] for a in project.reeval("run", "--json", "--seed", "3").json["attempts"]}
    while kills < 100:
        shutil.rmtree(project.root / ".reeval")
        saved = {}
        while kills < 100 and len(saved) < 120:
            resuming = bool(list_runs(project.root))
            with project.start("run", *(["--resume"] if resuming else ["--seed", "3"])) as process:
                if chance.random() < 0.85:
                    process.stderr.readline()  # Its first line says that attempts are about to start.
                    time.sleep(chance.uniform(0, 0.06))
                else:
                    time.sleep(chance.uniform(0, 0.4))
                process.kill()
                announced = sum(line.startswith("[") for line in process.stderr)
            kills += process.returncode == -signal.SIGKILL
            now = {a.id: a for a in read_record(find_run(project.root)).attempts} if list_runs(project.root) else {}
            assert saved.items() <= now.items() and len(now) >= len(saved) + announced
            saved = now
        doc = project.reeval("run", "--json", *(["--resume"] if list_runs(project.root) else ["--seed", "3"])).json
        assert (doc["status"], {a["id"]: a["outcome"] for a in doc["attempts"]}) == ("complete", whole)
        assert Counter(json.loads(line)["id"] for line in lines_of(project)) == Counter(list(whole))
        assert all("turn-end" in (project.root / a["dir"] / "transcript.jsonl").read_text() for a in doc["attempts"])


def start_stuck(project, **given):
    """Start a run whose first case finishes, and whose second waits for a file called `go`."""
    wait = f"echo $$ > {project.root}/pid; until [ -e {project.root}/go ]; do sleep 0.05; done"
    write(project, f"if case: c.exec({wait!r})", options="cases=[False, True]", **given)
    process = project.start("run", "--json")
    wait_until(
        lambda: finished_count(project) and (project.root / "pid").exists() and (project.root / "pid").read_text()
    )
    return process


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_run_cleanly_and_resume_finishes_it(project, number):
    with start_stuck(project) as process:
        process.send_signal(number)
        doc = json.loads(process.communicate()[0])
    assert (process.returncode, doc["status"], doc["cells"][0]["passed"]) == (128 + number, "interrupted", 1)
    assert not alive((project.root / "pid").read_text()) and not os.listdir(project.env["TMPDIR"])
    project.write({"go": ""})
    resumed = project.reeval("run", "--resume", "--json")
    assert (resumed.exit_code, resumed.json["id"], resumed.json["cells"][0]["passed"]) == (0, doc["id"], 2)


@pytest.mark.parametrize("presses", [1, 2])
def test_ctrl_c_waits_for_an_agent_that_ignores_it_unless_pressed_again(project, presses):
    write(project, "here('../sent').touch(); c.send('Go.')", harness="delay_ms=3_600_000, ignore_abort=True")
    with project.start("run") as process:
        wait_until((project.root / "sent").exists)
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
        wait_until(lambda: "Stopping" in process.stderr.readline())
        if presses == 2:
            process.send_signal(signal.SIGINT)
        process.communicate()
    turns = [turn["status"] for line in lines_of(project) for turn in json.loads(line)["turns"]]
    assert (process.returncode, turns) == (130, ["aborted"] if presses == 1 else [])


def test_a_live_run_cannot_be_resumed_and_another_run_does_not_disturb_it(project):
    with start_stuck(project) as process:
        try:
            refused = project.reeval("run", "--resume")
            other = project.reeval("run", "--case", "0", "--json").json
        finally:
            project.write({"go": ""})
        doc = json.loads(process.communicate()[0])
    assert refused.exit_code == 2 and "is being written by another reeval" in refused.stderr
    assert (len(other["attempts"]), doc["cells"][0]["passed"], doc["id"] != other["id"]) == (1, 2, True)


def test_a_write_that_fails_midway_leaves_every_saved_attempt_readable(project):
    write(project, options="runs=60")
    ended = subprocess.run(
        [sys.executable, "-m", "reeval_core", "run", "--json"],
        cwd=project.root,
        env=project.env,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
    )
    saved = json.loads(ended.stdout)["attempts"]
    assert ended.returncode == 3 and "reeval run --resume" in ended.stderr and 0 < len(saved) < 60
    assert project.reeval("show", "--json").json["attempts"] == saved
    assert project.reeval("run", "--resume", "--json").json["cells"][0]["passed"] == 60


@pytest.mark.engine
def test_a_disk_that_fills_up_loses_no_finished_attempt(project):
    if not shutil.which("bwrap"):
        pytest.skip("needs bubblewrap, to make a small disk")
    write(project, options="runs=200")
    reeval = f"{sys.executable} -m reeval_core"
    script = f"{reeval} run --json > run.json; echo $? > status; {reeval} show --json > show.json; cp -r .reeval saved"
    small = ["bwrap", "--dev-bind", "/", "/", "--size", "300000", "--tmpfs", str(project.root / ".reeval")]
    ended = subprocess.run(
        [*small, "sh", "-c", script], cwd=project.root, env=project.env, capture_output=True, text=True
    )
    ran, shown = (json.loads((project.root / name).read_text())["attempts"] for name in ("run.json", "show.json"))
    assert (project.root / "status").read_text() == "3\n" and "No space left on device" in ended.stderr
    assert ran == shown and 0 < len(ran) < 200
    shutil.copytree(project.root / "saved", project.root / ".reeval", dirs_exist_ok=True)
    assert project.reeval("run", "--resume", "--json").json["cells"][0]["passed"] == 200
