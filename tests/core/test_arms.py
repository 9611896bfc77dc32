"""An arm lacks what only another is meant to have, wherever it would come from."""

import json
import shlex

import pytest
from one_eval import plan_of, refusal, refusal_of_written, run, run_written, write
from two_arms import HOUSE, OLD_HOUSE, OTHER, WITH_HOUSE, plan_arms, run_arms, write_arms

from reeval_core.toolkit import HostProcesses

OWN_COPY = "~/.claude/skills/house/SKILL.md"
FIXTURE = "files={'.': directory('repo')}"
RULES = "# House\n\nGreet with the word Ahoy.\n"


def by_setup(files):
    """An environment whose setup writes these files, so that no plan can see them."""
    steps = [f"mkdir -p $(dirname {path}); printf %s {shlex.quote(text)} > {path}" for path, text in files.items()]
    return f"setup={'; '.join(steps)!r}"


def test_every_copy_of_the_variants_skill_is_left_out_of_the_plan(project):
    copies = {
        ".claude/skills/house/SKILL.md": HOUSE,
        ".claude/skills/house/notes/old.md": "",
        ".claude/skills/moved/SKILL.md": OLD_HOUSE,
        ".claude/skills/renamed/SKILL.md": HOUSE.replace("name: house", "name: home"),
        ".agents/skills/team/house/skill.md": "It has no front matter.",
        "web/.claude/skills/house/SKILL.md": HOUSE.encode("utf-16"),
    }
    project.write({f"repo/{path}": text for path, text in {**copies, ".claude/skills/other/SKILL.md": OTHER}.items()})
    shared = f"files={{'.': directory('repo'), '~/.codex/skills/house/SKILL.md': {HOUSE!r}}}"
    baseline, variant, notes = plan_arms(project, "", WITH_HOUSE, shared=shared)
    assert baseline == [".claude/skills/other/SKILL.md"]
    assert variant == [*baseline, OWN_COPY]
    assert "The arms differ in the skill 'house', so the copy in .claude/skills/moved is left out." in notes


@pytest.mark.parametrize(
    ("link", "target", "left"),
    [
        (".claude/skills/house", "../../lib/house", ["lib/house/SKILL.md"]),
        (".claude/skills", "../lib", [".claude/skills"]),
    ],
)
def test_a_skill_is_found_through_a_link(project, link, target, left):
    project.write({"repo/lib/house/SKILL.md": HOUSE, "repo/lib/other/SKILL.md": OTHER})
    (project.root / "repo" / link).parent.mkdir(parents=True)
    (project.root / "repo" / link).symlink_to(target)
    baseline, _, notes = plan_arms(project, "", WITH_HOUSE, shared=FIXTURE)
    assert baseline == [*left, "lib/other/SKILL.md"]
    assert ("could come across it in lib/house" in notes) == ("lib/house/SKILL.md" in left)


def test_a_skill_placed_in_a_linked_folder_keeps_its_neighbours(project):
    project.write({"repo/.agents/skills/other/SKILL.md": OTHER, "repo/.claude/settings.json": "{}"})
    (project.root / "repo/.claude/skills").symlink_to("../.agents/skills")
    variant = "skills=[Skill.local('../house', placement='workspace')]"
    assert run_arms(project, "", variant, shared=FIXTURE, probe="ls .claude/skills/") == (
        ["other"],
        ["house", "other"],
        "",
    )


def test_each_arm_has_its_own_version_of_a_skill_and_no_other_variants_skill(project):
    project.write({"old/SKILL.md": OLD_HOUSE, "other/SKILL.md": OTHER})
    project.write({"repo/.claude/skills/house/SKILL.md": HOUSE + "Third.", "repo/.claude/skills/other/SKILL.md": OTHER})
    arms = "skills=[Skill.local('../old')]", WITH_HOUSE, "skills=[Skill.local('../other')]"
    probe = "cat .claude/skills/*/* ~/.claude/skills/*/* 2>/dev/null | grep -e Say -e Fold"
    assert run_arms(project, *arms, shared=FIXTURE, probe=probe)[:3] == (["Say Hello."], ["Say Ahoy."], ["Fold twice."])


@pytest.mark.parametrize(
    ("arms", "shared"),
    [
        ((f"files={{'.claude/skills/house/SKILL.md': {OLD_HOUSE!r}}}", WITH_HOUSE), ""),
        (
            ("", "env={'A': 'b'}"),
            f"skills=[Skill.local('house')], files={{'.claude/skills/house/SKILL.md': {HOUSE!r}}}",
        ),
    ],
    ids=["the baseline's own version", "a skill that both arms name"],
)
def test_a_copy_that_is_meant_to_be_there_stays(project, arms, shared):
    baseline, _, notes = run_arms(project, *arms, shared=f"setup='true', {shared}")
    assert ".claude/skills/house/SKILL.md" in baseline and notes == ""


