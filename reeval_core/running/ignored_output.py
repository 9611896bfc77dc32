"""Follows the small files that `.gitignore` names. No diff shows them, but a regrade's checks may read them."""

import posixpath
from collections.abc import Mapping, Sequence

from reeval_core.protocols import UNTRACKED, Stamp, StartedSandbox
from reeval_core.running.snapshot import Change, Snapshot

_MOST_IN_A_FOLDER = 200
_MOST_ENTRIES = 1000
_MOST_BYTES = 8 * 1024 * 1024


class IgnoredOutput:
    """Each ignored file or folder is followed whole. Once it is too large, it is never looked at again."""

    def __init__(self, sandbox: StartedSandbox):
        self._sandbox = sandbox
        self._snapshot = Snapshot(sandbox, name="ignored")
        self._too_large: set[str] = set()
        self.followed: set[str] = set()

    async def advance(self, ignored: Mapping[str, Stamp], *, report: bool) -> list[Change]:
        """Catch up with these files and folders, and with `report`, return what changed in those that fit."""
        if not ignored and not self.followed:
            return []
        contents = await self._walk({path: stamp for path, stamp in ignored.items() if path not in self._too_large})
        stamps: dict[str, Stamp] = {}
        room = _MOST_BYTES
        for top in sorted(contents, key=lambda top: _size(contents[top])):
            entries = contents[top]
            if top in self._too_large or _size(entries) > room or len(stamps) + len(entries) > _MOST_ENTRIES:
                self._too_large.add(top)
            else:
                room -= _size(entries)
                stamps |= entries
        self.followed = contents.keys() - self._too_large
        files = {path: stamp for path, stamp in stamps.items() if not path.endswith("/")}
        changes = await self._snapshot.advance(files, report=report)
        # What has just grown too large was not deleted.
        large_folders = tuple(top for top in self._too_large if top.endswith("/"))
        return [one for one in changes if one.path not in self._too_large and not one.path.startswith(large_folders)]

    def forget(self, paths: Sequence[str]) -> None:
        self._snapshot.forget(paths)

    def close(self) -> None:
        self._snapshot.close()

    async def _walk(self, tops: Mapping[str, Stamp]) -> dict[str, dict[str, Stamp]]:
        """What each holds, found level by level so that a large folder is given up early."""
        contents = {top: {top: stamp} for top, stamp in tops.items()}
        top_of = {top: top for top in tops if top.endswith("/")}
        scan_folders = getattr(self._sandbox, "scan_folders", None)
        while top_of:
            entries = await scan_folders(list(top_of)) if scan_folders else None
            if entries is None:
                self._too_large.update(top_of.values())
                break
            below = {}
            for path, stamp in entries.items():
                folder, name = posixpath.split(path.removesuffix("/"))
                top = top_of[f"{folder}/"]
                contents[top][path] = stamp
                if len(contents[top]) > _MOST_IN_A_FOLDER:
                    self._too_large.add(top)
                elif path.endswith("/") and name not in UNTRACKED:
                    below[path] = top
            top_of = {path: top for path, top in below.items() if top not in self._too_large}
        return contents


def _size(entries: Mapping[str, Stamp]) -> int:
    return sum(stamp[1] for stamp in entries.values())
