import os
import secrets
import signal
import subprocess
import time

import pytest
from container_engines import BASE, ask, require

from reeval_core.registry import LAYOUTS


def with_engine(test):
    return pytest.mark.engine(pytest.mark.slow(test))


GREET = """
    from reeval_core import evaluate
    from reeval_harness_fake import fake_harness

    @evaluate(
        "creates greet.js",
        oracle=fake_harness(id="oracle", files={"greet.js": "hello"}),
        canaries=[fake_harness(id="canary", files={"greet.js": "goodbye"})],
    )
    def _(c):
        assert c.send("Create greet.js.").changed_files == ["greet.js"]
        assert c.exec("grep -q hello greet.js && test $(id -u) = 1000 && test -L /opt/reeval/python")
"""


def write(project, sandbox, harness="files: {greet.js: hello}", evals=GREET):
    config = f"harness: {{kind: fake, {harness}}}\nenvironment:\n  name: box\n  sandbox: {{{sandbox}}}\n"
    project.write({"reeval.yaml": config, "evals/greet.eval.py": evals})


def containers(engine, process):
    listed = ask(engine, "ps", "--all", "--format={{.Names}}").split()
    return [name for name in listed if name.startswith(f"reeval-{process.pid}x")]


def wait_for(holds):
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.fixture
def busy(project):
    """Start a run, and give it once its agent is at work in a container."""
    processes = []

    def start(engine, *args):
        write(project, f"kind: {engine}, base: '{BASE}'", "script: [[{exec: 'touch /tmp/busy; sleep 600'}]]")
        processes.append(process := project.start("run", *args))

        def at_work(name):
            return (
                subprocess.run([engine, "exec", name, "test", "-e", "/tmp/busy"], capture_output=True).returncode == 0
            )

        wait_for(lambda: process.poll() is not None or any(map(at_work, containers(engine, process))))
        assert process.poll() is None, process.communicate()
        return process

    yield start
    for process in processes:
        process.kill()
        process.communicate()


@with_engine
def test_the_fake_harness_runs_and_verifies_in_its_layouts_image(project):
    require("docker")
    base = LAYOUTS.load("cursor")().image.base
    if subprocess.run(["docker", "image", "inspect", base], capture_output=True).returncode:
        ask("docker", "tag", BASE, base)  # Nothing can be pulled in the tests.
    script = "[[{exec: ls}, {write: {greet.js: hello}}, {reply: Wrote greet.js.}]]"
    write(project, "kind: docker", f"layout: cursor, script: {script}")
    ran = project.reeval("run", "--json")
    assert [(a["cell"], a["outcome"], a["egress"]["recorded"]) for a in ran.json["attempts"]] == [
        ("fake/box/docker", "pass", True)
    ]
    assert any(f"runs the layout's base, {base}" in note for note in ran.json["notes"])
    verified = project.reeval("verify", "--json")
    outcomes = {result["role"]: result["outcome"] for result in verified.json["results"]}
    assert (verified.exit_code, outcomes) == (0, {"oracle": "pass", "canary": "fail", "idle": "fail"})


@with_engine
def test_faults_end_their_own_attempts_and_the_run_goes_on(project):
    require("docker")
    evals = f"""
        from reeval_core import Environment, evaluate
        from reeval_harness_fake import fake_harness
        from reeval_sandbox_docker import docker

        def add(name, command="true", **options):
            @evaluate(
                name,
                harness=fake_harness(id=name, script=[[{{"exec": command}}]]),
                environment=Environment(name, sandbox=docker(id=name, base={BASE!r}, **options)),
            )
            def _(c):
                c.send("Work.")

        add("build", install="exit 7")
        add("memory", "python3 -c 'bytes([1]) * 400_000_000'", memory="96m")
        add("helper", "echo 0 > /proc/self/oom_score_adj; head -c 60000000 /dev/zero > /dev/shm/full", memory="48m")
        add("processes", "for n in $(seq 100); do sleep 600 & done", pids=32)
        add("sound")
    """
    write(project, "kind: docker", evals=evals)
    attempts = {attempt["eval"]: attempt for attempt in project.reeval("run", "--json").json["attempts"]}
    assert {name: attempt["outcome"] for name, attempt in attempts.items()} == {
        "build": "infra_error",
        "memory": "fail",
        "helper": "fail",
        "processes": "fail",
        "sound": "pass",
    }
    assert "could not build" in attempts["build"]["error"]["message"]
    for name, lack in (("memory", "memory"), ("helper", "memory"), ("processes", "processes")):
        assert attempts[name]["error"]["kind"] == "agent"
        assert f"ran out of {lack}" in attempts[name]["error"]["message"]


