"""A run as a library call: from a script, threads, an event loop and a notebook."""

import asyncio
import csv
import ctypes
import gc
import io
import linecache
import os
import signal
import subprocess
import sys
import textwrap
import threading
import weakref
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest
from one_eval import alive, wait_until, write
from two_arms import commit

from reeval_core import Config, Environment, UsageError, evaluate, git, group, load_result, run_evals, run_evals_async
from reeval_core.planning import workspace_cache
from reeval_harness_fake import fake_harness
from reeval_sandbox_fake import fake_sandbox

SCRIPT = """
    from reeval_core import *
    from reeval_harness_fake import fake_harness
    from reeval_sandbox_fake import fake_sandbox

    config = Config(harness=fake_harness(text="Hello"), environment=Environment("env", sandbox=fake_sandbox()))

    @evaluate("greets", cases=["quick", "slow"])
    def greets(c, case):
        assert c.send("Greet.").text == "Hello"
        if case == "slow":
            c.exec(f"echo $$ > {here('pid')}; until [ -e {here('go')} ]; do sleep 0.05; done")
"""


def config_of(text="Hello", **sandbox):
    return Config(harness=fake_harness(text=text), environment=Environment("env", sandbox=fake_sandbox(**sandbox)))


@evaluate("greets", tags="short")
def greets(c):
    c.check("polite", c.send("Greet.").text == "Hello")
    c.note("words", 1)


def held_eval(folder):
    """Its second case waits for a file called `go`."""

    @evaluate("held", cases=[False, True])
    def held(c, case):
        if case:
            c.exec(f"echo $$ > {folder}/pid; until [ -e {folder}/go ]; do sleep 0.05; done")

    return held


def pid_in(folder):
    wait_until(lambda: (folder / "pid").exists() and (folder / "pid").read_text())
    return (folder / "pid").read_text()


def test_objects_give_the_usual_record_and_its_result(project):
    result = run_evals(config_of(), [greets], root=project.root, runs=3)
    assert (result.exit_code, result.to_dict()["totals"]["passed"]) == (0, 3)
    assert result.to_dict() == project.reeval("show", "--json").json == load_result(root=project.root).to_dict()
    assert result.rows() == load_result(result.path).rows() == load_result(result.id, root=project.root).rows()
    table = list(csv.DictReader(io.StringIO(project.reeval("show", "--csv").stdout)))
    assert [list(row) for row in result.rows()] == [list(row) for row in table]
    assert [(row["run"], row["check:polite"], row["note:words"]) for row in result.rows()] == [
        (run, True, 1) for run in (1, 2, 3)
    ]
    assert run_evals(config_of("Go away"), greets, root=project.root).exit_code == 1


def test_paths_and_objects_mix_and_flags_are_keywords(project, monkeypatch):
    write(project, options="cases=['a', 'b']", config="profiles={'many': {'runs': 4}}")
    monkeypatch.chdir(project.root)

    def ran(*given, **flags):
        return [(row["eval"], row["case"]) for row in run_evals(*given, **flags).rows()]

    assert ran() == ran("reeval.config.py", "evals") == ran(config_of()) == [("one", "0"), ("one", "1")]
    assert ran(None, ["evals/one.eval.py", greets], tag="short") == ran(None, greets) == [("greets", None)]
    assert ran(case="1", profile="many", filters=["one"], harness="fake") == [("one", "1")] * 4
    planned = run_evals(dry_run=True, seed=5)
    assert planned.to_dict() == project.reeval("run", "--dry-run", "--json", "--seed", "5").json


def test_one_function_can_be_several_evals_and_groups_apply(tmp_path):
    def body(c):
        return "called"

    with group("outer", runs=2):
        first, second = evaluate("a")(body), evaluate("b")(evaluate("c")(body))
    assert first(None) == "called" and first.__name__ == "body"
    assert [row["eval"] for row in run_evals(config_of(), first, root=tmp_path).rows()] == ["outer › a"] * 2
    assert len(run_evals(config_of(), [first, second], root=tmp_path).rows()) == 6


