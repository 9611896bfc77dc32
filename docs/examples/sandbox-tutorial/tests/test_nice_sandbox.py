# docs/examples/sandbox-tutorial/tests/test_nice_sandbox.py
import os

import pytest
from nice_sandbox import nice_sandbox

from reeval_core.testing import SandboxSuite, check


class TestNiceSandbox(SandboxSuite):
    @pytest.fixture
    def sandbox(self):
        return nice_sandbox(niceness=1)

    @check
    async def test_commands_run_at_a_lower_priority(self, box):
        result = await box.exec("nice")
        assert int(result.stdout) == min(os.nice(0) + 1, 19)
