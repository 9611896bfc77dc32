"""The command line, as a user meets it."""

import os
import pty
import subprocess
import sys
from collections import Counter

import pytest
from one_eval import write

ARMS = "compare=compare(Environment('plain'), Environment('skilled', skills=[Skill.inline('s', 'S.', '')]))"


def plugin(project, name, entry_points, source=""):
    """Install a distribution that the project's commands see."""
    info = f"site/{name}-1.0.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\nSummary: About {name}.\n"
    project.write({f"{info}/METADATA": metadata, f"{info}/entry_points.txt": entry_points, f"site/{name}.py": source})
    project.env["PYTHONPATH"] = str(project.root / "site")


@pytest.mark.slow
def test_init_writes_a_project_that_runs_and_verifies_at_once(project):
    assert project.reeval("init").exit_code == 0
    ran = project.reeval("run", cwd="evals")
    assert ran.exit_code == 0 and "with-skill helped: +100 points" in ran.stdout
    assert "[20/20]" in ran.stderr and "\x1b" not in ran.stdout + ran.stderr
    assert project.reeval("verify").exit_code == project.reeval("doctor").exit_code == 0
    again = project.reeval("init")
    assert again.exit_code == 2 and "exists already, so nothing was written" in again.stderr
    assert not os.listdir(project.env["TMPDIR"])


def test_the_json_of_run_and_show_is_one_document_with_the_promised_keys(project):
    body = "print('noise'); os.system('echo noise'); c.check('skilled', c.send('Go.').text == 'Yes.')"
    write(project, body, head="print('noise')", harness="with_skill={'text': 'Yes.'}", options=f"{ARMS}, runs=4")
    doc = project.reeval("run", "--json", "--seed", "7").json
    assert doc == project.reeval("show", "--json").json
    assert (doc["format"], doc["status"], doc["seed"], doc["notes"]) == (1, "complete", 7, [])
    cell, attempt = doc["cells"][1], doc["attempts"][0]
    assert (cell["role"], cell["passed"], cell["failed"], cell["infraErrors"], cell["passRate"]) == (
        "variant",
        4,
        0,
        0,
        1,
    )
    assert (cell["lift"]["estimate"], cell["lift"]["verdict"]) == (1, "helped")
    assert cell["lift"]["p"] == pytest.approx(0.028571, abs=1e-6)
    assert {
        "id",
        "eval",
        "cell",
        "case",
        "run",
        "outcome",
        "error",
        "checks",
        "turns",
        "startRetries",
        "egress",
        "timings",
    } < set(attempt)
    assert {"transcript.jsonl", "diff.patch"} <= set(os.listdir(project.root / attempt["dir"]))
    assert {"run.json", "attempts.jsonl", "summary.md"} <= set(os.listdir(project.root / ".reeval/runs" / doc["id"]))


def test_a_mistake_in_the_executor_flag_is_not_blamed_on_the_config(project):
    write(project, "pass")
    assert project.reeval("run", "--executor", "nowhere").stderr.startswith("reeval: unknown executor kind 'nowhere'")


def test_a_dry_run_prints_the_plan_and_its_notes_and_runs_nothing(project):
    write(project, "1 / 0", environment="env={'K': secret('T_KEY', hosts=['a.test'])}", options=ARMS)
    ended = project.reeval("run", "--dry-run")
    assert ended.exit_code == 0 and "20 attempts" in ended.stdout and "T_KEY → a.test" in ended.stdout
    assert not (project.root / ".reeval").exists()


@pytest.mark.parametrize(
    ("files", "args", "message"),
    [
        ({}, ["run"], "there is no config in"),
        ({}, ["run", "--config", "gone.yaml"], "gone.yaml: there is no such config file"),
        ({"reeval.yaml": "", "reeval.toml": ""}, ["run"], "more than one config"),
        ({"reeval.yaml": ""}, ["run"], "no evals found"),
        ({}, ["run", "--runs", "0"], "Invalid value for '--runs'"),
        ({}, ["rn"], "unknown command 'rn'. Did you mean 'run'?"),
    ],
)
def test_a_mistake_is_one_message_and_exit_2(project, files, args, message):
    project.write(files)
    ended = project.reeval(*args)
    assert (ended.exit_code, ended.stdout, ended.stderr.count("\n")) == (2, "", 1)
    assert ended.stderr.startswith("reeval: ") and message in ended.stderr


def test_help_groups_the_commands_by_the_users_questions(project):
    sections = (section.splitlines() for section in project.reeval("--help").stdout.split("\n\n"))
    under = {heading: {line.split()[0] for line in lines} for heading, *lines in sections}
    assert {"tasks", "verify"} <= under["What tasks can I measure on?"]
    assert {"run", "rules", "skill"} <= under["Should I ship this change?"]
    assert {"ablate"} <= under["Which part of it does the work?"]
    assert {"explain", "view"} <= under["Why does it fail?"]
    assert {"doctor", "export"} <= under["Other commands:"]


def naming_its_modules(*arguments, **options):
    script = "import atexit, sys; from reeval_core.cli import main\n"
    script += "atexit.register(lambda: print(*sys.modules, file=sys.stderr)); main()"
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True, **options)


def test_a_run_imports_little_more_than_the_hooks_of_plugins_that_it_does_not_use(project):
    write(project)
    loaded = naming_its_modules("run", cwd=project.root, env=project.env).stderr.splitlines()[-1].split()
    plugins = Counter(name.partition(".")[0] for name in loaded if name.startswith("reeval_"))
    assert {"reeval_harness_chat._hooks", "reeval_sandbox_docker._hooks"} <= set(loaded)
    heavy = {name for name, modules in plugins.items() if modules > 4}
    assert heavy <= {"reeval_core", "reeval_harness_fake", "reeval_sandbox_fake"}
    assert not {"dotenv", "h11", "pathspec", "rich", "structlog"} & set(loaded)