@pytest.mark.parametrize(
    ("evals", "flags", "message"),
    [
        (lambda c: None, {}, "a function with @evaluate"),
        ("greets", {}, "no such eval file or folder"),
        ([], {}, "no evals were given"),
        ([greets, greets], {}, "same name"),
        (greets, {"run": 3}, "Did you mean 'runs'"),
        (greets, {"runs": 0}, "runs must be at least 1"),
        (greets, {"runs": "3"}, "takes a whole number"),
        (greets, {"executor": "dask"}, "Give paths"),
    ],
)
def test_a_mistake_is_a_usage_error_and_writes_nothing(tmp_path, evals, flags, message):
    with pytest.raises(UsageError, match=message):
        run_evals(config_of(), evals, root=tmp_path, **flags)
    assert not os.listdir(tmp_path)


def process_state():
    subreaper = ctypes.c_int()
    ctypes.CDLL(None).prctl(37, ctypes.byref(subreaper), 0, 0, 0)
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)]
    modules = {name for name in sys.modules if name.startswith("_reeval")}
    return sys.stdout, sys.stderr, handlers, list(sys.meta_path), list(sys.path), modules, subreaper.value


def test_it_prints_nothing_and_leaves_nothing_in_the_process(project, capfd):
    write(project, "import helper; assert c.exec(helper.COMMAND)")
    project.write({"evals/helper.py": "COMMAND = 'true'", "evals/old_eval.py": ""})
    before, files, during = process_state(), os.listdir("/proc/self/fd"), []
    result = run_evals(
        None, [project.root / "evals", evaluate("looks")(lambda c: during.append(process_state()))], root=project.root
    )
    assert (result.exit_code, capfd.readouterr()) == (0, ("", ""))
    assert process_state() == before and during[0][:3] == before[:3]
    assert len(os.listdir("/proc/self/fd")) <= len(files)
    assert "old_eval.py is not collected" in result.warnings[0]


def test_progress_and_logs_go_to_stderr_when_asked_for(tmp_path, capfd):
    run_evals(config_of(), greets, root=tmp_path, progress=True, verbose=True)
    out, err = capfd.readouterr()
    assert out == "" and "[1/1] pass  greets" in err and "stage='body'" in err
    run_evals(config_of(), greets, root=tmp_path)
    assert capfd.readouterr() == ("", "")


def test_runs_in_several_threads_go_at_once_and_keep_apart(project):
    together = threading.Barrier(4, timeout=60)
    project.write({f"{n}/evals/helper.py": f"N = {n}" for n in range(4)})
    source = "from reeval_core import *\nimport helper\nevaluate('own')(lambda c: c.note('n', helper.N))"
    project.write({f"{n}/evals/own.eval.py": source for n in range(4)})

    @evaluate("meets")
    def meets(c):
        together.wait()
        server = c.exec("setsid sleep 600 > /dev/null 2>&1 & echo $!").stdout
        c.note("server", int(server))
        together.wait()
        assert all(c.exec("true") for _ in range(5)) and alive(server)

    def run(n):
        return run_evals(config_of(), [project.root / f"{n}/evals", meets], root=project.root, runs=1).rows()

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(run, range(4)))
    assert [(own["note:n"], met["outcome"]) for own, met in results] == [(n, "pass") for n in range(4)]
    assert not any(alive(met["note:server"]) for _, met in results)


def test_both_forms_work_inside_a_running_loop(tmp_path):
    async def main():
        waiting = asyncio.ensure_future(run_evals_async(config_of(), held_eval(tmp_path), root=tmp_path))
        await asyncio.to_thread(pid_in, tmp_path)
        blocking = run_evals(config_of("Go away"), greets, root=tmp_path)
        (tmp_path / "go").touch()
        return (await waiting).exit_code, blocking.exit_code

    assert asyncio.run(main()) == (0, 1)


def test_cancelling_ends_the_sandboxes_and_leaves_a_record_that_resumes(project):
    config, held = config_of(dir=project.root / "boxes"), held_eval(project.root)

    async def main():
        running = asyncio.ensure_future(run_evals_async(config, held, root=project.root, concurrency=1))
        pid = await asyncio.to_thread(pid_in, project.root)
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running
        assert not alive(pid) and not os.listdir(project.root / "boxes")

    asyncio.run(main())
    cut = load_result(root=project.root).to_dict()
    assert (cut["status"], cut["running"], cut["totals"]["passed"]) == ("interrupted", False, 1)
    assert "Give them again: run_evals(config, evals, resume=" in project.reeval("run", "--resume").stderr
    (project.root / "go").touch()
    whole = run_evals(config, held, root=project.root, resume=cut["id"]).to_dict()
    assert (whole["id"], whole["exitCode"], whole["attempts"][0]) == (cut["id"], 0, cut["attempts"][0])


