"""`load_cases`: files as people save them, and a message with the line for those that are unclear."""

import csv
import functools
import gzip
import io
import json
import random
from pathlib import Path

import pytest

from reeval_core import UsageError, load_cases
from reeval_core.authoring import case_files
from reeval_core.authoring.case_files import documents, rows, tables

packed = functools.partial(gzip.compress, mtime=0)  # The time would get into the tests' ids.

WANTED = {"a1": 'Write "café", then; stop', "007": "Two\nlines "}
COMMAS = 'id,prompt\na1,"Write ""café"", then; stop"\n007,"Two\nlines "\n'
SEMICOLONS = 'id;prompt\na1;"Write ""café"", then; stop"\n007;"Two\nlines "\n'
TABS = 'id\tprompt\na1\tWrite "café", then; stop\n007\t"Two\nlines "\n'
LIST = [{"id": key, "prompt": prompt} for key, prompt in WANTED.items()]
LINES = "".join(json.dumps(row) + "\n" for row in LIST)
YAML = '- id: a1\n  prompt: Write "café", then; stop\n-\n- id: 007\n  prompt: "Two\\nlines "\n'

FORMS = {
    "plain.csv": COMMAS,
    "bom.csv": COMMAS.encode("utf-8-sig"),
    "windows.CSV": COMMAS.replace("\n", "\r\n"),
    "old-mac.csv": COMMAS.replace("\n", "\r"),
    "semicolons.csv": SEMICOLONS,
    "hint.csv": "sep=;\n" + SEMICOLONS,
    "unicode-text.txt": TABS.encode("utf-16"),
    "no-mark.tsv": TABS.encode("utf-16-be"),
    "tabs.csv": TABS,
    "commas.tsv": COMMAS,
    "empty-rows.csv": "\n,\n" + COMMAS.replace("\n007", "\n\n,\n  \n007") + ",\n\n",
    "padded-title.csv": "Prompts for March;\n" + SEMICOLONS,
    "title.csv": "Prompts for March\n\n" + COMMAS,
    "title-with-comma.csv": "Prompts, March\n\n" + SEMICOLONS,
    "title-with-pipes.csv": "Prompts for March\n" + SEMICOLONS.replace("d;", "d|").replace(';"', '|"'),
    "upper.csv": COMMAS.replace("id,prompt", "ID,Prompt "),
    "spaced.csv": COMMAS.replace("id,", "id, ").replace("a1,", "a1, ").replace("007,", " 007 , "),
    "spare-columns.csv": COMMAS.replace("prompt\n", "prompt,,\n").replace('"\n', '",,\n'),
    "pandas.csv": "," + COMMAS.replace("a1", "0,a1").replace("007", "1,007"),
    "joined.csv": COMMAS.replace("007", "id,prompt\n007"),
    "joined-marks.csv": COMMAS.replace("007", '\ufeff"ID","Prompt"\n007'),
    "joined-marks.jsonl": "".join(f"\ufeff{json.dumps(row)}\n" for row in LIST),
    "packed.csv.gz": packed(COMMAS.encode()),
    "list.json": json.dumps(LIST, indent=2).encode("utf-16"),
    "wrapped.json": json.dumps({"version": 1, "tags": ["x"], "data": LIST}),
    "evals.json": json.dumps({"authors": [{"name": "x"}], "evals": LIST}),
    "lines.json": LINES,
    "lines.jsonl": "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
    "array.jsonl": json.dumps(LIST),
    "packed.jsonl.gz": packed(LINES.encode()),
    "unpacked-by-a-browser.jsonl.gz": LINES,
    "list.yaml": YAML,
    "wrapped.yml": "cases:\n" + YAML,
}