def test_help_imports_no_plugin_and_nothing_heavy():
    ended = naming_its_modules("--help")
    loaded = {name.partition(".")[0] for name in ended.stderr.split()}
    assert "verify" in ended.stdout
    assert not loaded & {"asyncio", "attrs", "cattrs", "dotenv", "pathspec", "rich", "structlog", "yaml"}
    assert {name for name in loaded if name.startswith("reeval")} == {"reeval_core"}


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_report_that_cannot_be_written_is_one_message_and_no_failed_gate(project):
    write(project)
    command = f"exec {sys.executable} -m reeval_core run > /dev/full"
    ended = subprocess.run(command, shell=True, cwd=project.root, env=project.env, capture_output=True, text=True)
    assert (ended.returncode, ended.stderr.splitlines()[-1]) == (3, "reeval: [Errno 28] No space left on device")


def test_a_terminal_gets_live_progress(project):
    write(project, harness="delay_ms=400")
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "reeval_core", "run"]
    ended = subprocess.run(
        command, cwd=project.root, env={**project.env, "TERM": "xterm"}, stderr=theirs, stdout=subprocess.PIPE
    )
    shown = os.read(ours, 65536).decode(errors="replace")
    os.close(ours)
    os.close(theirs)
    assert ended.returncode == 0 and "\x1b[2K" in shown and "1/1" in shown and "[1/1]" not in shown


def test_keep_failed_leaves_the_failed_sandbox_until_clean(project):
    write(project, "c.send('Go.'); assert case", harness="files={'a': 'x'}", options="cases=[True, False]")
    ended = project.reeval("run", "--keep-failed")
    (kept,) = os.listdir(project.env["TMPDIR"])
    assert f"cd {project.env['TMPDIR']}/{kept}/work" in ended.stdout
    project.reeval("clean")
    assert not os.listdir(project.env["TMPDIR"]) and len(os.listdir(project.root / ".reeval/runs")) == 1
    project.reeval("clean", "--keep-runs", "0")
    assert not os.listdir(project.root / ".reeval/runs")


@pytest.mark.slow
def test_a_broken_plugin_harms_only_those_who_choose_it(project):
    plugin(
        project, "broken", "[reeval.harnesses]\nbad = broken:x\n[reeval.hooks]\nbad = broken\n", "raise OSError('boom')"
    )
    write(project)
    assert project.reeval("run").exit_code == 0
    assert "bad" in project.reeval("plugins").stdout
    chosen = project.reeval("run", "--harness", "bad")
    assert chosen.exit_code == 2 and "'bad' from broken 1.0 failed to import (OSError: boom)" in chosen.stderr
    assert project.reeval("doctor").exit_code == 1


def test_two_distributions_that_claim_one_name_are_both_named(project):
    plugin(project, "rival", "[reeval.harnesses]\nfake = rival:x\n")
    project.write({"reeval.yaml": "harness: fake"})
    assert "claimed by both reeval-harness-fake 0.1.0+src and rival 1.0" in project.reeval("run").stderr


@pytest.mark.slow
def test_a_third_party_adds_a_layout_a_command_and_hooks(project):
    source = """
        import click, sys
        from reeval_core import evaluate
        from reeval_core.hooks import hookimpl
        from reeval_core.protocols import Image, Layout

        def layout(): return Layout('mine', Image('debian'), rules_file='MINE.md')
        hello = click.Command('hello', callback=lambda: print('hi'))

        @hookimpl
        def reeval_collect(path):
            if path.suffix == '.task':
                evaluate(path.stem)(lambda c: c.check('rules', c.read_file('MINE.md') == path.read_text()))
                return True
        @hookimpl
        def reeval_run_started(run_dir): print('HOOK started', file=sys.stderr)
        @hookimpl
        def reeval_attempt_finished(result): print('HOOK', result.eval, result.outcome, file=sys.stderr); 1 / 0
        @hookimpl
        def reeval_run_finished(run_dir): print('HOOK', (run_dir / 'summary.md').exists(), file=sys.stderr)
    """
    points = (
        "[reeval.layouts]\nmine = mine:layout\n[reeval.hooks]\nmine = mine\n[reeval.commands]\nhello = mine:hello\n"
    )
    plugin(project, "mine", points, source)
    project.write(
        {
            "reeval.yaml": "harness: {kind: fake, layout: mine}\nenvironment: {sandbox: fake, rules: R}",
            "evals/a.task": "R",
        }
    )
    ended = project.reeval("run")
    assert ended.exit_code == 0
    assert [line for line in ended.stderr.splitlines() if "HOOK" in line] == [
        "HOOK started",
        "HOOK a pass",
        "HOOK True",
    ]
    assert project.reeval("hello").stdout == "hi\n" and "About mine." in project.reeval("--help").stdout


@pytest.mark.slow
@pytest.mark.parametrize(("limit", "lowered"), [("-S", False), ("", True)])
def test_many_attempts_at_once_fit_a_low_limit_on_open_files(project, limit, lowered):
    write(project, "assert c.exec('sleep 0.2')", options="runs=100", config="concurrency=100")
    command = f"ulimit {limit} -n 256; exec {sys.executable} -m reeval_core run"
    ended = subprocess.run(command, shell=True, cwd=project.root, env=project.env, capture_output=True, text=True)
    assert (ended.returncode, "Concurrency was lowered" in ended.stdout) == (0, lowered)