def test_what_setup_and_prepare_bring_is_removed_before_the_agent_starts(project):
    shared = by_setup(
        {
            "~/.agents/skills/any-name/SKILL.md": HOUSE,
            "~/.claude/CLAUDE.md": RULES,
            "web/.claude/skills/other/SKILL.md": OTHER,
        }
    )
    prepare = f"prepare=lambda c: c.write_file('my app/.claude/skills/house/SKILL.md', {OLD_HOUSE!r})"
    baseline, variant, notes = run_arms(project, "", f"{WITH_HOUSE}, rules={RULES!r}", shared=shared, options=prepare)
    assert baseline == ["web/.claude/skills/other/SKILL.md"]
    assert set(variant) == {*baseline, OWN_COPY, "CLAUDE.md", "~/.claude/CLAUDE.md"}
    assert "the copy in ~/.agents/skills/any-name is left out" in notes
    assert "~/.claude/CLAUDE.md holds another arm's rules, so it is left out of 'a'." in notes


def test_a_link_to_the_arms_own_skill_is_no_other_copy(project):
    shared = "setup='mkdir -p ~/.claude/skills ~/.agents; ln -s ~/.claude/skills ~/.agents/skills'"
    assert run_arms(project, "", WITH_HOUSE, shared=shared)[1:] == (["~/.agents/skills", OWN_COPY], "")


def test_nothing_is_removed_through_a_link_that_leaves_the_sandbox(project):
    project.write({"mine/house/SKILL.md": HOUSE})
    write_arms(project, f"setup='mkdir .claude; ln -s {project.root}/mine .claude/skills'", WITH_HOUSE)
    attempts = run_written(project, concurrency=1).attempts
    assert {attempt["outcome"] for attempt in attempts} == {"infra_error"}
    assert "a link leads out of the sandbox" in attempts[0]["error"]["message"]
    assert (project.root / "mine/house/SKILL.md").read_text() == HOUSE


@pytest.mark.parametrize("source", ["files", "setup"])
def test_rules_false_takes_away_every_rules_file_and_nothing_else(project, source):
    rules = ["CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", ".claude/CLAUDE.md", ".claude/rules/deep/a.md"]
    rules += [
        "web/app/CLAUDE.md",
        "web/.claude/rules/b.md",
        "~/CLAUDE.md",
        "~/.claude/CLAUDE.md",
        "~/.claude/rules/c.md",
    ]
    others = [".claude/skills/other/AGENTS.md", "GEMINI.md", "docs/agents.md", "~/notes/CLAUDE.md"]
    files = {path: f"This is {path}." for path in rules + others}
    shared = f"files={files}" if source == "files" else by_setup(files)
    baseline, variant, notes = run_arms(project, "rules=False", "", shared=shared)
    assert (set(baseline), set(variant), notes) == (set(others), set(files), "")


def test_rules_false_works_in_data_and_outside_a_comparison(project):
    write(project, "assert c.exec('ls -A').stdout == 'a.txt\\n'")
    (project.root / "reeval.config.py").unlink()
    environment = {"sandbox": "fake", "files": {"AGENTS.md": "x", "a.txt": "y"}, "rules": False}
    project.write({"reeval.yaml": json.dumps({"harness": "fake", "environment": environment})})
    run_written(project).passed()


@pytest.mark.parametrize(("rules", "message"), [("'no'", "For no rules, write False"), ("True", "or False")])
def test_other_spellings_of_no_rules_are_refused(project, rules, message):
    assert message in refusal(project, environment=f"rules={rules}")


def test_a_rules_file_that_an_inherited_rules_false_would_take_is_refused(project):
    write_arms(project, "", "files={'CLAUDE.md': 'Be brief.'}", shared="rules=False")
    assert "in 'b': rules=False would take away the CLAUDE.md in its files" in refusal_of_written(project)


def test_the_plan_names_rules_files_that_would_add_to_the_lift(project):
    shared = f"files={ {'CLAUDE.md': 'x', 'CLAUDE.local.md': 'y', 'AGENTS.md': RULES} }"
    *_, notes = plan_arms(project, "rules=False", f"rules={RULES!r}", shared=shared)
    assert "Besides its rules, 'b' has CLAUDE.local.md, which 'a' lacks too." in notes


