import asyncio
import os
import shlex
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from isolation_support import NEEDS_BWRAP, Sleeper, eventually

from reeval_core.protocols import AttemptContext, Egress, Image, InfraError, Install, Layout, RunContext, UsageError
from reeval_core.testing import check, started_sandbox
from reeval_core.testing.checks import Suite
from reeval_core.testing.servers import serving
from reeval_sandbox_bubblewrap import _view, bubblewrap

pytestmark = NEEDS_BWRAP

PLAIN = Layout("plain", Image("none"))


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    for name in ("user", "temporary", "project"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.setenv("REEVAL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))


def attempt_in(root, progress=lambda line: None):
    return AttemptContext("attempt", RunContext("run", root, progress=progress))


def make(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
        (root / name).chmod(0o755)
    root.chmod(0o755)


async def output(box, command):
    result = await box.exec(command)
    assert result, result
    return result.stdout.strip()


class TestView(Suite):
    @check
    async def test_the_agent_is_an_ordinary_user_on_a_read_only_system(self, monkeypatch):
        monkeypatch.setenv("A_KEY_OF_THE_HOST", "value")
        async with started_sandbox(bubblewrap()) as box:
            assert await output(box, "echo $(id -un) $HOME $PWD ${A_KEY_OF_THE_HOST-unset}") == (
                "agent /home/agent /home/agent/work unset"
            )
            status = await output(box, "grep -E '^(CapEff|NoNewPrivs)' /proc/self/status")
            assert status.split() == ["CapEff:", "0" * 16, "NoNewPrivs:", "1"]
            places = "/ /usr /etc /home /tmp /var/tmp /dev/shm ~"
            writable = await output(box, f"for place in {places}; do test -w $place && echo $place; done")
            assert writable.split() == ["/tmp", "/var/tmp", "/dev/shm", "/home/agent"]
            assert not await box.exec("test -r /etc/shadow || cat /proc/1/environ || readlink /proc/1/fd/0")

    @check
    async def test_killing_everything_spares_the_helper(self):
        async with started_sandbox(bubblewrap()) as box:
            await box.exec("sleep 300 & kill -s STOP 1; kill -s KILL 1; kill -s KILL -- -1")
            assert await output(box, "echo alive") == "alive"

    @check
    async def test_a_read_only_folder_is_seen_and_its_bin_is_on_path(self, tmp_path):
        make(tmp_path / "user/tools-1.2", {"bin/greet": "#!/bin/sh\necho hello"})
        make(tmp_path / "user", {"notes": "private"})
        (link := tmp_path / "user/tools").symlink_to("tools-1.2")
        async with started_sandbox(bubblewrap(read_only=["~/tools"])) as box:
            assert await output(box, f"greet; {link}/bin/greet") == "hello\nhello"
            assert "Read-only" in (await box.exec(f"touch {link}/new")).stderr
            assert not await box.exec(f"cat {tmp_path}/user/notes")

    @check
    async def test_a_read_only_folder_can_lie_in_a_temporary_one(self):
        with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
            make(Path(folder), {"data": "seen"})
            async with started_sandbox(bubblewrap(read_only=[folder])) as box:
                assert await output(box, f"cat {folder}/data") == "seen"

    @pytest.mark.parametrize("shown_as", ["system", "read_only", "link"])
    @check
    async def test_private_folders_are_hidden_inside_a_shown_one(self, tmp_path, monkeypatch, shown_as):
        private = ["user/key", "temporary/snapshot", "cache/entry", "project/reeval.yaml", "elsewhere/a.eval.py"]
        make(
            tmp_path,
            dict.fromkeys([*private, "project/.reeval/runs/1", ".git/HEAD", "project/vendor/lib", "open"], "text"),
        )
        (tmp_path / "project/evals").symlink_to(tmp_path / "elsewhere")
        read_only, place = [tmp_path / "project/vendor"], tmp_path
        if shown_as == "system":
            monkeypatch.setattr(_view, "SYSTEM_FOLDERS", (*_view.SYSTEM_FOLDERS, tmp_path))
        else:
            if shown_as == "link":
                (place := tmp_path.with_name(f"{tmp_path.name}-link")).symlink_to(tmp_path)
            read_only.append(place)
        async with started_sandbox(bubblewrap(read_only=read_only), attempt=attempt_in(tmp_path / "project")) as box:
            seen = await output(box, f"cd {tmp_path} && find . -type f | sort")
            assert seen.split() == ["./open", "./project/vendor/lib"]
            assert set((await output(box, f"cd {place} && find . -type f")).split()) <= set(seen.split())

    @check
    async def test_the_project_cant_be_shown(self, tmp_path):
        with pytest.raises(InfraError, match="must stay out of the agent's sight"):
            async with started_sandbox(
                bubblewrap(read_only=[tmp_path / "project"]), attempt=attempt_in(tmp_path / "project")
            ):
                pass

    @pytest.mark.parametrize(
        ("folder", "message"), [("~/missing", "not a folder"), ("~", "hides"), ("/", "own"), ("/proc", "own")]
    )
    def test_a_folder_that_cant_be_shown_stops_the_plan(self, folder, message):
        with pytest.raises(UsageError, match=message):
            bubblewrap(read_only=[folder]).review(PLAIN, needs_agent=False)

    @pytest.mark.parametrize("options", [{"read_only": "/opt"}, {"max_concurrent": 0}, {"memory": "1g"}])
    def test_a_wrong_option_is_named(self, options):
        with pytest.raises(UsageError, match=next(iter(options))):
            bubblewrap(**options)

    @check
    async def test_reevals_own_python_serves_a_system_without_one(self, monkeypatch):
        real = os.access
        monkeypatch.setattr(os, "access", lambda file, mode: Path(file).name != "python3" and real(file, mode))
        async with started_sandbox(bubblewrap()) as box:
            assert await box.exec(f"test -x {Path(sys.executable).resolve()}")


class TestLifeCycle(Suite):
    @check
    async def test_no_file_outlives_it(self, tmp_path):
        async with started_sandbox(bubblewrap()) as box:
            await output(box, "mkdir -p a/b && touch /tmp/c $(seq 200) && chmod 000 a/b a . ~")
        assert os.listdir(tmp_path / "temporary") == []

    @pytest.mark.slow
    @check
    async def test_a_stopped_helper_doesnt_keep_the_sandbox_alive(self, monkeypatch):
        monkeypatch.setattr("reeval_kit_isolation._link._EXIT_PATIENCE", 0.1)
        sleeper = Sleeper()
        async with started_sandbox(bubblewrap()) as box:
            await output(box, f"{sleeper.command} &")
            os.kill(sleeper.helper(), signal.SIGSTOP)
        eventually(lambda: not sleeper.pids())

    @check
    async def test_a_kept_sandbox_can_be_entered(self):
        async with started_sandbox(bubblewrap()) as box:
            await output(box, "echo kept > a")
            command = await box.keep()
        entered = subprocess.run(shlex.split(command), input="id -un; cat a", capture_output=True, text=True)
        assert entered.stdout == "agent\nkept\n"

    @pytest.mark.slow
    @check
    async def test_more_connections_than_the_limit_wait_their_turn(self):
        client = """
import socket, sys
clients = [socket.create_connection(("127.0.0.1", int(sys.argv[1]))) for _ in range(300)]
replies = []
for client in clients:
    client.sendall(b"GET / HTTP/1.0\\r\\n\\r\\n")
    replies.append(client.makefile("rb").read())
    client.close()
print(sum(reply.endswith(b"hello") for reply in replies))
"""

        async def hello(reader, writer):
            await reader.read(100)
            writer.write(b"hello")
            writer.close()

        async with await asyncio.start_server(hello, "127.0.0.1", 0, backlog=500) as server:
            port = server.sockets[0].getsockname()[1]
            async with started_sandbox(bubblewrap(), egress=Egress("deny-all", (f"localhost:{port}",))) as box:
                assert await output(box, shlex.join(["python3", "-c", client, str(port)])) == "300"

    @pytest.mark.slow
    @pytest.mark.skipif(not hasattr(os, "getuid") or os.getuid(), reason="does not apply: all tests run as a user")
    def test_it_works_as_another_user(self):
        # The first round imports all that is needed, as this Python may lie in root's home.
        script = """
import asyncio, os, sys
from reeval_core.protocols import Command, Image, Install, Layout
from reeval_core.testing import started_sandbox
from reeval_sandbox_bubblewrap import bubblewrap

async def attempt():
    os.environ["REEVAL_CACHE"] = f"{sys.argv[1]}/{os.getuid()}"
    layout = Layout("toy", Image("none", Install("toy", "1", "mkdir $PREFIX/bin; ln -s /bin/echo $PREFIX/bin/toy")))
    async with started_sandbox(bubblewrap(), layout, needs_agent=True) as box:
        await box.exec("sleep 300 & mkdir locked; touch locked/a; chmod 0 locked")
        command = "toy $(id -un) $(ls locked) $(cat /proc/1/environ) $(grep -l ^sleep /proc/*/comm)"
        print(os.getuid(), (await box.exec(Command(command, private=True))).stdout, end="")

asyncio.run(attempt())
os.setgroups([]); os.setgid(65534); os.setuid(65534)
asyncio.run(attempt())
print([name for name in os.listdir(sys.argv[1]) if name.startswith("reeval")])
"""
        with tempfile.TemporaryDirectory(dir="/tmp") as shared:
            os.chmod(shared, 0o777)
            variables = {"PATH": "/usr/local/bin:/usr/bin:/bin", "TMPDIR": shared, "HOME": "/nonexistent"}
            ran = subprocess.run(
                [sys.executable, "-c", script, shared], env=variables, cwd="/", capture_output=True, text=True
            )
        assert ran.stdout == "0 agent\n65534 agent\n[]\n", ran.stderr


def with_recipe(script):
    return Layout("toy", Image("none", Install("toy", "1.0", script)))


class TestInstall(Suite):
    @check
    async def test_concurrent_runs_install_once_and_attempts_see_it_read_only(self, tmp_path):
        progress = []

        async def run(layout):
            attempt = attempt_in(tmp_path / "project", progress.append)
            async with started_sandbox(bubblewrap(), layout, attempt=attempt, needs_agent=True) as box:
                assert not await box.exec("touch /reeval/agent/bin/toy")
                return await output(box, "toy; echo ${PATH%%:*}")

        with serving() as server:
            layout = with_recipe(
                f"""mkdir $PREFIX/bin; curl -sSf --noproxy '*' {server.url} > $PREFIX/data
                printf '#!/bin/sh\\ncat %s/data; echo' $PREFIX > $PREFIX/bin/toy; chmod +x $PREFIX/bin/toy"""
            )
            assert await asyncio.gather(run(layout), run(layout), run(layout)) == ["hello\n/reeval/agent/bin"] * 3
            assert len(server.requests) == 1
        assert sum(line.startswith("Installing toy 1.0") for line in progress) == 1

    @check
    async def test_a_failed_install_says_why_and_leaves_nothing(self, tmp_path):
        layout = with_recipe("touch $PREFIX/half; echo 'toy needs Node.js' >&2; exit 3")
        with pytest.raises(InfraError, match=r"(?s)install toy 1\.0: its script exited with 3.*toy needs Node\.js"):
            async with started_sandbox(bubblewrap(), layout, needs_agent=True):
                pass
        assert [path for path in (tmp_path / "cache/bubblewrap").iterdir() if path.is_dir()] == []
        async with started_sandbox(bubblewrap(), layout) as box:
            assert not await box.exec("test -e /reeval/agent")

    @check
    async def test_the_installer_gets_the_hosts_settings_and_none_of_its_keys(self, tmp_path, monkeypatch):
        for name in [name for name in os.environ if name.lower().startswith(("npm_", "pip_", "xdg_"))]:
            monkeypatch.delenv(name)
        make(
            tmp_path / "user",
            {
                ".npmrc": "registry = https://me:KEY1@npm.test/ ; ours\r\n//npm.test/:_authToken=KEY2\r\n",
                ".config/pip/pip.conf": "[global]\nindex_url = https://KEY3@pip.test/simple\n",
                "ca.pem": "-----BEGIN CERTIFICATE-----\nQ29tcGFueQ==\n-----END CERTIFICATE-----\nKEY4",
            },
        )
        variables = {"SSL_CERT_FILE": tmp_path / "user/ca.pem", "NPM_TOKEN": "KEY5", "npm_config__auth": "KEY6"}
        for name, value in {**variables, "HTTPS_PROXY": "http://proxy.test:3128"}.items():
            monkeypatch.setenv(name, str(value))
        layout = with_recipe(
            f"(env; grep -e Q29t -e ^KEY4 $SSL_CERT_FILE; cat {tmp_path}/user/.npmrc; :) > $PREFIX/seen"
        )
        async with started_sandbox(bubblewrap(), layout, needs_agent=True) as box:
            seen = await output(box, "cat /reeval/agent/seen")
        assert "KEY" not in seen
        assert {
            "npm_config_registry=https://npm.test/",
            "PIP_INDEX_URL=https://pip.test/simple",
            "HTTPS_PROXY=http://proxy.test:3128",
            "Q29tcGFueQ==",
        } <= set(seen.splitlines())
