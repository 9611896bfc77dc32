import asyncio
import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile

import pytest
from container_engines import BASE, LAYOUT, ask, require

from reeval_core.protocols import Command, InfraError
from reeval_core.testing import attempt_context, started_sandbox
from reeval_core.toolkit import owner
from reeval_sandbox_docker import docker

pytestmark = [pytest.mark.engine, pytest.mark.slow]


@contextlib.asynccontextmanager
async def container(sandbox):
    """A started sandbox and its container's name, which must be gone afterwards."""
    async with attempt_context() as attempt, started_sandbox(sandbox, LAYOUT, attempt=attempt) as box:
        name = re.search(r"Container (\S+)", attempt.monitor.logs["sandbox.log"].decode())[1]
        assert name in names(sandbox.kind)
        yield box, name
    assert name not in names(sandbox.kind)


def names(engine):
    return ask(engine, "ps", "--all", "--format={{.Names}}").split()


def test_by_default_it_has_no_root_capability_mount_network_or_log(engine, make):
    async def main():
        async with container(make()) as (box, name):
            status = await box.exec("id -u; grep -E '^(CapBnd|NoNewPrivs)' /proc/self/status; ls /sys/class/net")
            return status.stdout.split(), json.loads(ask(engine, "inspect", name))[0]

    status, details = asyncio.run(main())
    assert status == ["1000", "CapBnd:", "0000000000000000", "NoNewPrivs:", "1", "lo"]
    assert details["Mounts"] == []
    assert details["HostConfig"]["LogConfig"]["Type"] == "none"


def test_the_hosts_proxy_password_stays_out(engine, make, monkeypatch, tmp_path):
    proxy = "http://me:hunter2@127.0.0.1:9"
    (tmp_path / "config.json").write_text(json.dumps({"proxies": {"default": {"ftpProxy": proxy}}}))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.setenv("ftp_proxy", proxy)

    async def main():
        async with container(make()) as (box, name):
            return (await box.exec("env")).stdout + ask(engine, "inspect", name)

    assert "hunter2" not in asyncio.run(main())


def test_root_gets_capabilities_only_when_asked(make, output):
    command = "id -u; echo $HOME; touch /etc/made; chown 5 /etc/made && echo chown; setpriv --reuid 5 echo setuid; true"
    assert output(make(user="root"), command) == ["0", "/root"]
    assert output(make(user="root", capabilities=["cap_chown"]), command) == ["0", "/root", "chown"]
    assert output(make(user="root", capabilities="engine"), command) == ["0", "/root", "chown", "setuid"]


def test_running_out_of_memory_is_reported_once_and_the_sandbox_lives(engine, make):
    async def main():
        async with container(make(memory="96m", cpus=0.75)) as (box, name):
            assert json.loads(ask(engine, "inspect", name))[0]["HostConfig"]["NanoCpus"] == 750_000_000
            assert await box.exhausted() is None
            assert (await box.exec("python3 -c 'bytes([1]) * 400_000_000'")).exit_code == 137
            assert "ran out of memory" in await box.exhausted()
            assert await box.exhausted() is None
            assert await box.exec("true")

    asyncio.run(main())


