"""Conformance suites and fixtures for plugin authors. Needs pytest."""

import pytest

# pytest shows the values of a failed assert only in modules that it is told of before their import.
pytest.register_assert_rewrite(*(f"{__name__}.{name}" for name in ("probes", "sandbox_suite")))

from reeval_core.testing.checks import check  # noqa: E402
from reeval_core.testing.contexts import RecordingMonitor, attempt_context, started_sandbox  # noqa: E402
from reeval_core.testing.project import Completed, Project, project  # noqa: E402
from reeval_core.testing.sandbox_suite import SandboxSuite  # noqa: E402

__all__ = [
    "Completed",
    "Project",
    "RecordingMonitor",
    "SandboxSuite",
    "attempt_context",
    "check",
    "project",
    "started_sandbox",
]
