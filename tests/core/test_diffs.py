"""A turn's diff covers what changed during it, and `git apply` takes it."""

import base64
import json
import os
import random
import subprocess

import pytest
from one_eval import run

from reeval_core.running.patch import patch
from reeval_core.running.snapshot import Change, Version
from reeval_core.toolkit import count_changed_lines


def apply(folder, text):
    variables = {**os.environ, "GIT_CEILING_DIRECTORIES": str(folder.parent)}
    subprocess.run(
        ["git", "apply", "-"], input=text.encode(), cwd=folder, env=variables, check=True, capture_output=True
    )


def test_each_turn_sees_only_its_own_changes(project):
    script = [
        [{"exec": "echo 1 > a; rm old"}],
        [{"exec": "echo 2 > a; chmod +x same; mkdir node_modules; : > node_modules/x"}],
    ]
    body = """
        assert c.send('One.').changed_files == ['a', 'old']
        c.write_file('hidden', 'x'); c.exec('echo x > by-check')
        second = c.send('Two.')
        assert second.changed_files == ['a', 'same'] and '-1\\n+2\\n' in second.diff
    """
    result = run(project, body, harness=f"script={script}", environment="files={'old': 'o', 'same': 's'}").passed()
    whole = (result.folder / "diff.patch").read_text()
    assert "@@ -0,0 +1 @@\n+2\n" in whole and "hidden" not in whole and "new mode 100755" in whole


def test_a_rewrite_with_the_same_size_and_time_is_seen_and_a_touch_is_not(project):
    script = [[{"exec": "cp -p a ../t; printf 2 > a; touch -r ../t a; touch b"}]]
    body = "time.sleep(0.05); assert c.send('Go.').changed_files == ['a']"
    run(project, body, harness=f"script={script}", environment="files={'a': '1', 'b': '1'}").passed()


def test_binary_files_links_and_odd_names_are_recorded_whole(project):
    script = [[{"exec": r"""printf '\000\377' > bin; ln -s bin link; echo x > "$(printf 'odd\n\377"')" """}]]
    result = run(project, harness=f"script={script}").passed()
    lines = map(json.loads, (result.folder / "changes.jsonl").read_text().splitlines())
    stored = {line["path"]: (line["file"], base64.b64decode(line["base64"])) for line in lines}
    assert stored == {"bin": ("file", b"\0\xff"), "link": ("link", b"bin"), 'odd\n\udcff"': ("file", b"x\n")}
    assert "Binary files /dev/null and b/bin differ" in (result.folder / "diff.patch").read_text()


def test_a_huge_file_is_named_without_its_content(project):
    script = [[{"exec": "head -c 17000000 /dev/zero > big"}], [{"exec": "true"}], [{"exec": "echo >> big"}]]
    body = "assert [c.send('Go.').changed_files for _ in range(3)] == [['big'], [], ['big']]"
    assert "too large" in (run(project, body, harness=f"script={script}").passed().folder / "diff.patch").read_text()


@pytest.mark.parametrize("seed", range(3))
def test_git_apply_turns_the_old_files_into_the_new(tmp_path, seed):
    chance = random.Random(seed)

    def content():
        pieces = ["a\n", "b\n", "c\r\n", "\n", "é\n", "d", "\f", "-- x\n"]
        return None if chance.random() < 0.15 else "".join(chance.choices(pieces, k=chance.randrange(30))).encode()

    pairs = {chance.choice(["a", "a b", "é", 'q"', "d/e"]) + str(n): (content(), content()) for n in range(60)}
    pairs = {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}
    (tmp_path / "d").mkdir()
    for name, (old, _) in pairs.items():
        if old is not None:
            (tmp_path / name).write_bytes(old)
    apply(tmp_path, patch(Change(n, *(None if c is None else Version("file", c) for c in p)) for n, p in pairs.items()))
    found = {name: (tmp_path / name).read_bytes() if (tmp_path / name).exists() else None for name in pairs}
    assert found == {name: new for name, (_, new) in pairs.items()}


@pytest.mark.slow
def test_a_long_repetitive_file_gets_a_correct_diff(tmp_path):
    chance = random.Random(0)
    old, new = ("".join(f"{chance.randrange(150)}\n" for _ in range(20_000)) for _ in range(2))
    (tmp_path / "a").write_text(old)
    apply(tmp_path, patch([Change("a", Version("file", old.encode()), Version("file", new.encode()))]))
    assert (tmp_path / "a").read_text() == new
    assert count_changed_lines("x\n" * 20_000, "x\n" * 9000 + "y\n" + "x\n" * 10_999) == (1, 1)
