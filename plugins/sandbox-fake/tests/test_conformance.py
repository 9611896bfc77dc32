import pytest

from reeval_core.testing import SandboxSuite
from reeval_sandbox_fake import fake_sandbox


class TestFakeSandbox(SandboxSuite):
    @pytest.fixture
    def sandbox(self):
        return fake_sandbox()
