"""The manual's examples work, and its links and flags exist."""

import re
import shutil
from pathlib import Path

import click
import pytest

from reeval_core.cli import _reeval
from reeval_core.toolkit.processes import HOST_VARIABLES
from reeval_core.workflows import load_project, make_plan, run_plan

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCKS = [
    pytest.param(found[1], found[2], id=f"{page.name}:{text.count(chr(10), 0, found.start()) + 1}")
    for page in PAGES
    for text in [page.read_text()]
    for found in re.finditer(r"^```(python|yaml|toml)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
]
# What examples name beside the skill-lift project's own files.
FILES = {"starter/README.md": "# Starter"}


@pytest.mark.parametrize(("language", "text"), BLOCKS)
def test_an_example_loads_and_runs_where_it_needs_only_fakes(project, language, text):
    first, _, rest = text.partition("\n")
    if named := re.fullmatch(r"# (docs/examples/\S+)", first):
        assert (ROOT / named[1]).read_text() in (text, rest)  # The example's own test runs it.
        return
    shutil.copytree(
        ROOT / "docs/examples/skill-lift", project.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*")
    )
    is_config = language != "python" or "config = " in text
    config = "reeval.config.py" if language == "python" else f"example.{language}"
    if is_config:
        project.write({"evals/greet.eval.py": "from reeval_core import *\nevaluate('e')(lambda c: c.send('Go.'))"})
    project.write({**FILES, config if is_config else "evals/greet.eval.py": text})
    loaded = load_project(project.root / config)
    assert loaded.evals
    if not re.search(r"docker|podman|bubblewrap|dask|reeval_agent|harbor", text):
        attempts = run_plan(make_plan(loaded)).summary.record.attempts
        assert {attempt.error.kind for attempt in attempts if attempt.error} <= {"check", "assertion"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


def test_the_manual_names_every_command_and_flag_and_no_other_flag_of_run():
    manual, context = "".join(page.read_text() for page in PAGES), click.Context(_reeval)
    for name in _reeval.list_commands(context):
        assert f"`{name}" in (ROOT / "docs/runs.md").read_text()
        flags = [flag for parameter in _reeval.get_command(context, name).params for flag in parameter.opts]
        assert [flag for flag in flags if flag.startswith("--") and flag not in manual] == []
    synopsis = (ROOT / "docs/runs.md").read_text().split("```")[1]
    real = {flag for parameter in _reeval.get_command(context, "run").params for flag in parameter.opts}
    assert set(re.findall(r"--[a-z-]+", synopsis)) <= real


def test_the_manual_lists_the_host_variables_that_commands_get():
    assert [name for name in HOST_VARIABLES if f"`{name}`" not in (ROOT / "docs/fakes.md").read_text()] == []
