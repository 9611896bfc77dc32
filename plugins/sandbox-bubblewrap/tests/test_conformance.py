import shutil

import pytest

from reeval_core.testing import SandboxSuite
from reeval_sandbox_bubblewrap import bubblewrap

pytestmark = [pytest.mark.engine, pytest.mark.skipif(not shutil.which("bwrap"), reason="bwrap is not installed")]


class TestBubblewrap(SandboxSuite):
    @pytest.fixture
    def sandbox(self):
        return bubblewrap()
