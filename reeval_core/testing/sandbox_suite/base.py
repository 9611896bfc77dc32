"""The fixtures that all of the sandbox checks share."""

import functools
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

import pytest

from reeval_core.protocols import Capability, Layout, Sandbox, StartedSandbox
from reeval_core.testing.checks import Entered, Suite, does_not_apply
from reeval_core.testing.contexts import PLAIN_LAYOUT, started_sandbox

Start = Callable[..., AbstractAsyncContextManager[StartedSandbox]]


def require(sandbox: Sandbox, capability: Capability) -> None:
    if capability not in sandbox.capabilities:
        does_not_apply(f"the sandbox does not declare {capability}")


class SandboxFixtures(Suite):
    @pytest.fixture
    def layout(self) -> Layout:
        """The layout that sandboxes start with. Override it to name another image."""
        return PLAIN_LAYOUT

    @pytest.fixture
    def start(self, sandbox: Sandbox, layout: Layout) -> Start:
        """`started_sandbox`, with the sandbox and the layout filled in."""
        return functools.partial(started_sandbox, sandbox, layout)

    @pytest.fixture
    def box(self, start: Start) -> Entered:
        """In a `check`, a started sandbox."""
        return Entered(start)
