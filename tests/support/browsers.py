"""Chromium, and `reeval view` in a process of its own, for tests and benchmarks."""

import os
import shutil
from contextlib import contextmanager

import pytest

# Playwright turns off most of Chromium's own traffic. With these, no name resolves and no proxy is asked.
_OFFLINE = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server", "--disable-quic"]


@contextmanager
def chromium():
    """The browser on PATH, or the one that REEVAL_TEST_BROWSER names. Skips a test if there is none.

    While it is open, its thread can't call `asyncio.run`.
    """
    names = filter(None, [os.environ.get("REEVAL_TEST_BROWSER"), "chromium", "chromium-browser", "google-chrome"])
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("Chromium is not on PATH; source .ci/browser.sh")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[*_OFFLINE, "--disable-gpu"])


@contextmanager
def served(project, *args):
    """The address of a running `reeval view`."""
    with project.start("view", "--port", "0", *args) as process:
        try:
            url = process.stdout.readline().strip()
            assert url, process.stderr.read()
            yield url
        finally:
            process.kill()
        assert "Traceback" not in (complaints := process.stderr.read()), complaints
