"""The kit with its helper as a plain process of the host, where it is not PID 1 and needs no engine."""

import ast
import asyncio
import contextlib
import glob
import marshal
import os
import random
import shutil
import signal
import socket
import struct
import sys
from pathlib import Path

import pytest

from reeval_core.errors import SandboxLostError
from reeval_core.protocols import Command, Egress, File, Image, InfraError, Layout, SandboxContext
from reeval_core.testing import attempt_context, check
from reeval_core.testing.checks import Suite
from reeval_kit_isolation import CA_VARIABLES, host_certificates, isolated
from reeval_kit_isolation._helper import cgroup, wire
from reeval_kit_isolation._source import helper_source

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="does not apply: the helper runs on Linux")

as_root = pytest.mark.skipif(not hasattr(os, "getuid") or os.getuid() != 0, reason="does not apply: needs root")


@pytest.fixture
def start(tmp_path):
    @contextlib.asynccontextmanager
    async def start(argv=(), env=None, egress=None, **options):
        options = {"home": str(tmp_path), "workspace": str(tmp_path / "work"), "python": sys.executable, **options}
        options.setdefault("host_env", {"PATH": "/usr/bin:/bin"})
        async with attempt_context() as attempt:
            context = SandboxContext(attempt, Layout("plain", Image("none")), env=env or {}, egress=egress or Egress())
            async with isolated(context, argv, **options) as box:
                start.monitor = attempt.monitor
                yield box

    return start


async def output(box, command, **options):
    result = await box.exec(Command(command, **options))
    assert result, result
    return result.stdout.strip()


def frame(kind, channel, payload=b""):
    return wire.HEADER.pack(kind, channel, len(payload)) + payload


GREETING = frame(wire.DONE, 1, b"/home\0/work\0\0" + b"8080\0sealed\0")


def impostor(*replies):
    """A command that takes the helper's place, and gives each request the next of these replies."""
    script = f"""
import struct, sys
sys.stdin.buffer.read({len(helper_source())})
for reply in {replies!r}:
    sys.stdin.buffer.read(struct.unpack("!BII", sys.stdin.buffer.read(9))[2])
    for part, times in reply if isinstance(reply, list) else [(reply, 1)]:
        sys.stdout.buffer.write(part * times)
    sys.stdout.flush()
sys.stdin.buffer.read()
"""
    return [sys.executable, "-IS", "-c", script]