def test_resuming_sees_a_changed_prompt_or_helper_but_not_a_list_of_results(tmp_path):
    def declared(prompt, suffix):
        replies = []

        def ask(c):
            return c.send(prompt + "!" if suffix else prompt)

        return evaluate("e")(lambda c: replies.append(ask(c).text))

    first = declared("Go", suffix=False)
    run_evals(config_of(), first, root=tmp_path)
    for same in (first, declared("Go", suffix=False)):
        assert run_evals(config_of(), same, root=tmp_path, resume=True).exit_code == 0
    for changed in (declared("Stop", suffix=False), declared("Go", suffix=True), evaluate("e")(lambda c: None)):
        with pytest.raises(UsageError, match=r'the eval "e" .* changed'):
            run_evals(config_of(), changed, root=tmp_path, resume=True)


def test_a_body_may_collect_its_results_in_a_dict(tmp_path):
    replies, by_case, counts = {}, defaultdict(list), Counter()

    @evaluate("collects", cases=["a", "b"])
    def collects(c, case):
        replies[case] = c.send("Greet.").text
        by_case[case].append(1)
        counts[case] += 1

    run_evals(config_of(), collects, root=tmp_path)
    assert len(run_evals(config_of(), collects, root=tmp_path, extend=True, runs=2).rows()) == 4
    assert (replies, by_case["a"], counts["b"]) == ({"a": "Hello", "b": "Hello"}, [1, 1], 2)


def test_a_changed_run_of_objects_advises_a_call_and_no_command(tmp_path):
    run = run_evals(config_of(), greets, root=tmp_path)
    with pytest.raises(UsageError, match=rf"run_evals\(\.\.\., reuse='{run.id}'\)"):
        run_evals(config_of(text="Bye"), greets, root=tmp_path, resume=True)


def test_a_path_may_start_at_the_home(project, monkeypatch):
    monkeypatch.setenv("HOME", str(project.root))
    project.write({"reeval.yaml": YAML, "a.eval.py": "from reeval_core import *\nevaluate('a')(lambda c: None)"})
    run = run_evals("~/reeval.yaml", "~/a.eval.py", root="~/records")
    assert run.path.is_relative_to(project.root / "records") and load_result(root="~/records").id == run.id


def test_a_run_holds_nothing_in_the_cache_once_it_has_returned(project, tmp_path, monkeypatch):
    monkeypatch.setenv("REEVAL_CACHE", str(tmp_path / "cache"))
    commit(project, {"a.txt": "a"})
    environment = Environment("env", sandbox=fake_sandbox(), workspace=git(project.root / "repo"))
    gc.disable()
    try:
        run_evals(Config(harness=fake_harness(text="Hello"), environment=environment), greets, root=tmp_path)
        entries = workspace_cache.cached()
        assert entries and all(map(workspace_cache.free, entries))
    finally:
        gc.enable()


def test_a_second_cancellation_still_waits_for_the_sandboxes(tmp_path):
    async def cancel_twice():
        running = asyncio.ensure_future(run_evals_async(config_of(), held_eval(tmp_path), root=tmp_path))
        pid = await asyncio.to_thread(pid_in, tmp_path)
        while running.cancel():
            await asyncio.sleep(0)
        return running.cancelled(), alive(pid), load_result(root=tmp_path).summary.record.running

    assert asyncio.run(cancel_twice()) == (True, False, False)


