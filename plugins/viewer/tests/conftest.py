from contextlib import ExitStack

import pytest
from browsers import chromium, served

from reeval_core.testing import Project
from reeval_core.toolkit import host_variables

PATIENCE_MS = 60_000


@pytest.fixture(scope="module")
def browser():
    """For one module only, since other tests' `asyncio.run` can't work while Playwright's loop is open."""
    with chromium() as found:
        yield found


@pytest.fixture(scope="module")
def expect(browser):
    from playwright.sync_api import expect

    expect.set_options(timeout=PATIENCE_MS)
    return expect


@pytest.fixture(scope="module")
def window(browser):
    """A tab opens much faster than a window, which closes with its last tab."""
    context = browser.new_context(viewport={"width": 1280, "height": 800})
    context.new_page()
    return context


@pytest.fixture
def page(window):
    """A page that fails its test on a script's error, a breach of its policy, or a request to another address."""
    with window.new_page() as page:
        page.set_default_timeout(PATIENCE_MS)
        page.problems, requested = [], []
        page.on("pageerror", lambda error: page.problems.append(error.stack))
        page.on("console", lambda said: "Failed to load resource" in said.text or page.problems.append(said.text))
        page.on("request", lambda request: requested.append(request.url))
        yield page
        assert page.problems == []
        assert [url for url in requested if not url.startswith(("http://127.0.0.1:", "file:", "data:"))] == []


@pytest.fixture(scope="module")
def shared_project(tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    return Project(root, {**host_variables(), "HOME": str(root), "PYTHONUTF8": "1"})


@pytest.fixture(scope="module")
def both_forms(shared_project):
    """Gives the addresses of the shared project's latest run, by form."""

    def start():
        file = shared_project.root / "report" / "run.html"
        written = shared_project.reeval("view", "--html", str(file))
        assert written.exit_code == 0, written.stderr
        return {"served": stack.enter_context(served(shared_project)), "file": file.as_uri()}

    with ExitStack() as stack:
        yield start
