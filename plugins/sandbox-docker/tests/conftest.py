import asyncio
import subprocess

import container_engines
import pytest

import reeval_sandbox_docker
from reeval_core.testing import started_sandbox


@pytest.fixture(params=["docker", "podman"])
def engine(request):
    return container_engines.require(request.param)


@pytest.fixture
def make(engine):
    """`docker` or `podman`."""
    return getattr(reeval_sandbox_docker, engine)


@pytest.fixture
def output():
    """Start a sandbox, and give the lines that a command prints in it."""

    async def run(sandbox, command, layout):
        async with started_sandbox(sandbox, layout) as box:
            result = await box.exec(command)
        assert result, result
        return result.stdout.splitlines()

    return lambda sandbox, command, layout=container_engines.LAYOUT: asyncio.run(run(sandbox, command, layout))


@pytest.fixture
def forget():
    """Have images that only this test uses removed after it."""
    images = []
    yield lambda engine, *tags: images.extend((engine, tag) for tag in tags)
    for engine, tag in images:
        # Another test's build may be using its parent layers.
        subprocess.run([engine, "rmi", "--no-prune", tag], capture_output=True)