def test_a_lack_of_memory_that_ends_the_helper_is_reported_and_leaves_no_file(make, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    async def main():
        async with container(make(memory="48m")) as (box, _):
            # No process owns this memory, and the helper is the largest of those that the kernel may choose.
            with pytest.raises(InfraError, match="was lost: it ran out of memory"):
                await box.exec("echo 0 > /proc/self/oom_score_adj; head -c 60000000 /dev/zero > /dev/shm/full")
            assert "ran out of memory" in await box.exhausted()

    asyncio.run(main())
    assert list(tmp_path.iterdir()) == []


def test_the_helper_holds_one_copy_of_a_file_for_the_diff():
    async def main():
        async with container(docker(memory="64m")) as (box, _):
            assert await box.exec("head -c 40000000 /dev/zero > large")
            assert await box.read_scanned(await box.scan(), 50_000_000) == [bytes(40_000_000)]

    require("docker")
    asyncio.run(main())


def test_running_out_of_processes_is_reported(make):
    async def main():
        async with container(make(pids=32)) as (box, _):
            assert not await box.exec("for n in $(seq 100); do sleep 600 & done")
            assert "ran out of processes" in await box.exhausted()

    asyncio.run(main())


def test_a_container_killed_during_a_command_is_an_infra_error(engine, make):
    async def main():
        async with container(make(memory="96m")) as (box, name):
            process = await box.spawn(Command("echo ready; sleep 600"))
            await process.stdout.read(10)
            ask(engine, "kill", name)
            with pytest.raises(InfraError, match="container was lost: its helper was killed by signal 9"):
                await process.wait()
            assert await box.exhausted() is None

    asyncio.run(main())


def test_a_frozen_container_is_still_removed(monkeypatch):
    monkeypatch.setattr("reeval_kit_isolation._link._EXIT_PATIENCE", 2.5)

    async def main():
        async with container(docker()) as (_, name):
            ask("docker", "pause", name)

    require("docker")
    asyncio.run(main())


def test_an_option_that_the_engine_refuses_is_shown_in_its_words(output):
    require("docker")
    with pytest.raises(InfraError, match=r"(?is)the Docker container did not start.*range of CPUs"):
        output(docker(cpus=100_000), "true")


def test_a_daemon_that_goes_away_is_an_infra_error_with_the_fix(monkeypatch):
    """The daemon is shared, so it is a relay to it that dies."""
    require("docker")
    real = os.environ["DOCKER_HOST"]
    writers = []

    async def pump(reader, writer):
        writers.append(writer)
        with contextlib.suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
            writer.write_eof()

    async def relay(reader, writer):
        upstream = await asyncio.open_unix_connection(real.removeprefix("unix://"))
        await asyncio.gather(pump(reader, upstream[1]), pump(upstream[0], writer))

    async def main(path):
        monkeypatch.setenv("DOCKER_HOST", f"unix://{path}")
        fix = f"(?s)Docker is not answering.*Start the daemon that DOCKER_HOST names .unix://{path}"
        server = await asyncio.start_unix_server(relay, path)
        async with started_sandbox(docker(), LAYOUT) as box:
            process = await box.spawn(Command("sleep 600"))
            server.close()
            for writer in writers:
                writer.close()
            with pytest.raises(InfraError, match=fix):
                await process.wait()
        with pytest.raises(InfraError, match=fix):
            async with started_sandbox(docker(), LAYOUT):
                pass

    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(f"{folder}/docker.sock"))


def test_a_kept_container_can_be_entered_as_the_message_says(engine, make, forget):
    async def main():
        async with container(make()) as (box, _):
            await box.write_file("evidence.txt", b"left here\n")
            return await box.keep()

    how = asyncio.run(main())
    forget(engine, how.split()[-1])
    seen = ask("sh", "-c", how.replace(" -it ", " -i "), input="cat evidence.txt; id -u; echo $HOME")
    assert seen.splitlines() == ["left here", "1000", "/home/agent"]


def test_the_next_run_removes_an_ended_runs_containers_and_no_others(engine, make, output, tmp_path, monkeypatch):
    ended = ask(sys.executable, "-c", "from reeval_core.toolkit import owner; print(owner())")
    left, live, users = f"reeval-{ended}-0000aaaa", f"reeval-{owner()}-0000aaaa", f"entered-{ended}"
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    for token in (ended, owner()):
        (tmp_path / f"reeval-podman-{token}-a").mkdir()
    try:
        for name, token in ((left, ended), (live, owner()), (users, ended)):
            ask(engine, "create", "--network=none", f"--name={name}", f"--label=reeval.owner={token}", BASE, "true")
        output(make(), "true")
        assert {left, live, users} & set(names(engine)) == {live, users}
        assert os.listdir(tmp_path) == [f"reeval-podman-{owner()}-a"]
    finally:
        subprocess.run([engine, "rm", "--force", live, users], capture_output=True)
