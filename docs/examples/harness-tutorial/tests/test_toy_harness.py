# docs/examples/harness-tutorial/tests/test_toy_harness.py
import pytest
from toy_harness import toy_harness

from reeval_core.testing import HarnessSuite
from reeval_sandbox_fake import fake_sandbox


class TestToyHarness(HarnessSuite):
    unsupported = ("mcp", "write")

    @pytest.fixture
    def harness_for(self):
        return lambda script: toy_harness(script=script)

    @pytest.fixture
    def sandbox(self):
        return fake_sandbox()
