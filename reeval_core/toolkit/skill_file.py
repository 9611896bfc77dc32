"""Reads a SKILL.md as leniently as agents do."""

import json
import re
import unicodedata
from pathlib import Path

from attrs import frozen

from reeval_core.errors import UsageError
from reeval_core.toolkit.text import read_text
from reeval_core.toolkit.yaml_data import parse_yaml

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(?P<yaml>.*?\n)?[ \t]*---[ \t]*(?:\n|$)", re.DOTALL)
_BARE_VALUE = re.compile(r"^([\w-]+):[ \t]+([^\s|>].*(?:\n[ \t]+\S.*)*)", re.MULTILINE)
_DESCRIPTION_LIMIT = 1024


@frozen
class SkillFile:
    """`text` is the file as an agent gets it: with `\\n` line ends, and front matter that parses.

    `name` is fit to be a folder's. `warnings` say where the file strays from the Agent Skills format.
    """

    name: str
    description: str
    text: str
    warnings: tuple[str, ...] = ()


def read_skill(folder: Path) -> SkillFile:
    """Read the SKILL.md in a folder. Raises `UsageError` only if no description can be had."""
    if not folder.is_dir():
        raise UsageError(f"the skill folder {folder} does not exist. A relative path starts at the file that names it.")
    file = min((path for path in folder.iterdir() if path.name.lower() == "skill.md"), default=None)
    if file is None:
        raise UsageError(f"there is no SKILL.md in {folder}. Name the folder that holds one.")
    text = read_text(file).lstrip()
    found = _FRONT_MATTER.match(text)
    header = (found["yaml"] or "") if found else ""
    try:
        data = parse_yaml(f"\n{header}", file)
    except UsageError:
        data = None
    if header and not isinstance(data, dict):
        mended = _BARE_VALUE.sub(_quoted, header.replace("\xa0", " "))
        data, text = parse_yaml(f"\n{mended}", file), text.replace(header, mended, 1)
    fields = data if isinstance(data, dict) else {}
    description = fields.get("description")
    if not isinstance(description, str) or not description.strip():
        raise UsageError(
            "this skill has no description, so no agent would load it. Start the file with:\n"
            f"---\nname: {folder.name}\ndescription: What it does, and when to use it.\n---",
            file=file,
        )
    own_name = unicodedata.normalize("NFC", folder.name)
    name = unicodedata.normalize("NFC", str(fields.get("name") or "").strip())
    warnings = []
    if not re.fullmatch(r"(?=.{1,64}$)[a-z0-9]+(-[a-z0-9]+)*", name):
        warnings.append(f"its name {name!r} is not 1 to 64 lower-case letters, digits and single hyphens")
    if len(description) > _DESCRIPTION_LIMIT:
        warnings.append(f"its description is over {_DESCRIPTION_LIMIT:,} characters")
    usable = re.fullmatch(r"\w[^/\\\0\n]{0,99}", name)
    return SkillFile(name if usable else own_name, description.strip(), text, tuple(warnings))


def _quoted(found: re.Match[str]) -> str:
    value = " ".join(found[2].split())
    if len(value) > 1 and value[0] == value[-1] and value[0] in "\"'":
        value = value[1:-1]
    return f"{found[1]}: {json.dumps(value, ensure_ascii=False)}"
