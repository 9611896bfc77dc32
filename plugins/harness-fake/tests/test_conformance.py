import pytest

from reeval_core.testing import HarnessSuite
from reeval_harness_fake import fake_harness
from reeval_sandbox_fake import fake_sandbox


class TestFakeHarness(HarnessSuite):
    @pytest.fixture
    def harness_for(self):
        return lambda script: fake_harness(script=script)

    @pytest.fixture
    def sandbox(self):
        return fake_sandbox()