@pytest.mark.parametrize(
    ("path", "text", "stays", "note"),
    [
        ("CLAUDE.md", RULES.replace("\n", " \r\n"), False, "holds another arm's rules"),
        ("AGENTS.md", RULES, False, "holds another arm's rules"),
        ("CLAUDE.md", f"{RULES}And more.", True, "already has every line"),
        ("CLAUDE.md", "Greet with the word Ahoy.\n# House", True, "already has every line"),
        ("CLAUDE.md", "# House", True, None),
        ("docs/style.md", RULES, True, None),
    ],
    ids=["the same", "another name", "trimmed", "reordered", "extended", "no rules file"],
)
def test_the_baseline_loses_a_rules_file_only_if_it_is_the_variants(project, path, text, stays, note):
    baseline, _, notes = plan_arms(project, "", f"rules={RULES!r}", shared=f"files={{{path!r}: {text!r}}}")
    assert baseline == ([path] if stays else [])
    assert note in notes if note else "another arm" not in notes


def test_none_takes_away_a_file_or_folder_that_a_directory_brought(project):
    project.write({"repo/docs/deep/a.md": "", "repo/docs.txt": "", "repo/src/old/b.txt": ""})
    gone = "files={'docs': None, 'src/old/b.txt': None}, setup='touch docs'"
    assert run_arms(project, gone, "", shared=FIXTURE, probe="find . | sort")[0] == [".", "./docs", "./docs.txt"]


@pytest.mark.parametrize(
    ("servers", "refused"),
    [
        ({"docs": {"command": "any"}}, True),
        ({"wiki": {"command": "python3", "args": ["docs.py"]}}, True),
        ({"wiki": {"command": "python3", "args": ["wiki.py"]}}, False),
        ({"docs": {"command": "any", "disabled": True}}, False),
        (["not", "a", "mapping"], False),
    ],
)
def test_settings_that_give_the_baseline_the_variants_server_are_refused(project, servers, refused):
    shared = f"files={{'.mcp.json': {json.dumps({'mcpServers': servers})!r}}}"
    write_arms(project, "", "mcp={'docs': Mcp.stdio('python3', 'docs.py')}", shared=shared)
    if refused:
        assert "in 'a': .mcp.json gives it the MCP server 'docs'" in refusal_of_written(project)
    else:
        assert plan_of(project).manifest.notes == ()


def test_a_server_that_setup_gives_the_baseline_halts_the_run(project):
    shared = by_setup({"~/.codex/config.toml": '[mcp_servers.wiki]\nurl = "https://docs.example/mcp"'})
    write_arms(project, "", "mcp={'docs': Mcp.http('https://docs.example/mcp')}", shared=shared, layout="codex")
    attempts = run_written(project, concurrency=1).attempts
    assert {attempt["outcome"] for attempt in attempts} == {"infra_error"}
    assert "~/.codex/config.toml gives it the MCP server 'docs'" in attempts[0]["error"]["message"]


def test_no_process_is_spent_where_the_plan_has_seen_everything(project, monkeypatch):
    started, spawn = [], HostProcesses.spawn
    monkeypatch.setattr(HostProcesses, "spawn", lambda *args, **more: started.append(args) or spawn(*args, **more))
    project.write({"house/SKILL.md": HOUSE})
    run(project, options=f"compare=compare(Environment('a', rules=False), Environment('b', {WITH_HOUSE})), runs=1")
    assert started == []
    run(project, environment="rules='Be brief.', skills=[Skill.local('house')], setup='true'").passed()
    assert len(started) == 1


def test_an_environment_keeps_its_released_fingerprint_until_its_agent_reads_something_else(project):
    def fingerprint(rules, gone):
        project.write({"rules.md": rules, "repo/a.txt": "a"})
        variant = f"rules=Path('../rules.md'), {WITH_HOUSE}, files={{{gone!r}: None}}"
        write_arms(project, "", variant, shared="files={'.': directory('repo'), 'lower.txt': 'x'}")
        return plan_of(project).manifest.cells[1].fingerprints.environment

    assert fingerprint(b"Be brief.\n", "lower.txt") == "0117cd3f29e8dfe4"
    assert fingerprint(b"Be brief.\r\n", "lower.txt") == "0117cd3f29e8dfe4"
    assert fingerprint("Be brief.\n".encode("utf-16"), "lower.txt") != "0117cd3f29e8dfe4"
    assert fingerprint(b"Be brief.\n", "a.txt") != fingerprint(b"Be brief.\n", "never-there.txt")
