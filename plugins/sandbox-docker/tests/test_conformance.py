import container_engines
import pytest

from reeval_core.testing import SandboxSuite
from reeval_sandbox_docker import docker, podman

pytestmark = [pytest.mark.engine, pytest.mark.slow]


@pytest.mark.parametrize("factory", [docker, podman])
class TestContainerSandbox(SandboxSuite):
    @pytest.fixture
    def sandbox(self, factory):
        container_engines.require(factory.__name__)
        return factory()

    @pytest.fixture
    def layout(self):
        return container_engines.LAYOUT
