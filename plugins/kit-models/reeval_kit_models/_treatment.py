"""Whether the prompt, the rules and the skills can be found in what a model is shown."""

import html
import posixpath
import re

from reeval_core.protocols import InstalledSkill

_START = 1000
"""The characters at the start of the rules that decide whether they came at all."""

_DESCRIPTION_START = 40
"""The characters of a skill's description that are looked for, as agents cut long ones."""

# Agents drop a rules file's front matter and comments, and put a file's text in place of `@path`.
_NOT_SENT = re.compile(r"\A---\n.*?\n---\n|<!--.*?(?:-->|\Z)|(?<!\S)@\S+", re.DOTALL)


def squashed(text: str) -> str:
    """Only the letters and digits, which outlast escaping, quoting and reflowing."""
    text = re.sub(r"\\+u([0-9a-fA-F]{4})", lambda found: chr(int(found[1], 16)), text)
    return re.sub(r"\\+[nrt]|[\W_]", "", html.unescape(text))


def holds_prompt(text: str, prompt: str) -> bool:
    return squashed(prompt[:2000])[:200] in squashed(text[:200_000] + text[200_000:][-200_000:]) or prompt in text


def find_skill(text: str, skill: InstalledSkill, users_words: str) -> tuple[bool, bool]:
    """Whether the skill is named, and whether it is surely this one, beyond what the user's own words hold.

    A name such as "review" is in any system prompt, so it counts only at the head of an entry in a list, or
    along with the skill's description or file.
    """

    def added(pattern: str) -> bool:
        return len(re.findall(pattern, text)) > len(re.findall(pattern, users_words))

    name = rf"{re.escape(skill.name)}(?![\w-])"
    description = squashed(skill.description)[:_DESCRIPTION_START]
    described = squashed(text).count(description) > squashed(users_words).count(description) and bool(description)
    file = rf"/{re.escape(posixpath.basename(skill.path))}/SKILL\.md"
    sure = added(rf"(?:(?<![\w-])|(?<=\\n)){name}") and (described or added(file))
    return sure or added(rf"(?m)(?:(?:^|\\n)[-*•] +[*`]*|<name>){name}(?! \w)"), sure


def missing_rules(text: str, rules: str) -> tuple[bool, str | None]:
    """Whether the rules as a whole are missing, and the first of their lines that is."""
    shown = squashed(text)
    lines = [(line, words) for line in _NOT_SENT.sub("\n", rules).split("\n") if (words := squashed(line))]
    first, weighed, absent = None, 0, 0
    for line, words in lines:
        if weighed >= _START and first:
            break
        found = words in shown
        first = first or (None if found else line.strip())
        if weighed < _START:
            weighed += len(words)
            absent += 0 if found else len(words)
    return absent * 2 > weighed, first