def test_a_script_stops_on_ctrl_c_and_its_run_of_files_resumes_from_the_command_line(project):
    project.write(
        {"main.py": "import reeval_core\nreeval_core.run_evals('mine.py', 'mine.py', concurrency=1)", "mine.py": SCRIPT}
    )
    with subprocess.Popen(
        [sys.executable, "main.py"],
        cwd=project.root,
        env=project.env,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as script:
        pid = pid_in(project.root)
        script.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in script.communicate()[1]
    assert not alive(pid) and not os.listdir(project.env["TMPDIR"])
    project.write({"go": ""})
    assert project.reeval("run", "--resume", "--json").json["totals"]["passed"] == 2


def test_python_that_drops_asserts_is_refused(project):
    project.write({"main.py": textwrap.dedent(SCRIPT) + "run_evals(config, greets)"})
    ended = subprocess.run([sys.executable, "-O", "main.py"], cwd=project.root, capture_output=True, text=True)
    assert "python -O drops the asserts" in ended.stderr


@pytest.mark.slow
def test_a_notebook_runs_interrupts_and_resumes(project):
    from jupyter_client import KernelManager

    manager = KernelManager(connection_file=str(project.root / "kernel.json"), ip="127.0.0.1")
    manager.start_kernel(cwd=project.root, env={**project.env, "PATH": os.environ["PATH"]})
    client = manager.client()

    def cell(source):
        shown = []
        client.execute_interactive(source, timeout=120, output_hook=lambda message: shown.append(message["content"]))
        return [each.get("text") or each.get("ename") for each in shown if "text" in each or "ename" in each]

    try:
        client.start_channels()
        client.wait_for_ready(120)
        assert cell(textwrap.dedent(SCRIPT)) == []
        assert cell("print(run_evals(config, greets, case='0').exit_code, end='')") == ["0"]
        interrupter = threading.Thread(target=lambda: (pid_in(project.root), manager.interrupt_kernel()))
        interrupter.start()
        assert cell("run_evals(config, greets, concurrency=1)") == ["KeyboardInterrupt"]
        assert not alive(pid_in(project.root))
        project.write({"go": ""})
        resume = "result = await run_evals_async(config, greets, resume=True)"
        assert cell(f"{resume}\nprint([row['outcome'] for row in result.rows()], end='')") == ["['pass', 'pass']"]
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


YAML = "harness: {kind: fake, text: Hello}\nenvironment: {name: env, sandbox: {kind: fake}}\n"

LISTS_FILES = """
    from reeval_core import *

    @evaluate("lists", environment=Environment("copy", files={".": directory(FOLDER)}, env=ENV))
    def lists(c):
        assert c.exec("find . -type f").stdout.split() in (["./reeval.yaml"], ["./work.txt"])
"""


def test_a_record_kept_elsewhere_leaves_the_project_its_keys_and_evals(project, tmp_path_factory):
    key = "{'K': secret('T_KEY')}"
    source = LISTS_FILES.replace("FOLDER", "'..'").replace("ENV", key)
    project.write({"reeval.yaml": YAML, ".env": "T_KEY=abcdefghijkl", "evals/a.eval.py": source})
    elsewhere = tmp_path_factory.mktemp("records")
    result = run_evals(project.root / "reeval.yaml", project.root / "evals", root=elsewhere)
    [row] = result.rows()
    assert row["message"] is None and row["outcome"] == "pass"
    assert (elsewhere / row["dir"]).parent.parent == result.path and not (project.root / ".reeval").exists()
    assert run_evals(root=elsewhere, extend="latest", runs=2).to_dict()["totals"]["passed"] == 2


def test_a_folder_of_evals_that_is_copied_goes_without_them(project):
    project.write({"a.eval.py": LISTS_FILES.replace("FOLDER", "'.'").replace("ENV", "{}"), "work.txt": ""})
    assert run_evals(config_of(), project.root, root=project.root).exit_code == 0


def test_a_folder_of_evals_that_a_body_copies_goes_without_them(project):
    source = """
        from reeval_core import *

        @evaluate("lists")
        def lists(c):
            c.write_file(".", directory("."))
            assert c.exec("find . -type f").stdout.split() == ["./work.txt"]
    """
    project.write({"a.eval.py": source, "work.txt": ""})
    assert [row["message"] for row in run_evals(config_of(), project.root, root=project.root).rows()] == [None]


def test_the_agent_gets_neither_the_script_nor_the_evals_that_it_names(project, tmp_path_factory):
    named = "from reeval_core import evaluate\nevaluate('other')(lambda c: None)"
    run = f"print(run_evals(config, [lists, 'mine'], root={str(tmp_path_factory.mktemp('records'))!r}).exit_code)"
    script = textwrap.dedent(SCRIPT + LISTS_FILES.replace("FOLDER", "'.'").replace("ENV", "{}")) + run
    project.write({"main.py": script, ".env": "A=b", "mine/a.eval.py": named, "mine/answers.csv": "", "work.txt": ""})
    printed = subprocess.check_output([sys.executable, "main.py"], cwd=project.root, env=project.env, text=True)
    assert printed == "0\n"


def test_a_second_run_sees_an_edit_to_a_helper_on_the_path(project, monkeypatch):
    source = "from reeval_core import evaluate\nimport t_checks\nevaluate('e')(lambda c: c.note('n', t_checks.N))"
    project.write({"reeval.yaml": YAML, "evals/a.eval.py": source, "t_checks.py": "from t_words import N"})
    monkeypatch.syspath_prepend(project.root)
    for number in (1, 22):
        project.write({"t_words.py": f"N = {number}"})
        assert run_evals(root=project.root).rows()[0]["note:n"] == number
    assert not [file for file in linecache.cache if file.startswith(str(project.root))]


def test_a_path_that_gives_no_config_or_no_evals_is_named(project):
    project.write({"mine/checks.py": ""})
    with pytest.raises(UsageError, match="mine: there are no evals here"):
        run_evals(config_of(), [greets, project.root / "mine"], root=project.root)
    with pytest.raises(UsageError, match="this is a folder"):
        run_evals(project.root, greets)


@pytest.mark.parametrize(
    "source",
    [
        "class A:\n def go(self, c): c.send('WORD')\nbody = A().go",
        "class A:\n def __init__(self, p): self.p = p\n def go(self, c): c.send(self.p)\nbody = A('WORD').go",
        "class A:\n @staticmethod\n def p(): return 'WORD'\nbody = lambda c: c.send(A.p())",
        "class A:\n @property\n def p(self): return 'WORD'\nbody = lambda c: c.send(A().p)",
        "class A:\n def __call__(self, c): c.send('WORD')\nclass B(A): pass\nbody = B()",
        "def body(c, *, prompt='WORD'): c.send(prompt)",
        "import functools\nbody = functools.partial(lambda c, **flags: c.send(str(flags)), WORD=True)",
        "class A:\n def add(self, text): return text + 'WORD'\na = A()\nbody = lambda c: c.send(a.add('Say '))",
        "body = wrapped(lambda c: c.send('WORD'))",
        "import argparse\nargs = argparse.Namespace(prompt='WORD')\nbody = lambda c: c.send(args.prompt)",
        "import datetime\nday = datetime.date(2025, 1, len('WORD'))\nbody = lambda c: c.send(str(day))",
        "state = {'prompt': 'WORD'}\ndef body(c): state.update({}); c.send(state['prompt'])",
        "import threading\nlock, prompt = threading.Lock(), 'WORD'\ndef body(c):\n with lock: c.send(prompt)",
    ],
)
def test_resuming_sees_a_change_to_any_kind_of_body(tmp_path, source):
    def declared(word):
        scope = {"__name__": "script", "__file__": str(tmp_path / "script.py"), "evaluate": evaluate}
        scope["wrapped"] = lambda body: lambda c: body(c)
        exec(source.replace("WORD", word) + "\ndeclared = evaluate('e')(body)", scope)
        return scope["declared"]

    run_evals(config_of(), declared("go"), root=tmp_path)
    assert run_evals(config_of(), declared("go"), root=tmp_path, resume=True).exit_code == 0
    with pytest.raises(UsageError, match=r'the eval "e" in script.py changed'):
        run_evals(config_of(), declared("stop"), root=tmp_path, resume=True)


@pytest.mark.parametrize("passes", [True, False])
def test_an_attempt_s_memory_is_freed_without_waiting_for_the_collector(tmp_path, passes):
    journals, alive_at_start = [], []

    @evaluate("holds")
    def holds(c):
        alive_at_start.append(sum(journal() is not None for journal in journals))
        journals.append(weakref.ref(c._journal))
        assert bool(c.send("Greet.") and c.exec("true")) == passes

    gc.disable()
    try:
        rows = run_evals(config_of(), holds, root=tmp_path, runs=12, concurrency=1).rows()
    finally:
        gc.enable()
    assert {row["outcome"] for row in rows} == {"pass" if passes else "fail"}
    assert max(alive_at_start) <= 2
