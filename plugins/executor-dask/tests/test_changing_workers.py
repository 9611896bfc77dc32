"""Workers that die, join late or lack something."""

import os
import signal

import pytest
from dask_clusters import Cluster, wait_until

pytestmark = pytest.mark.slow

HELD = """
@evaluate("held", cases=range(8))
def _(c, case):
    print("on", worker())
    hold(c)
    mark("ended", case)
"""


def assert_each_ran_once(study, process):
    document, stderr = study.finish(process)
    assert process.returncode == 0, stderr
    assert sorted((line["case"], line["outcome"]) for line in study.lines()) == [(str(n), "pass") for n in range(8)]
    assert sorted(study.marks("ended")) == [[str(n)] for n in range(8)]
    assert len(list(study.root.glob(".reeval/runs/*/attempts/*"))) == 8
    return document, stderr


def test_killing_a_worker_loses_and_doubles_nothing_and_a_late_one_helps(study, cluster, remote):
    study.write(HELD)
    process = study.start(remote)
    doomed = [pid for worker, *pids in study.held(4) if worker == "two" for pid in pids]
    cluster.kill("two")
    study.wait_for_end(*doomed)
    assert not list(cluster.folder.glob("two/tmp/reeval-*"))
    cluster.add_workers({"late": {}}, threads=5)
    assert [worker for worker, *_ in study.held(9)[4:]] == ["late"] * 5
    study.go()

    document, stderr = assert_each_ran_once(study, process)
    logs = {(study.root / attempt["dir"] / "logs/body.log").read_text() for attempt in document["attempts"]}
    assert logs == {"on one\n", "on late\n"}
    assert "Worker two (tcp://" in stderr and "was lost" in stderr and "joined" in stderr


@pytest.mark.parametrize("worker_too", [False, True], ids=["runner", "runner and worker"])
def test_what_a_killed_runner_left_is_cleaned(study, cluster, remote, worker_too):
    study.write(HELD)
    process = study.start(remote)
    doomed = [pids for worker, *pids in study.held(4) if worker == "two"]
    left = list(cluster.folder.glob("two/tmp/reeval-*"))
    assert len(left) > 2
    if worker_too:
        os.kill(doomed[0][0], signal.SIGSTOP)
        cluster.processes["two"].send_signal(signal.SIGSTOP)
    os.kill(doomed[0][0], signal.SIGKILL)
    if worker_too:
        cluster.kill("two")
        cluster.add_workers({"two": {}})
    study.wait_for_end(*(command for _, command in doomed))
    wait_until(lambda: not any(path.exists() for path in left), "the clean-up")
    assert [worker for worker, *_ in study.held(6)[4:]] == ["two"] * 2
    study.go()
    assert_each_ran_once(study, process)


def test_an_eval_that_kills_its_runner_costs_only_itself(study, remote):
    study.write("evaluate('exits', cases=range(6))(lambda c, case: time.sleep(0.3) if case else os._exit(1))")
    attempts = {attempt["case"]: attempt for attempt in study.run(remote).json["attempts"]}
    assert [attempts[str(case)]["outcome"] for case in range(6)] == ["infra_error"] + ["pass"] * 5
    assert "lost on each of 3 tries" in attempts["0"]["error"]["message"]


def shadow(folder, name, version, entry_points=""):
    """Fill a folder that, first on the path, stands in for an installed distribution's metadata."""
    info = folder / f"{name.replace('-', '_')}-{version}.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
    (info / "entry_points.txt").write_text(f"[reeval.sandboxes]\n{entry_points}")


def test_unfit_workers_are_named_before_any_work(study, cluster, remote, guard, tmp_path):
    shadow(tmp_path / "old", "reeval-sandbox-fake", "0.0.9", "fake = reeval_sandbox_fake:fake_sandbox")
    shadow(tmp_path / "bare", "reeval-judge-fake", "0.1.0+src")
    shadow(tmp_path / "oldest", "reeval-executor-dask", "0.0.1")
    paths = {name: {"PYTHONPATH": f"{guard['PYTHONPATH']}:{tmp_path / name}"} for name in ("old", "bare", "oldest")}
    cluster.add_workers({**paths, "keyless": {}})
    study.project.write(
        {
            "reeval.yaml": f"""
                harness: {{kind: fake}}
                judge: {{kind: fake}}
                executor: {{kind: dask, address: "{cluster.address}", workers: 6}}
                environment: {{name: e, sandbox: {{kind: fake}}, env: {{KEY: {{kind: secret, name: API_KEY}}}}}}
                """,
            "evals/a.eval.py": "from reeval_core import evaluate\nevaluate('a')(lambda c: None)",
        }
    )
    refused = study.run(None)

    assert refused.exit_code == 2
    assert not list(study.root.glob(".reeval/runs/*"))
    headline, *parts = refused.stderr.partition("reeval: ")[2].replace("\n    ", " ").split("\n  ")
    assert headline == "4 workers can't run this, so nothing was started."
    causes = dict(part.split(" ", 1) for part in parts)
    assert "it has reeval-sandbox-fake 0.0.9, not 0.1.0+src" in causes["old"]
    assert "it has reeval-executor-dask 0.0.1, not 0.1.0+src" in causes["oldest"]
    assert "Plugins that it lacks: reeval-judge-fake." in causes["bare"]
    assert "API_KEY is not set" in causes["keyless"] and "where the worker starts" in causes["keyless"]


def test_a_worker_with_few_open_files_gets_fewer_slots(study, remote):
    study.write(
        """
        import resource
        if worker() == "two":
            resource.setrlimit(resource.RLIMIT_NOFILE, (80, 80))
        evaluate("a", runs=4)(lambda c: None)
        """
    )
    ran = study.run(remote)
    assert ran.exit_code == 0
    assert "runs 1 at once, not 2" in ran.stderr and "2 workers, 3 slots" in ran.stderr


def test_a_config_that_fails_on_a_worker_does_not_send_its_secret(study, cluster, remote):
    study.write("int(os.environ.get('API_KEY', 1))\nevaluate('a')(lambda c: None)")
    refused = study.run(remote)
    assert refused.exit_code == 2
    assert "1 worker can't run this" in refused.stderr and "[secret API_KEY]" in refused.stderr
    assert cluster.seen.read_bytes().count(b"value-of-") == 0


def test_a_cluster_that_disappears_ends_the_run_with_infra_errors(study, guard, tmp_path):
    study.write(HELD, "executor=dask_executor(os.environ.get('ADDRESS'), wait='2s')")
    with Cluster(tmp_path, guard) as cluster:
        study.project.env["ADDRESS"] = cluster.address
        empty = study.run(None)
        assert (empty.exit_code, "the cluster has 0 workers, and the run needs 1" in empty.stderr) == (2, True)

        cluster.add_workers({"only": {}})
        process = study.start(None)
        held = study.held(2)
        cluster.kill("scheduler")
        document, stderr = study.finish(process)
        study.wait_for_end(*(pid for _, *pids in held for pid in pids))
    assert (process.returncode, "Traceback" in stderr) == (3, False)
    assert [attempt["outcome"] for attempt in document["attempts"]] == ["infra_error"] * 8
    assert "--resume" in document["attempts"][0]["error"]["message"]
