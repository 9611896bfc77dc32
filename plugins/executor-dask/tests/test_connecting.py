"""The local cluster, and TLS."""

import signal
import socket
import ssl

import psutil
import pytest
import trustme
from dask_clusters import Cluster

pytestmark = pytest.mark.slow


def test_a_local_cluster_is_private_and_uses_the_projects_secrets(study):
    (study.root.parent / "outside.txt").write_text("rules")
    study.write(
        """
        environment = Environment("e", env={"KEY": secret("API_KEY")}, rules=Path("../../outside.txt"))

        @evaluate("held", runs=6, environment=environment)
        def _(c):
            assert c.exec("test $KEY = $(echo yekeht | rev)")
            hold(c)
        """,
        "executor=dask_executor(workers=2), concurrency=6",
        {".env.local": "API_KEY=thekey"},
    )
    process = study.start(None)
    assert len({runner for _, runner, _ in study.held(6)}) == 2
    ports = [c.laddr for c in psutil.Process(process.pid).net_connections() if c.status == psutil.CONN_LISTEN]
    assert [port.ip for port in ports] == ["127.0.0.1"] * 3  # The scheduler and two workers: no HTTP.
    for port in ports:
        with pytest.raises(OSError, match=r"CERTIFICATE_REQUIRED|EOF|reset"):
            without_a_certificate = ssl._create_unverified_context()
            with without_a_certificate.wrap_socket(socket.create_connection(port)) as connection:
                if not connection.recv(1):
                    raise ConnectionResetError("reset")
    study.go()
    document, stderr = study.finish(process)
    assert [attempt["outcome"] for attempt in document["attempts"]] == ["pass"] * 6
    assert all(line.startswith(("Dask: 2 workers, 6 slots", "Run ", "[")) for line in stderr.splitlines()), stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_local_cluster_ends_with_its_coordinator(study, number):
    study.write("evaluate('held', runs=4)(hold)")
    process = study.start("dask", "--concurrency", "1")
    [(_, *pids)] = study.held(1)
    process.send_signal(number)
    _, stderr = process.communicate(timeout=120)
    study.wait_for_end(*pids)
    assert (process.returncode, "Traceback" in stderr) == (130 if number == signal.SIGINT else -number, False)
    if number == signal.SIGKILL:
        study.project.reeval("clean")
    assert not list((study.root.parent / "tmp").iterdir())


def tls_settings(folder, authority, issuer):
    folder.mkdir()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    issuer.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "own.pem")
    prefix = "DASK_DISTRIBUTED__COMM__"
    roles = {f"{prefix}TLS__{role}__CERT": str(folder / "own.pem") for role in ("SCHEDULER", "WORKER", "CLIENT")}
    return {f"{prefix}REQUIRE_ENCRYPTION": "True", f"{prefix}TLS__CA_FILE": str(folder / "ca.pem"), **roles}


def test_dasks_own_tls_settings_apply(study, guard, tmp_path):
    authority = trustme.CA()
    good = tls_settings(tmp_path / "good", authority, authority)
    stranger = tls_settings(tmp_path / "stranger", authority, trustme.CA())
    study.write(
        "evaluate('a')(lambda c: mark('ran', worker()))",
        "executor=dask_executor(os.environ.get('ADDRESS'), wait=os.environ.get('WAIT', '30s'))",
    )
    with Cluster(tmp_path, {**guard, **good}, protocol="tls") as cluster:
        cluster.add_workers({"only": {}})
        assert cluster.address.startswith("tls://127.0.0.1:")
        for settings in ({}, stranger):
            refused = study.run(None, env={**settings, "ADDRESS": cluster.address, "WAIT": "0.5s"})
            assert refused.exit_code == 2
            assert "could not connect" in refused.stderr and "Traceback" not in refused.stderr
            assert "object at 0x" not in refused.stderr
        assert study.run(f"dask:{cluster.address}", env=good).exit_code == 0
    assert study.marks("ran") == [["only"]]