@with_engine
def test_a_container_killed_mid_turn_is_an_infra_error(busy):
    process = busy(require("docker"))
    ask("docker", "kill", *containers("docker", process))
    output = "".join(process.communicate(timeout=120))
    assert process.returncode == 3
    assert "the Docker container was lost" in output


@with_engine
def test_clean_spares_a_live_run_and_ctrl_c_leaves_no_container(engine, busy, project):
    process = busy(engine)
    assert project.reeval("clean").exit_code == 0
    assert process.poll() is None and len(containers(engine, process)) == 1
    process.send_signal(signal.SIGINT)
    assert process.wait(120) == 130
    assert containers(engine, process) == []


@with_engine
def test_containers_end_by_themselves_after_a_kill(engine, busy):
    process = busy(engine)
    process.kill()
    wait_for(lambda: not containers(engine, process))


@with_engine
def test_clean_removes_a_container_that_could_not_end_and_a_kept_image(busy, project):
    process = busy(require("docker"))
    [name] = containers("docker", process)
    ask("docker", "pause", name)
    process.kill()
    process.wait()
    assert project.reeval("clean").exit_code == 0
    assert containers("docker", process) == []

    write(project, f"kind: docker, base: '{BASE}'", "files: {greet.js: wrong}")
    kept = project.reeval("run", "--keep-failed", "--json").json["attempts"][0]["kept"]
    assert kept.startswith("docker run --rm -it")
    assert project.reeval("clean").exit_code == 0
    assert kept.split()[-1] not in ask("docker", "images", "--format={{.Repository}}:{{.Tag}}").split()


@with_engine
def test_images_are_built_listed_and_cleaned_for_one_project(engine, project, output, make):
    output(make(), "true")  # Another project's image.
    write(project, f"kind: {engine}, base: '{BASE}', install: 'echo {secrets.token_hex(8)}'")

    def listed():
        images = project.reeval("image", "list", "--json", "--engine", engine).json["images"]
        return {image["name"]: image["project"] for image in images}

    built = project.reeval("image", "build")
    [tag] = built.stdout.split()
    assert built.exit_code == 0 and f"Built {tag}" in built.stderr
    again = project.reeval("image", "build")
    assert (again.stdout, again.stderr) == (built.stdout, "")
    assert listed()[tag] == str(project.root)
    assert project.reeval("image", "clean", "--engine", engine).stdout == f"Removed {tag}\n"
    assert (left := listed()) and tag not in left


@with_engine
def test_doctor_gives_each_engines_version_or_its_fix(project, tmp_path):
    require("docker")
    require("podman")
    write(project, f"kind: docker, base: '{BASE}'")
    found = project.reeval("doctor", "--json", env={"DOCKER_HOST": f"unix://{tmp_path}/none"})
    findings = {finding["subject"]: finding for finding in found.json["findings"]}
    assert (found.exit_code, findings["docker"]["status"], findings["podman"]["status"]) == (1, "problem", "ok")
    assert "Start the daemon that DOCKER_HOST names" in findings["docker"]["fix"]
    assert ask("podman", "--version").split()[-1] in findings["podman"]["message"]


@pytest.mark.parametrize("command", [["run"], ["image", "build"], ["image", "list"]])
def test_without_an_engine_the_message_has_the_fix(project, tmp_path, command):
    write(project, "kind: docker")
    refused = project.reeval(*command, env={"PATH": os.fspath(tmp_path)})
    assert refused.exit_code == 2
    assert "on PATH. Install Docker" in refused.stderr


@pytest.mark.parametrize(("cause", "works"), [("image not known", True), ("disk on fire", False)])
def test_a_listing_that_meets_a_removal_is_tried_again(project, tmp_path, cause, works):
    once = f'test "$1" != images || test -e "$0.asked" || {{ : > "$0.asked"; echo "Error: {cause}" >&2; exit 125; }}'
    (tmp_path / "podman").write_text(f"#!/bin/sh\n{once}\n")
    (tmp_path / "podman").chmod(0o755)
    listed = project.reeval("image", "list", env={"PATH": os.fspath(tmp_path)})
    assert (listed.exit_code == 0, cause in listed.stderr) == (works, not works)
