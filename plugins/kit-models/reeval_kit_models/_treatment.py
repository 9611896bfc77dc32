"""Whether the prompt, the rules and the skills can be found in what a model is shown."""

import html
import re

_START = 1000
"""The characters at the start of the rules that decide whether they came at all."""

# Agents drop a rules file's front matter and comments, and put a file's text in place of `@path`.
_NOT_SENT = re.compile(r"\A---\n.*?\n---\n|<!--.*?(?:-->|\Z)|(?<!\S)@\S+", re.DOTALL)


def squashed(text: str) -> str:
    """Only the letters and digits, which outlast escaping, quoting and reflowing."""
    text = re.sub(r"\\+u([0-9a-fA-F]{4})", lambda found: chr(int(found[1], 16)), text)
    return re.sub(r"\\+[nrt]|[\W_]", "", html.unescape(text))


def holds_prompt(text: str, prompt: str) -> bool:
    return squashed(prompt[:2000])[:200] in squashed(text[:200_000] + text[200_000:][-200_000:]) or prompt in text


def lists_skill(text: str, name: str, prompt: str) -> bool:
    """Whether the name is there more often than the prompt alone would put it there."""
    pattern = re.compile(rf"(?:(?<![\w-])|(?<=\\n)){re.escape(name)}(?![\w-])")
    return len(pattern.findall(text)) > len(pattern.findall(prompt))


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
