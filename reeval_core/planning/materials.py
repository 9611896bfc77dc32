"""Everything that an environment puts in a sandbox.

It is read while planning, so a missing file stops the run before it starts, and an edit during the run
can't give some attempts other files than the rest.
"""

import json
import posixpath
import re
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from attrs import evolve, frozen

from reeval_core.authoring.environment import Environment
from reeval_core.authoring.sources import Git, InlineSkill, Skill
from reeval_core.errors import UsageError
from reeval_core.planning.fingerprint import fingerprint
from reeval_core.planning.host_files import left_out_of, read_content, read_folder
from reeval_core.planning.repositories import check_out
from reeval_core.protocols import File, InstalledSkill, Layout
from reeval_core.toolkit import SkillFile, owned_folder, read_skill, read_text, remove_tree

T = TypeVar("T")

GIT_SCRATCH = "reeval-git"


@frozen
class Materials:
    """`digest` stands for the content, wherever a layout puts it."""

    files: tuple[File, ...]
    rules: str | None
    skills: tuple[InstalledSkill, ...]
    digest: str
    notes: tuple[str, ...]


@frozen
class _Part:
    files: Sequence[File]
    digest: str
    skill: SkillFile | None = None


def _part(files: Sequence[File], skill: SkillFile | None = None) -> _Part:
    return _Part(files, fingerprint(files), skill)


class MaterialReader:
    """Reads each file, folder and repository once, however many cells use it."""

    def __init__(self, root: Path):
        self._root = root
        self._read: dict[Hashable, Any] = {}

    def _once(self, key: Hashable, read: Callable[..., T], *arguments: object) -> T:
        if key not in self._read:
            self._read[key] = read(*arguments)
        value: T = self._read[key]
        return value

    def read(self, environment: Environment, layout: Layout) -> Materials:
        parts = [self._once(environment.workspace, _workspace, environment.workspace)] if environment.workspace else []
        for target, content in environment.files.items():
            if content is not None:
                parts.append(
                    self._once((target, content), lambda *a: _part(read_content(*a)), target, content, self._root)
                )
        files = [file for part in parts for file in part.files]
        notes = []

        if both := {file.path for file in files if file.kind != "folder"} & {posixpath.dirname(f.path) for f in files}:
            raise UsageError(f"{min(both)!r} is both a file and a folder among its files. Rename one.")

        rules = environment.rules
        if isinstance(rules, str) and re.fullmatch(r"\S+\.(md|mdc|txt)", rules, re.IGNORECASE):
            raise UsageError(
                f"its rules would be the text {rules!r}. For that file, write Path({rules!r}), "
                f"or in data {{kind: file, path: {rules}}}."
            )
        rules = (self._once(rules, read_text, rules) if isinstance(rules, Path) else rules) or None
        if rules:
            if any(file.path == layout.rules_file for file in files):
                notes.append(f"The rules of {environment.name!r} replace the {layout.rules_file} among its files.")
            files.append(File(layout.rules_file, rules.encode()))

        by_name: dict[str, tuple[Skill, SkillFile, _Part]] = {}
        for skill in environment.skills:
            part = self._once((skill.source, skill.path), _skill, skill)
            assert part.skill
            by_name[part.skill.name] = skill, part.skill, part
        installed = []
        for name, (skill, header, part) in by_name.items():
            folder = f"{layout.home_skills if skill.placement == 'harness' else layout.workspace_skills}/{name}"
            files += (evolve(file, path=posixpath.normpath(f"{folder}/{file.path}")) for file in part.files)
            installed.append(InstalledSkill(name, header.description, folder))
            notes += (f"Some agents may ignore the skill {name!r}: {warning}." for warning in header.warnings)

        skills = {name: (skill.placement, part.digest) for name, (skill, _, part) in by_name.items()}
        digest = fingerprint(([part.digest for part in parts], rules, skills))
        return Materials(tuple(files), rules, tuple(installed), digest, tuple(notes))


def _from_repository(source: Git, read: Callable[[Path, str], _Part]) -> _Part:
    scratch = owned_folder(GIT_SCRATCH)
    try:
        return read(*check_out(source, scratch))
    finally:
        remove_tree(str(scratch))


def _workspace(source: Git) -> _Part:
    return _from_repository(source, lambda tree, commit: _Part(read_folder(tree, "."), commit))


def _skill(skill: Skill) -> _Part:
    source = skill.source
    if isinstance(source, InlineSkill):
        name, description = (json.dumps(text, ensure_ascii=False) for text in (source.name, source.description))
        text = f"---\nname: {name}\ndescription: {description}\n---\n\n{source.body}"
        return _part([File("SKILL.md", text.encode())], SkillFile(source.name, source.description, text))
    if isinstance(source, Git):
        return _from_repository(source, lambda tree, _: _skill_folder(tree / skill.path, follow_links=False))
    return _skill_folder(source, follow_links=True)


def _skill_folder(path: Path, *, follow_links: bool) -> _Part:
    folder = path.parent if path.name.lower() == "skill.md" else path
    header = read_skill(folder)
    # A skill's own evals hold the answers, and its folder may be a project's, with keys in it.
    left_out = (*left_out_of(folder, folder), "/[Ee]vals", "/[Ss][Kk][Ii][Ll][Ll].[Mm][Dd]", "__pycache__")
    files = read_folder(folder, ".", left_out, follow_links=follow_links)
    return _part([*files, File("SKILL.md", header.text.encode())], header)
