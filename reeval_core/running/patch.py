"""Writes changes as a patch that `git apply` takes, binary files apart."""

import os
from collections.abc import Iterable, Iterator

from reeval_core.running.snapshot import Change, Version
from reeval_core.toolkit.diffs import hunks

PATCH_LIMIT = 8 * 1024 * 1024

_MODES = {"file": "100644", "executable": "100755", "link": "120000"}


def patch(changes: Iterable[Change]) -> str:
    """Past the limit, a file is named without its lines."""
    pieces, room = [], PATCH_LIMIT
    for change in changes:
        before, after = change.before, change.after
        # Git writes a link that became a file, or the reverse, as a deletion and a creation.
        retyped = before and after and (before.kind == "link") != (after.kind == "link")
        for old, new in [(before, None), (None, after)] if retyped else [(before, after)]:
            header, body = "".join(_header(change.path, old, new)), _body(change.path, old, new) if room else None
            if body is None or len(body) > room:
                body, room = "[reeval left out this diff: too large]\n", room if body is None else 0
            room = max(0, room - len(body))
            pieces += [header, body]
    return "".join(pieces)


def net_changes(changes: Iterable[Change]) -> list[Change]:
    """Merge a file's changes over several turns, unless something else wrote it in between."""
    by_path: dict[str, list[Change]] = {}
    for change in changes:
        earlier = by_path.setdefault(change.path, [])
        if earlier and earlier[-1].after == change.before:
            change = Change(change.path, earlier.pop().before, change.after)
        if change.before != change.after or (change.after and change.after.content is None):
            earlier.append(change)
    return [change for path in sorted(by_path) for change in by_path[path]]


def _name(side: str, path: str) -> str:
    name = f"{side}/{path}"
    if name.isprintable() and '"' not in name and "\\" not in name:
        return name
    return f'"{git_escaped(name)}"'


def git_escaped(name: str) -> str:
    return "".join(chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:03o}" for b in os.fsencode(name))


def _header(path: str, old: Version | None, new: Version | None) -> Iterator[str]:
    yield f"diff --git {_name('a', path)} {_name('b', path)}\n"
    if old and new:
        if old.kind != new.kind:
            yield f"old mode {_MODES[old.kind]}\nnew mode {_MODES[new.kind]}\n"
    elif new:
        yield f"new file mode {_MODES[new.kind]}\n"
    elif old:
        yield f"deleted file mode {_MODES[old.kind]}\n"


def _body(path: str, old: Version | None, new: Version | None) -> str | None:
    before, after = old.content if old else b"", new.content if new else b""
    if before is None or after is None:
        return None
    if before == after:
        return ""
    source, target = _name("a", path) if old else "/dev/null", _name("b", path) if new else "/dev/null"
    try:
        if b"\0" not in before and b"\0" not in after:
            lines = "".join(hunks(before.decode(), after.decode()))
            end = "\t" if " " in path else ""
            return f"--- {source}{end if old else ''}\n+++ {target}{end if new else ''}\n{lines}"
    except UnicodeDecodeError:
        pass
    return f"Binary files {source} and {target} differ\n"