class TestStarting(Suite):
    @check
    async def test_commands_inherit_the_processs_variables_and_folders(self, start, tmp_path):
        (app := tmp_path / "app").mkdir()
        image = {"PATH": "/image/bin:/usr/bin:/bin", "HOME": str(tmp_path / "own"), "OF_IMAGE": "a=b", "BOTH": "image"}
        options = {"home": None, "workspace": None, "host_env": image, "path": ["/agent/bin"]}
        async with start(["env", "-C", str(app)], env={"BOTH": "attempt"}, **options) as box:
            assert (box.home, box.workspace) == (image["HOME"], str(app))
            said = await output(box, 'echo "$PATH $OF_IMAGE $BOTH ${LC_CTYPE-unset} $PWD"')
            assert said == f"/agent/bin:/image/bin:/usr/bin:/bin a=b attempt unset {app}"
            assert await output(box, ["printenv", "PWD"], cwd="~/.") == image["HOME"]

    @check
    async def test_a_process_that_starts_in_the_root_works_in_its_home(self, start, tmp_path):
        async with start(["env", "-C", "/"], workspace=None) as box:
            assert await output(box, "pwd") == str(tmp_path / "work")

    @check
    async def test_a_command_that_goes_through_a_shell_is_quoted(self, start):
        async with start(["sh", "-c", 'exec sh -c "$*"', "like-ssh"], quote=True) as box:
            assert await output(box, "echo there") == "there"

    @check
    async def test_programs_are_led_to_the_proxy_and_trust_what_the_host_does(self, start, tmp_path, monkeypatch):
        certificate = "-----BEGIN CERTIFICATE-----\nQ29tcGFueQ==\n-----END CERTIFICATE-----\n"
        key = "-----BEGIN PRIVATE KEY-----\nS2V5\n-----END PRIVATE KEY-----\n"
        (tmp_path / "company.pem").write_bytes((key + certificate).replace("\n", "\r\n").encode())
        monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(tmp_path / "company.pem"))
        assert b"PRIVATE KEY" not in host_certificates()
        async with start() as box:
            variables = dict(line.split("=", 1) for line in (await output(box, "env")).splitlines())
            assert len({variables[name] for name in ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")}) == 1
            (bundle,) = {Path(variables[name]) for name in CA_VARIABLES}
            assert certificate in bundle.read_text()
        assert not bundle.parent.exists()

    @check
    async def test_keep_is_the_callers(self, start):
        async def keep():
            return "enter it"

        async with start(keep=keep) as kept, start() as plain:
            assert (await kept.keep(), await plain.keep()) == ("enter it", None)

    def test_the_source_has_the_syntax_of_python_3_7(self):
        loader, _, modules = marshal.loads(helper_source())
        for source in (loader, *(source for _, source, _ in modules)):
            ast.parse(source, feature_version=(3, 7))

    @pytest.mark.parametrize("version", ["3.7", "3.13"])
    @check
    async def test_it_runs_on_other_pythons_in_any_locale(self, start, version):
        async with start(python=_python(version), host_env={"PATH": "/usr/bin:/bin", "LC_ALL": "C"}) as box:
            await box.write_file("é/ü", "ß".encode())
            assert await output(box, "cat é/ü") == "ß"
            assert list(stamps := await box.scan()) == ["é/ü"]
            assert await box.read_scanned(stamps, 10) == ["ß".encode()]
            assert (await box.exec("sleep 300", timeout=0.01)).timed_out
            assert await output(box, "echo private", private=True) == "private"

    @check
    async def test_too_old_a_python_says_so(self, start):
        with pytest.raises(InfraError, match=r"needs Python 3\.7 or newer in the sandbox, which has 3\.6"):
            async with start(python=_python("3.6")):
                pass


def _python(version):
    found = glob.glob(f"{Path(sys.base_prefix).parent}/{version}.*/bin/python3")
    found = found[0] if found else shutil.which(f"python{version}", path="/usr/local/bin:/usr/bin")
    return found or pytest.skip(f"does not apply: this machine has no Python {version}")


class TestHelper(Suite):
    @check
    async def test_it_is_not_called_python_and_shrugs_off_signals(self, start):
        async with start() as box:
            names = await output(box, r"cat /proc/$PPID/comm /proc/$PPID/cmdline | tr -d '\0'")
            assert names.split() == ["reeval-helper"] * 2
            await output(box, "for name in TERM INT HUP QUIT USR1 ALRM PIPE TSTP; do kill -s $name $PPID; done")
            masks = await output(box, ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"])
            assert [int(line.split()[1], 16) & 0x7FFFFFFF for line in masks.splitlines()] == [0, 0]

    @check
    async def test_it_reaps_orphans_and_ends_detached_ones_with_their_command(self, start):
        async with start() as box:
            other = int(await output(box, "setsid sleep 300 > /dev/null & echo $!"))
            process = await box.spawn(Command("setsid env -i sleep 300 > /dev/null & echo $!"))
            pid = int(await process.stdout.read(100))
            await process.wait()
            await process.kill()
            assert (os.path.exists(f"/proc/{pid}"), os.path.exists(f"/proc/{other}")) == (False, True)
        assert not os.path.exists(f"/proc/{other}")

    @check
    async def test_private_and_other_processes_never_live_together(self, start):
        async with start() as box:
            leave = "setsid sleep 300 > /dev/null & echo $!"
            agents = await output(box, leave)
            setups = await output(box, f"test ! -e /proc/{agents} && {{ {leave}; }}", private=True)
            await output(box, f"test -e /proc/{setups}", private=True)
            await output(box, f"test ! -e /proc/{setups}")
            assert start.monitor.logs["sandbox.log"].decode().count("Ended the processes") == 2

    @check
    async def test_a_python_that_cant_seal_the_helper_refuses_private_commands(self, start):
        without_ctypes = "import sys; sys.modules['ctypes'] = None; exec(sys.argv[-1])"
        async with start([sys.executable, "-IS", "-c", without_ctypes]) as box:
            with pytest.raises(InfraError, match="ctypes"):
                await box.exec(Command("true", private=True))
            assert await box.exec("true")

    @check
    async def test_a_link_into_proc_reads_nothing_of_the_helper(self, start):
        async with start() as box:
            await output(box, "ln -s /proc/self/environ link")
            assert await box.read_file("link") is None

    @as_root
    @check
    async def test_a_helper_that_is_root_runs_a_command_as_its_user(self, start):
        async with start(workspace="/usr") as box:
            assert await output(box, "id -un > /dev/stdout", user="nobody") == "nobody"
            assert await output(box, "echo $(id -u) $(id -G)", user="1234:5678") == "1234 5678"
            missing = await box.exec(Command("true", user="no-such-user"))
            assert (missing.exit_code, "there is no user 'no-such-user'" in missing.stderr) == (126, True)

    @check
    async def test_having_no_descriptors_left_fails_the_command_and_not_the_sandbox(self, start):
        async with start(["sh", "-c", 'ulimit -n 24; exec "$@"', "sh"]) as box:
            processes = [await box.spawn(Command(["sleep", "300"])) for _ in range(10)]
            result = await box.exec("true")
            assert (result.exit_code, result.stderr) == (126, "could not start a process: Too many open files\n")
            for process in processes:
                await process.kill()
            assert await box.exec("true")

    @check
    async def test_files_around_the_size_of_a_piece_arrive_whole(self, start):
        chance = random.Random(1)
        sizes = [0, 2**21 - 1, 5, 2**21, 2**21 + 1, 2**22, 7]
        files = [File(f"f{index}", chance.randbytes(size)) for index, size in enumerate(sizes)]
        async with start() as box:
            await box.write_files(files)
            assert all([await box.read_file(file.path) == file.data for file in files])

    @check
    async def test_a_write_that_fails_leaves_the_sandbox_usable(self, start):
        async with start() as box:
            with pytest.raises(InfraError, match=r"could not write a file: .*too long"):
                await box.write_file("n" * 300, b"")
            assert await box.exec("true")

    @pytest.mark.slow
    @check
    async def test_a_connection_waits_behind_busy_ones_but_not_behind_idle_ones(self, start):
        async with start(patience=6) as box:
            address = "127.0.0.1", int((await output(box, "echo $http_proxy")).rpartition(":")[2])
            with contextlib.ExitStack() as stack:
                clients = (socket.create_connection(address, 60) for _ in range(wire.MOST_CONNECTIONS + 2))
                *admitted, _, last = map(stack.enter_context, clients)
                for _ in range(8):
                    for client in admitted:
                        client.sendall(b"G")
                    await asyncio.sleep(0.5)
                assert "proxy.log" not in start.monitor.logs
                assert await asyncio.to_thread(last.recv, 1) == b""
                admitted[0].sendall(b"\r\n\r\n")
                assert await asyncio.to_thread(admitted[0].recv, 12) == b"HTTP/1.1 400"
            assert start.monitor.logs["proxy.log"].count(b"200 were open, and most were idle") == 1

    @check
    async def test_a_port_that_cant_be_forwarded_is_named(self, start):
        async with await asyncio.start_server(lambda *_: None, "127.0.0.1", 0) as taken:
            port = taken.sockets[0].getsockname()[1]
            with pytest.raises(InfraError, match=f"could not forward .* port {port}: .* Use another port"):
                async with start(egress=Egress("allow-list", (f"localhost:{port}",))):
                    pass


@pytest.mark.parametrize(
    ("files", "counters"),
    [
        ({"memory.events": "oom 7\noom_kill 2\n", "pids.events": "max 3\n", "cgroup.procs": "{pid}\n"}, (2, 3)),
        ({"memory.events": "oom_kill 2\n", "pids.events": "max 3\n", "cgroup.procs": "0\n"}, (0, 0)),
        ({"memory/memory.oom_control": "oom_kill_disable 0\noom_kill 4\n", "memory/cgroup.procs": "{pid}\n"}, (4, 0)),
        ({"pids/pids.events": "max 5\n", "pids/cgroup.procs": "{pid}\n"}, (0, 5)),
        ({"pids/pids.events": "max 5\n", "pids/cgroup.procs": "{pid}\n", "pids/release_agent": ""}, (0, 0)),
        ({}, (0, 0)),
    ],
)
def test_only_the_sandboxs_own_cgroup_is_counted(tmp_path, files, counters):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text.format(pid=os.getpid()))
    assert cgroup.counters(str(tmp_path)) == counters


class TestFaults(Suite):
    @pytest.mark.parametrize(
        ("argv", "python", "message"),
        [
            (["env"], "no-python3", "did not start: .* status 127. It needs no-python3, version 3.7 or newer"),
            (["no-such-engine"], "python3", "(?s)did not start: .*no-such-engine"),
            (["sh", "-c", "echo no daemon >&2; exit 3"], "python3", "exited with status 3.\nno daemon"),
            (["sh", "-c", "echo Welcome, stranger; cat > /dev/null"], "python3", "sent garbage: b'Welcome, stranger"),
            (["sh", "-c", "exec sleep 300"], "python3", "did not start: its helper gave no sign of life"),
            (["sh", "-c", "exec sleep 300 >&-"], "python3", "did not start: its helper (closed its output|gave no)"),
        ],
    )
    @check
    async def test_a_failed_start_says_why(self, start, argv, python, message):
        with pytest.raises(InfraError, match=message):
            async with start(argv, python=python, patience=0.1 if "sleep" in argv[-1] else 60):
                pass

    @check
    async def test_a_killed_helper_fails_every_waiter_with_the_callers_words(self, start):
        async def explain():
            return "the machine was switched off."

        async with start(name="the box", explain=explain) as box:
            helper = int(await output(box, "echo $PPID"))
            process = await box.spawn(Command("while kill -0 $PPID; do sleep 0.05; done"))
            await box.exec("true")
            waiters = asyncio.gather(
                process.wait(), process.stdout.read(1), process.write(bytes(2**22)), return_exceptions=True
            )
            os.kill(helper, signal.SIGKILL)
            message = "the box was lost: the machine was switched off (its helper was killed by signal 9)."
            assert [(type(error), str(error)) for error in await waiters] == [(SandboxLostError, message)] * 3
            for later in (box.exec("true"), box.read_file("a"), box.write_file("a", b""), box.scan()):
                with pytest.raises(InfraError, match="switched off"):
                    await later
            await process.kill()
            assert (await box.exhausted(), box.egress_record().recorded) == (None, True)

    @pytest.mark.slow
    @check
    async def test_a_hung_helper_is_given_up_and_an_idle_one_is_not(self, start):
        async with start(patience=3) as box:
            helper = int(await output(box, "sleep 3.5; echo $PPID"))
            os.kill(helper, signal.SIGSTOP)
            with pytest.raises(InfraError, match="was lost: its helper gave no sign of life for 3"):
                await box.exec("true")
        assert not os.path.exists(f"/proc/{helper}")

    @pytest.mark.parametrize(
        "reply",
        [
            b"\xff" * 9,
            wire.HEADER.pack(wire.DATA, 5, 2**31),
            [(frame(wire.DATA, 5, bytes(1000)), 3000)],
            frame(wire.DATA, 4, b"on standard input"),
            frame(wire.CREDIT, 4, struct.pack("!I", 1)),
            frame(wire.EXITED, 4, b"?"),
            frame(wire.DONE, 4),
            frame(wire.CONNECTED, 5, bytes(4)),
        ],
        ids=range(8),
    )
    @check
    async def test_a_frame_that_breaks_the_rules_loses_the_sandbox(self, start, reply):
        async with start(impostor(GREETING, reply)) as box:
            process = await box.spawn(Command("true"))
            with pytest.raises(InfraError, match="was lost: its helper sent garbage"):
                await process.wait()

    @pytest.mark.parametrize(
        ("ask", "reply"),
        [
            (lambda box: box.read_file("a", 10), bytes(12)),
            (lambda box: box.scan(), b"../out\0" + b"33188 1\0"),
            (lambda box: box.scan(), b"/etc/passwd\0" + b"33188 1\0"),
            (lambda box: box.scan(), b"a\0many\0"),
            (lambda box: box.scan(), b"a\0" + b"33188\0"),
            (lambda box: box.read_scanned({"a": (0, 0)}, 10), struct.pack("!I", 9) + b"short"),
        ],
        ids=range(6),
    )
    @check
    async def test_a_reply_that_makes_no_sense_loses_the_sandbox(self, start, ask, reply):
        async with start(impostor(GREETING, frame(wire.DONE, 4, reply))) as box:
            with pytest.raises(InfraError, match="was lost: its helper sent garbage"):
                await ask(box)


def test_the_proxys_port_is_never_one_that_the_system_could_give_a_hosts_server(start):
    async def ports():
        async with start() as first, start() as second:
            return {int((await output(box, "echo $https_proxy")).rpartition(":")[2]) for box in (first, second)}

    found = asyncio.run(ports())
    assert len(found) == 2 and max(found) < 32768
