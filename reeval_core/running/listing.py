"""Lists the workspace's files that diffs cover, without entering a folder that they leave out.

Paths are the workspace's. A folder's ends in `/`, and the workspace itself is the empty path.
"""

import posixpath
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import partial

from reeval_core.protocols import UNTRACKED, Command, Layout, Stamp, StartedSandbox
from reeval_core.running.ignoring import IgnoreRules
from reeval_core.toolkit import offload

_RULES_FILE = ".gitignore"
_RULES_LIMIT = 1024 * 1024
EVERY_AGENTS_FILES = (".reeval", ".cache", ".npm")
_PACKAGE_FOLDERS = ("node_modules", ".venv")
_TRACKED_FILES = ("git", "-c", "safe.directory=*", "-c", "core.fsmonitor=false", "ls-files", "-z")
_TRACKED_LIMIT = 256 * 1024 * 1024
_GIT_PATIENCE = 60.0


class Listing:
    """Only a `.gitignore` that the eval put there counts, so the agent can't hide its work, in any turn."""

    def __init__(self, sandbox: StartedSandbox, layout: Layout):
        self._sandbox = sandbox
        self._own_files = _own_files(sandbox, layout)
        self._rules_files: dict[str, tuple[Stamp, bytes]] = {}
        self._rules: dict[str, IgnoreRules] = {}
        self._tracked: set[str] = set()
        self._repositories_to_ask = {""}
        self._repositories_without_git: list[str] = []
        self._whole_scan: dict[str, dict[str, Stamp]] | None = None
        self._forget_verdicts()
        self._files: Mapping[str, Stamp] = {}
        self._folder_modes: Mapping[str, int] = {}
        self._ignored_stamps: Mapping[str, Stamp] = {}

    def _forget_verdicts(self) -> None:
        self._last_paths: list[str] = []
        self._judged: set[str] = set()
        self._folders = {""}
        self._left_out: set[str] = set()
        self._ignored: set[str] = set()

    def files(self) -> Mapping[str, Stamp]:
        """What the last `refresh` found."""
        return self._files

    def folders(self) -> Mapping[str, int]:
        """Those that the last `refresh` entered, with their permissions, or 0 if the sandbox doesn't tell."""
        return self._folder_modes

    def ignores(self, path: str) -> bool:
        """Whether the last `refresh` left out this file, or a folder above it, for a `.gitignore`."""
        return any(each in self._ignored_stamps for each in (path, *_folders_above(path)))

    def ignored(self) -> Mapping[str, Stamp]:
        """The outermost files and folders that the last `refresh` left out for a `.gitignore`."""
        return self._ignored_stamps

    def unrecorded(self) -> list[str]:
        """The ignored files and folders, and installed packages, which a check might need."""
        paths = (path for path in self._left_out if path in self._ignored or _name(path) in _PACKAGE_FOLDERS)
        return sorted(path for path in paths if not _says_ignore(self._own_files, path))

    def close(self) -> None:
        """Give back the memory now. An error's traceback can keep an attempt's objects until the next collection."""
        self._files, self._tracked, self._judged, self._last_paths = {}, set(), set(), []

    async def refresh(self, *, before_turn: bool) -> Mapping[str, Stamp]:
        """List the known folders in one trip, then any new ones level by level. Each path is judged once."""
        found = await self._list(self._folders)
        if await self._read_rules(self._folders, found, before_turn=before_turn) and self._judged:
            self._forget_verdicts()
            self._repositories_to_ask = {""}
            found = await self._list(self._folders)
        same_paths = list(found) == self._last_paths  # Much quicker than looking each one up.
        new: Collection[str] = () if same_paths else found.keys() - self._judged
        while new:
            if before_turn:
                await self._ask_git(new)
            folders = await offload(partial(self._judge, new), [0] * len(new))
            entries = await self._list(folders) if folders else {}
            await self._read_rules(folders, entries, before_turn=before_turn)
            found |= entries
            new = entries.keys()
        self._whole_scan, self._repositories_without_git = None, []
        if not same_paths:
            self._last_paths = list(found)
            self._judged = set(found)
            self._folders = {""} | (self._folders & self._judged)
            self._left_out &= self._judged
        ignored = (path for path in self._left_out & self._ignored if not _says_ignore(self._own_files, path))
        self._ignored_stamps = {path: found[path] for path in ignored}
        self._folder_modes = {path: stat.S_IMODE(found[path][0]) for path in self._folders if path}
        for path in self._folders | self._left_out:
            found.pop(path, None)
        self._files = found
        return found

    async def _list(self, folders: Collection[str]) -> dict[str, Stamp]:
        if self._whole_scan is None:
            scan_folders = getattr(self._sandbox, "scan_folders", None)
            if scan_folders and (entries := await scan_folders(list(folders))) is not None:
                return dict(entries)
            self._whole_scan = _by_folder(await self._sandbox.scan())
        return {path: stamp for folder in folders for path, stamp in self._whole_scan.get(folder, {}).items()}

    async def _read_rules(self, folders: Iterable[str], entries: Mapping[str, Stamp], *, before_turn: bool) -> bool:
        """Catch up with these folders' rules files, and say whether any rules changed."""
        changed = False
        for folder in folders:
            path = folder + _RULES_FILE
            stamp = entries.get(path, ())
            old_stamp, old_content = self._rules_files.get(path, ((), b""))
            if stamp == old_stamp and len(stamp) != 2:
                continue
            is_file = stamp and stat.S_ISREG(stamp[0])
            read = await self._sandbox.read_scanned({path: stamp}, _RULES_LIMIT) if is_file else [None]
            content = read[0] or b""
            self._rules_files[path] = (stamp, content)
            if before_turn and content != old_content:
                self._rules[folder] = IgnoreRules(content.decode("utf-8-sig", errors="surrogateescape"))
                changed = True
        return changed

    async def _ask_git(self, new: Collection[str]) -> None:
        """Learn which files are tracked, once there is a rule that might match them."""
        self._repositories_to_ask |= {_parent(path) for path in new if ".git" in path and _name(path) == ".git"}
        while self._repositories_to_ask and (self._rules or self._own_files):
            folder = self._repositories_to_ask.pop()
            command = Command(_TRACKED_FILES, cwd=f"./{folder}", role="checks")
            listed = await self._sandbox.exec(command, timeout=_GIT_PATIENCE, limit=_TRACKED_LIMIT)
            paths = [folder + name for name in listed.stdout.split("\0")[:-1]]
            self._tracked.update(paths)
            for parent in {path[: path.rfind("/") + 1] for path in paths}:
                self._tracked.update((parent, *_folders_above(parent)))
            if not listed and await self._sandbox.read_file(f"./{folder}.git/index", 1):
                self._repositories_without_git.append(folder)

    def _judge(self, paths: Collection[str]) -> list[str]:
        """Decide which of these paths are left out, and return the folders to enter."""
        folders = []
        has_rules = bool(self._rules or self._own_files)
        for path in paths:
            is_folder = path.endswith("/")
            if (is_folder and _name(path) in UNTRACKED) or (has_rules and self._is_hidden(path)):
                self._left_out.add(path)
            elif is_folder:
                folders.append(path)
        self._folders.update(folders)
        return folders

    def _is_hidden(self, path: str) -> bool:
        """A folder that is ignored is still entered for its tracked files."""
        if path.startswith(tuple(self._repositories_without_git)):
            self._tracked.add(path)  # Any file that is there before the turn may be tracked.
        if path in self._tracked and not path.endswith("/"):
            return False
        tracked = path in self._tracked or path.removesuffix("/") in self._tracked  # Git lists a submodule as a file.
        in_ignored_folder = _parent(path) in self._ignored
        ignored = in_ignored_folder or _says_ignore(self._own_files, path) or _says_ignore(self._rules, path)
        if ignored:
            self._ignored.add(path)
        return ignored and not tracked


