import os
import ssl

import pytest
import trustme

from reeval_core.protocols import Image, Install, Layout, UsageError
from reeval_sandbox_docker import docker, podman
from reeval_sandbox_docker._dockerfiles import stage_starts
from reeval_sandbox_docker._trust import certificates

NO_RECIPE = Layout("cursor", Image("node:24"))
WITH_RECIPE = Layout("pi", Image("node:24", Install("pi", "1", "true")))


@pytest.fixture
def docker_on_path(tmp_path, monkeypatch):
    """A plan starts nothing, so the program need only exist."""
    (tmp_path / "docker").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))


def test_the_id_and_kind_name_the_engine():
    assert [(s.id, s.kind) for s in (docker(), podman(), podman(id="big"))] == [
        ("docker", "docker"),
        ("podman", "podman"),
        ("big", "podman"),
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"image": "a", "dockerfile": "."}, "image and dockerfile each name the image to start from"),
        ({"image": "--privileged"}, "image takes an image's name"),
        ({"base": "a\nRUN b"}, "base takes an image's name"),
        ({"base": ""}, "base takes an image's name"),
        ({"memory": 512}, "at least 32m with its unit"),
        ({"memory": "lots"}, "at least 32m with its unit"),
        ({"memory": "1,5g"}, "at least 32m with its unit"),
        ({"cpus": 0}, "cpus must be at least 0.01"),
        ({"cpus": float("nan")}, "cpus must be at least 0.01"),
        ({"pids": 0}, "pids must be from 8"),
        ({"max_concurrent": 0}, "max_concurrent must be at least 1"),
        ({"user": "a b"}, "user takes a name or an id"),
        ({"user": -1}, "user takes a name or an id"),
        ({"workdir": "app"}, "workdir takes 'image' or an absolute path"),
        ({"workdir": "/a/.."}, "workdir takes 'image' or an absolute path"),
        ({"capabilities": "all"}, "takes 'engine' or a list"),
        ({"install": [" "]}, "install takes shell commands"),
        ({"install": "x" * 10_001}, "over the limit of 10,000 bytes"),
        ({"build_env": {"A B": "1"}}, "build_env takes names"),
        ({"build_env": {"A": "\0"}}, "build_env takes text"),
        ({"build_timeout": "soon"}, "build_timeout takes a duration"),
        ({"memroy": "1g"}, "Did you mean 'memory'?"),
    ],
)
def test_a_bad_option_is_refused_in_the_factorys_name(options, message):
    with pytest.raises(UsageError) as refusal:
        podman(**options)
    assert str(refusal.value).startswith("podman(")
    assert message in str(refusal.value)


@pytest.mark.parametrize("size", ["1536m", "1536M", "1.5g", "1.5 GB", "1.5GiB", "1.5Gi", "1572864k", 1536 * 2**20])
def test_memory_is_read_as_people_write_it(size):
    assert docker(memory=size).limits.memory == 1536 * 2**20


def test_a_dockerfile_is_relative_to_the_file_that_names_it():
    assert str(docker(dockerfile=".").recipe.dockerfile) == os.path.join(os.path.dirname(__file__), "Dockerfile")


def test_the_hosts_variables_are_the_defaults_for_builds(monkeypatch):
    monkeypatch.setenv("REEVAL_BUILD_NETWORK", "host")
    monkeypatch.setenv("REEVAL_BUILD_CA", "/etc/company.pem")
    assert (docker().build.network, str(docker().build.ca)) == ("host", "/etc/company.pem")
    assert docker(build_network="none").build.network == "none"


def test_the_plan_refuses_an_engine_that_is_not_installed(docker_on_path):
    with pytest.raises(UsageError, match=r"no `podman` command on PATH. Install Podman"):
        podman().review(WITH_RECIPE, needs_agent=False)


def test_the_plan_refuses_a_missing_or_wrong_dockerfile(docker_on_path, tmp_path):
    with pytest.raises(UsageError, match="Dockerfile does not exist"):
        docker(dockerfile=tmp_path).review(WITH_RECIPE, needs_agent=False)
    (tmp_path / "compose.yaml").write_text("services: {}")
    with pytest.raises(UsageError, match="has no FROM line"):
        docker(dockerfile=tmp_path / "compose.yaml").review(WITH_RECIPE, needs_agent=False)


def test_the_plan_says_when_the_agent_cannot_be_installed(docker_on_path):
    assert docker().review(NO_RECIPE, needs_agent=False) == [
        "cursor can't be installed in an image, so docker runs the layout's base, node:24"
    ]
    with pytest.raises(UsageError, match=r"Give docker\(\) an image= that has it"):
        docker().review(NO_RECIPE, needs_agent=True)
    assert "must have it already" in docker(install="add-cursor").review(NO_RECIPE, needs_agent=True)[0]
    assert not docker(image="mine").review(NO_RECIPE, needs_agent=True)
    assert not docker().review(WITH_RECIPE, needs_agent=True)


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("# FROM no\nARG V\n  from a AS b\nFROM b", [2, 3]),
        ("FROM \\\n# why\n  a\nRUN echo \\\n\n  from x", [2]),
        ("# escape=`\nFROM a\nWORKDIR c:\\\nFROM `\n b", [1, 4]),
        ("FROM a\nRUN python3 <<'PY'\nfrom os import path\nPY\nFROM b", [0, 4]),
        ("FROM a\nRUN echo $((1 <<2 ))\nFROM b", [0, 2]),
    ],
)
def test_stages_are_found_past_comments_continuations_and_documents(text, lines):
    assert list(stage_starts(text.split("\n"))) == lines


@pytest.mark.parametrize(
    "save",
    [
        lambda ca: ca.cert_pem.bytes(),
        lambda ca: ca.cert_pem.bytes().decode().replace("\n", "\r\n").encode("utf-16"),
        lambda ca: "# Société\n".encode("latin-1") + ca.cert_pem.bytes(),
        lambda ca: ca.private_key_pem.bytes() + ca.cert_pem.bytes(),
        lambda ca: ssl.PEM_cert_to_DER_cert(ca.cert_pem.bytes().decode()),
    ],
    ids=["pem", "utf-16", "latin-1", "with-key", "der"],
)
def test_a_ca_file_gives_its_certificate_and_nothing_else(tmp_path, save):
    ca = trustme.CA()
    (tmp_path / "ca").write_bytes(save(ca))
    assert certificates(tmp_path / "ca") == ca.cert_pem.bytes().decode()


@pytest.mark.parametrize("text", ["", "hello", "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----"])
def test_the_plan_refuses_a_ca_file_without_a_certificate(docker_on_path, tmp_path, text):
    (tmp_path / "ca").write_text(text)
    with pytest.raises(UsageError, match="holds no readable certificate"):
        docker(build_ca=tmp_path / "ca").review(WITH_RECIPE, needs_agent=False)
