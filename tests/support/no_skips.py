"""With REEVAL_NO_SKIPS set, a test that lacks its engine, agent program or browser fails."""

import os

import pytest


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    needs_setup = any(item.get_closest_marker(name) for name in ("engine", "agent", "browser"))
    if report.skipped and needs_setup and os.environ.get("REEVAL_NO_SKIPS"):
        reason = str(report.longrepr)
        if "does not apply" not in reason:
            report.outcome, report.longrepr = "failed", f"skipped under REEVAL_NO_SKIPS: {reason}"
    return report
