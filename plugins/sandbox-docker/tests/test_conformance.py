from unittest import mock

import container_engines
import pytest

from reeval_core.testing import SandboxSuite
from reeval_sandbox_docker import _sandbox, docker, podman

pytestmark = [pytest.mark.engine, pytest.mark.slow]

IMAGES = {}


@pytest.fixture(autouse=True)
def prepared_once(monkeypatch):
    """Each check is a run of its own, which would look for the image and for leftovers anew. Other tests cover both."""
    find = _sandbox.ContainerSandbox.image

    async def image(sandbox, run, layout):
        if sandbox.kind not in IMAGES:
            IMAGES[sandbox.kind] = await find(sandbox, run, layout)
        return IMAGES[sandbox.kind]

    monkeypatch.setattr(_sandbox.ContainerSandbox, "image", image)
    monkeypatch.setattr(_sandbox, "remove_leftovers", mock.AsyncMock())


@pytest.mark.parametrize("factory", [docker, podman])
class TestContainerSandbox(SandboxSuite):
    @pytest.fixture
    def sandbox(self, factory):
        container_engines.require(factory.__name__)
        return factory()

    @pytest.fixture
    def layout(self):
        return container_engines.LAYOUT