def _own_files(sandbox: StartedSandbox, layout: Layout) -> dict[str, IgnoreRules]:
    """Rules for the agent's sessions and caches, where the workspace is or holds the home."""
    home, workspace = posixpath.join(sandbox.home, ""), posixpath.join(sandbox.workspace, "")
    if not home.startswith(workspace):
        return {}
    lines = (f"/{pattern}\n" for pattern in (*EVERY_AGENTS_FILES, *layout.own_files))
    return {home.removeprefix(workspace): IgnoreRules("".join(lines))}


def _says_ignore(rules: Mapping[str, IgnoreRules], path: str) -> bool:
    """The nearest rules that have something to say decide."""
    for folder in _folders_above(path):
        if folder in rules and (verdict := rules[folder].ignore(path.removeprefix(folder))) is not None:
            return verdict
    return False


def _by_folder(files: Mapping[str, Stamp]) -> dict[str, dict[str, Stamp]]:
    """What `scan_folders` would find in each folder, for a sandbox that has only `scan`."""
    folders: dict[str, dict[str, Stamp]] = {}
    for path, stamp in files.items():
        for folder in _folders_above(path):
            folders.setdefault(folder, {})[path] = stamp
            path, stamp = folder, (stat.S_IFDIR, 0)
    return folders


def _folders_above(path: str) -> Iterator[str]:
    while path:
        path = _parent(path)
        yield path


def _parent(path: str) -> str:
    above, slash, _ = path.removesuffix("/").rpartition("/")
    return above + slash


def _name(path: str) -> str:
    return path.removesuffix("/").rpartition("/")[2]
