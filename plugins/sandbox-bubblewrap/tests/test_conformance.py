import pytest
from isolation_support import NEEDS_BWRAP

from reeval_core.testing import SandboxSuite
from reeval_sandbox_bubblewrap import bubblewrap

pytestmark = [pytest.mark.slow, *NEEDS_BWRAP]


class TestBubblewrap(SandboxSuite):
    @pytest.fixture
    def sandbox(self):
        return bubblewrap()
