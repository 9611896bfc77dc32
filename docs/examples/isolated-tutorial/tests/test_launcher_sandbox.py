# docs/examples/isolated-tutorial/tests/test_launcher_sandbox.py
from pathlib import Path

import pytest
import yaml
from launcher_sandbox import launcher_sandbox

from reeval_core.testing import SandboxSuite


class TestLauncherSandbox(SandboxSuite):
    @pytest.fixture
    def sandbox(self):
        config = yaml.safe_load((Path(__file__).parents[1] / "reeval.yaml").read_text())
        return launcher_sandbox(config["environment"]["sandbox"]["command"])
