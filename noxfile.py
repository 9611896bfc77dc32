"""`nox` runs the checks and every test. `nox -l` lists the other sessions."""

from pathlib import Path

import nox

nox.options.default_venv_backend = "uv"
nox.options.sessions = ["lint", "tests"]

SOURCE = ["reeval_core", *sorted(str(path.parent) for path in Path("plugins").glob("*/reeval_*/__init__.py"))]


def install(session, *groups):
    session.install("--quiet", "--editable", ".[all]", *(f"--group={group}" for group in groups))


@nox.session
def lint(session):
    """Ruff on everything, strict mypy on the source, and the direction of imports."""
    install(session, "lint", "test")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("mypy", *SOURCE)
    session.run("lint-imports")


@nox.session
def tests(session):
    """Every test. Those that lack an engine, an agent program or a browser skip, and say why."""
    install(session, "test")
    session.run("pytest", "--quiet", "--numprocesses=3", "--dist=worksteal", *session.posargs)


@nox.session
def quick(session):
    """The tests that need nothing but Python and take no time."""
    install(session, "test")
    left_out = "not (slow or engine or agent or browser)"
    session.run("pytest", "--quiet", "--numprocesses=auto", "-m", left_out, *session.posargs)