@pytest.fixture
def load(tmp_path):
    def load(name, content, **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_cases(tmp_path / name, **options)

    return load


@pytest.mark.parametrize("key", ["id", None])
@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_cases(load, name, key):
    cases = load(name, FORMS[name], key=key)
    assert [(key, row["prompt"], len(row)) for key, row in cases.items()] == [(*pair, 2) for pair in WANTED.items()]


@pytest.mark.parametrize(
    ("name", "content", "options", "wanted"),
    [
        ("a.csv", "prompt\nOne\n\nTwo; three\n", {}, {"0": {"prompt": "One"}, "1": {"prompt": "Two; three"}}),
        ("a.csv", "My list\n\nprompt\nOne\n", {"key": "prompt"}, {"One": {"prompt": "One"}}),
        ("a.csv", "Sums\nn,total\n1.10,1e3\n", {"key": "N"}, {"1.10": {"n": "1.10", "total": "1e3"}}),
        ("a.csv", 'A "title\nx,y\n1,2\n', {"header_line": 2}, {"0": {"x": "1", "y": "2"}}),
        ("a.csv", "Exported,2025-03-01\n\nid,x\n1,2\n", {"key": "id"}, {"1": {"id": "1", "x": "2"}}),
        ("a.csv", "x,y\n1,a;id\n2,b;c\n", {}, {"0": {"x": "1", "y": "a;id"}, "1": {"x": "2", "y": "b;c"}}),
        ("a.csv", "x,y\n\n1,2\n3,4\n", {}, {"0": {"x": "1", "y": "2"}, "1": {"x": "3", "y": "4"}}),
        ("a.csv", "id,x\na: b,1\nc: d,2\n", {}, {"a: b": {"id": "a: b", "x": "1"}, "c: d": {"id": "c: d", "x": "2"}}),
        ("a.csv", "prompt;;\nOne;;\n", {}, {"0": {"prompt": "One"}}),
        ("a.csv", "q,a\nx,1\ny,2\n\nw,4\n", {"key": "q"}, {q: {"q": q, "a": a} for q, a in ("x1", "y2", "w4")}),
        ("a.csv", "_id,id,p\n1,2,3\n", {}, {"2": {"_id": "1", "id": "2", "p": "3"}}),
        ("a.csv", "cases\n\nid,x\n1,2\n", {}, {"1": {"id": "1", "x": "2"}}),
        ("a.csv", "Made,today\nid,x,y\n1,2,3\n", {}, {"1": {"id": "1", "x": "2", "y": "3"}}),
        ("a.csv", "x,y\nid,2\n", {}, {"0": {"x": "id", "y": "2"}}),
        ("a.csv", "a,b;c\n1,2;3\n", {"delimiter": ";"}, {"0": {"a,b": "1,2", "c": "3"}}),
        ("a.csv", "id,x,y\n1,2\n", {}, {"1": {"id": "1", "x": "2", "y": ""}}),
        ("a.csv", b"id,x\n1,caf\xe9\n", {"encoding": "cp1252"}, {"1": {"id": "1", "x": "café"}}),
        ("a.tsv", 'id\tx\n1\t"Hi" she said\n', {}, {"1": {"id": "1", "x": '"Hi" she said'}}),
        ("a.dat", "id,x\n1,a\u2028b\n", {"format": "csv"}, {"1": {"id": "1", "x": "a\u2028b"}}),
        ("a.jsonl", '{"id": 4, "turns": [{"a": null}]}', {}, {"4": {"id": 4, "turns": [{"a": None}]}}),
        ("a.json", '{"a": [{"x": 1}], "b": [{"x": 2}]}', {"under": "b"}, {"0": {"x": 2}}),
        ("a.json", '[{"id": 12.0}]', {}, {"12": {"id": 12.0}}),
        ("a.yaml", "defaults: {x: 1}\ncases: {one: {x: 2}}\n", {}, {"one": {"x": 2}}),
        ("a.yaml", "one: {x: 1}\ncases: {x: 2}\n", {}, {"one": {"x": 1}, "cases": {"x": 2}}),
        ("a.csv", "By,me\nOn,Monday\n\nid,x\n1,2\n", {"key": "id"}, {"1": {"id": "1", "x": "2"}}),
        ("a.yaml", "one: {x: no}\ntwo: {x: 2}\n", {}, {"one": {"x": "no"}, "two": {"x": 2}}),
    ],
)
def test_rows_are_as_written(load, name, content, options, wanted):
    assert load(name, content, **options) == wanted


@pytest.mark.parametrize(
    ("name", "content", "options", "line", "words"),
    [
        ("a.csv", 'Title\n\nid,x\na,"1\n2"\nb,3\n a,4\n', {}, 7, "duplicate key 'a', first given on line 4"),
        ("a.jsonl", '{"id": 1}\n\n{"id": "1"}\n', {}, 3, "duplicate key '1', first given on line 1"),
        ("a.json", '{"n": [1],\n"evals": [\n{"id": 1},\nnull,\n{"id": 1}]}', {}, 5, "first given on line 3"),
        ("a.json", '[{"x": 1},\n{"y": {"x": 1,\n"x": 2}}]', {}, 1, "duplicate key 'x' in one object"),
        ("a.yaml", "cases:\n- id: a\n- id: b\n- id: a\n", {}, 4, "duplicate key 'a', first given on line 2"),
        ("a.yaml", "- id: 1.10\n", {}, 1, "Put it in quotes"),
        ("a.csv", "id,x\n1,2\n,3\n", {}, 3, "id is empty"),
        ("a.csv", "task_id,x\n1,2\n", {"key": "task"}, 2, "task_id"),
        ("a.jsonl", '{"id": 1}\n{"x": 2}\n', {}, 2, "has no 'id'"),
        ("a.csv", "id,Prompt,prompt\n1,2,3\n", {}, 1, "the same name"),
        ("a.csv", "a,b;c\n1,2;3\n", {}, 1, "delimiter="),
        ("a.csv", "prompt\nHello, world\nBye, now\n", {}, 2, "no name in the header on line 1"),
        ("a.csv", "prompt\n\nHello, world\nBye, now\n", {}, 3, "no name in the header on line 1"),
        ("a.csv", "prompt,\nfirst,a\nsecond,b\nthird,c\n", {}, 2, "column 2, which has no name"),
        ("a.csv", "Sums,\nx,y\n1,2\n", {}, 2, "If that line is a title, give header_line="),
        ("a.csv", "# Source: me\n# Day: 1\nprompt\nSay hi\n", {}, 1, "could be line 1 or line 3"),
        ("a.csv", "code\n\na;b\nc;d\n", {}, 1, "could be line 1 or line 3"),
        ("a.csv", "Sums\nBy me\nToday\n\nx|y\n1|2\n", {}, 1, "could be line 1 or line 5"),
        ("a.csv", "Exported,2025-03-01\n\nid,x\n1,2\n", {}, 1, "could be line 1 or line 3"),
        ("a.csv", "x,y\n1,2\nx,y\n3,4\n", {}, 3, "repeats the header"),
        ("a.csv", "x,y\n1,2\n3,4\n\nTotal,6\n", {}, 5, "may be a note"),
        ("a.csv", "x,y\n1,2\n\n3,4\n\n,6\n", {}, 6, "may be a note"),
        ("a.csv", "x,y\n1,2\n\nSumme:,2\n", {}, 4, "may be a note"),
        ("a.csv", "id,label\nID,Label\nb,c\n", {}, 2, "repeats the header"),
        ("a.csv", ",lang,prompt\nr1,id,halo\nr2,en,hi\n", {}, 2, "column 1, which has no name"),
        ("a.csv", "lang,prompt,\nid,halo,note\nen,hi,\n", {}, 2, "column 3, which has no name"),
        ("a.csv", "prompt,\nid,x\nb,y\n", {}, 2, "column 2, which has no name"),
        ("a.csv", "command\nid|wc\nps|wc\n", {}, 1, "could be line 1 or line 2"),
        ("a.csv", "id,x\n1,2\nNote: checked, in March\n", {}, 3, "reads like a note"),
        ("a.csv", "id,x\n1,2\nHard ones,\n3,4\n", {}, 3, "reads like a note"),
        ("a.json", '{"input": "Hi", "turns": [{"x": 1}]}', {}, 1, "single case in a list"),
        ("a.json", '{"messages": [{"role": "user"}]}', {}, 1, "single case in a list"),
        ("a.yaml", "prompt: Hi\nsteps: [{id: 1}]\n", {}, 1, "single case in a list"),
        ("a.json", '{"cases": {\n"a": {},\n"b":\n3}}', {}, 3, "each case is a mapping"),
        ("a.csv", "My list\n\nprompt\nOne\n", {}, 1, "could be line 1 or line 3"),
        ("a.csv", "lang,x\nen,Hi\n\nid,Halo\nfr,Salut\n", {}, 1, "could be line 1 or line 4"),
        ("a.json", '{"id": {"0": "a", "1": "b"}, "x": {"0": 1, "1": 2}}', {}, 1, 'orient="records"'),
        ("a.csv", "id,x\n1,Hello, world\n", {}, 2, "text in column 3"),
        ("a.csv", "id,x\n1,Hello\nworld\n", {}, 3, "one cell"),
        ("a.csv", "id,x\n1,2\n,\nTotal,\n", {}, 4, "may be a note"),
        ("a.csv", 'id,x\n1,"open\n2,3\n', {}, 2, "never closed"),
        ("a.csv", '"id,x\n1,2\n', {}, 1, "never closed"),
        ("a.csv", "id,x\n1,2\n", {"header_line": 9}, 9, "no header"),
        ("a.csv", b"id,x\n1,caf\xe9\n", {}, 2, "Save the file as UTF-8"),
        ("a.csv", "id,x\n1,2\n", {"encoding": "klingon"}, None, "encoding="),
        ("a.csv", "id,x\n", {}, None, "no cases"),
        ("a.csv", ",\n,\n", {}, None, "no cases"),
        ("a.json", " \n", {}, None, "no cases"),
        ("a.yaml", "# none yet\n", {}, None, "no cases"),
        ("a.json", '[{"id": 1},]', {}, 1, "trailing commas"),
        ("a.json", '[\n// first\n{"id": 1}]', {}, 2, "no comments"),
        ("a.json", "```json\n[]\n```", {}, 1, "fence"),
        ("a.json", '[\n"a prompt"]', {}, 2, "each case is a mapping"),
        ("a.json", '{"a": [{"x": 1}], "b": [{"x": 2}]}', {}, 1, "under="),
        ("a.json", '{"id": 1, "turns": [{"x": 1}]}', {}, 1, "single case in a list"),
        ("a.json", "[]", {"delimiter": ";"}, None, "for tables"),
        ("deep.json", "[" * 51 + "]" * 51, {}, 1, "limit of 50 levels"),
        ("deeper.json", "[" * 200_000, {}, 1, "limit of 50 levels"),
        ("long.json", "[" + "9" * 5000 + "]", {}, 1, "too long"),
        ("wide.csv", "id" + ",x" * 1000 + "\n1", {}, 1, "1,000 columns"),
        ("a.xlsx", b"PK\x03\x04\xff", {}, None, "Save the sheet as CSV"),
        ("a.dat", "id\n1\n", {}, None, "format="),
        ("a.csv.gz", packed(COMMAS.encode())[:-9], {}, None, "cut short"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_fault_is_reported_with_its_file_and_line(load, name, content, options, line, words):
    with pytest.raises(UsageError) as caught:
        load(name, content, **options)
    assert words in caught.value.message
    assert (caught.value.file.name, caught.value.line) == (name, line)


@pytest.mark.parametrize(
    ("content", "column", "values"),
    [
        (
            "command\n\nls | wc\ncat x | sort\ngit log | head\n",
            "command",
            ["ls | wc", "cat x | sort", "git log | head"],
        ),
        ("command\nid | wc\nls | wc\n", "command", ["id | wc", "ls | wc"]),
        ("sql\nid;ls\n", "sql", ["id;ls"]),
        ("command\nls\nid\npwd\n", "command", ["ls", "id", "pwd"]),
        ("prompt\nfix a|b\nfix c\n", "prompt", ["fix a|b", "fix c"]),
        ("prompt\nfix a;b\nfix c\td\n", "prompt", ["fix a;b", "fix c\td"]),
        ("prompt\nfix a|b\nfix c|d\n", "prompt", ["fix a|b", "fix c|d"]),
        ("code\n\na=1;b=2\nc=3;d=4\n", "code", ["a=1;b=2", "c=3;d=4"]),
        ("Expected Output\nyes\n7\n", "Expected Output", ["yes", "7"]),
        (",language,text\n0,id,Halo\n1,fr,Salut\n", "language", ["id", "fr"]),
        ("this|that\na\nb\n", "this|that", ["a", "b"]),
        ("text,label\nINPUT,x\nText,Label\nfoo,bar\n", "text", ["INPUT", "Text", "foo"]),
    ],
)
def test_a_valid_table_is_read_as_written(load, content, column, values):
    assert [row[column] for row in load("a.csv", content).values()] == values


def test_a_name_is_found_in_another_case_or_spacing(load):
    row = load("a.csv", "ID,Expected Output\n1,yes\n")["1"]
    assert list(row) == ["ID", "Expected Output"]
    assert (row["expected_output"], row.get("expectedOutput"), row.get("other", 3)) == ("yes", "yes", 3)
    assert "id" in row
    with pytest.raises(KeyError, match="Expected Output"):
        row["Expected Outptu"]


def test_a_cell_may_be_longer_than_the_csv_modules_limit(load):
    before = csv.field_size_limit()
    assert len(load("a.csv", f"id,x\n1,{'y' * (before + 1)}\n")["1"]["x"]) == before + 1
    assert csv.field_size_limit() == before


@pytest.mark.parametrize(
    ("module", "limit", "name", "content"),
    [
        (case_files, "MAX_BYTES", "a.csv", "x" * 2001),
        (case_files, "MAX_BYTES", "bomb.csv.gz", packed(b"x" * 100_000)),
        (documents, "MAX_CASES", "a.jsonl", "{}\n" * 2001),
        (rows, "MAX_CASES", "a.json", json.dumps([{}] * 2001)),
        (documents, "MAX_JSON_MARKS", "a.json", "[" + "{}," * 1001 + "never parsed"),
        (tables, "MAX_CASES", "a.csv", "x\n" + "1\n" * 2001),
        (tables, "MAX_CELLS", "a.csv", "x,y,z\n" + "1,2\n" * 700),
        (tables, "MAX_LINES", "a.csv", "x" + "\n" * 2001),
    ],
    ids=["bytes", "gzip", "objects", "items", "marks", "rows", "cells", "lines"],
)
def test_limits(load, monkeypatch, module, limit, name, content):
    monkeypatch.setattr(module, limit, 2000)
    with pytest.raises(UsageError, match="over the limit"):
        load(name, content)


def test_whatever_the_csv_module_writes_comes_back(load):
    dice = random.Random(6)
    for _ in range(300):
        names = ["id", *(f"c{n}" for n in range(dice.randint(1, 3)))]
        table = [
            [f"k{n}", *("".join(dice.choices(["id", *'a,;\t|"\n é'], k=dice.randint(0, 6))) for _ in names[1:])]
            for n in range(dice.randint(1, 4))
        ]
        text = io.StringIO()
        csv.writer(text, delimiter=dice.choice(",;\t|")).writerows([names, *table])
        assert load("a.csv", text.getvalue()) == {row[0]: dict(zip(names, row, strict=True)) for row in table}


@pytest.mark.slow
def test_the_manuals_example_runs_each_row_of_a_file_beside_it(project):
    example = (Path(__file__).parents[2] / "docs/cases.md").read_text().split("```")[1].removeprefix("text")
    project.write({
        "reeval.yaml": "harness: {kind: fake}\nenvironment: {name: plain, sandbox: {kind: fake}}\n",
        "evals/prompts.csv": "Prompts;;\nID;Prompt;Expected\nhello;Say hello;Done\nbye;Say bye;Bye\n".encode("utf-16"),
        "evals/rows.eval.py": example,
    })  # fmt: skip
    attempts = project.reeval("run", "--json").json["attempts"]
    assert {a["case"]: a["outcome"] for a in attempts} == {"hello": "pass", "bye": "fail"}

    project.write({"evals/prompts.csv": "id,prompt\na,1\na,2\n"})
    refused = project.reeval("run")
    assert refused.exit_code == 2
    assert refused.stderr.startswith("reeval: evals/prompts.csv:3: duplicate key 'a'")


def test_a_space_before_a_quote_never_splits_the_quoted_text(tmp_path):
    (tmp_path / "cases.csv").write_text('id,prompt,note\n1, "a, b"\n')
    with pytest.raises(UsageError, match=r"cases\.csv:2: a space before a quote"):
        load_cases(tmp_path / "cases.csv", key="id")
