"""Puts each attempt into the record as it ends, and tells those who listen."""

import contextlib
import shutil
from collections.abc import Sequence
from functools import partial

from attrs import evolve

from reeval_core.loading.modules import relative
from reeval_core.loading.project import Project
from reeval_core.planning.plan import PlannedAttempt
from reeval_core.planning.stored import Stored
from reeval_core.protocols import AttemptResult
from reeval_core.records import AttemptFolder, store
from reeval_core.records.writer import RecordWriter
from reeval_core.running.watcher import Watcher
from reeval_core.toolkit import in_thread


class Revision:
    """What a regrade changes in an ordinary run. This base class changes nothing."""

    def amend(self, result: AttemptResult, folder: AttemptFolder) -> AttemptResult:
        return result

    def notes(self) -> Sequence[str]:
        return ()


class Recorder:
    """Each method raises `OSError` if the disk refuses."""

    def __init__(self, project: Project, writer: RecordWriter, watcher: Watcher, revision: Revision):
        self._hooks, self._writer, self._watcher, self._revision = project.hooks, writer, watcher, revision
        self._record_dir = relative(writer.path, project.records_root or project.root)

    def started(self, attempt_id: str) -> AttemptFolder:
        self._watcher.attempt_started()
        return self._writer.new_folder(attempt_id)

    def finished(self, result: AttemptResult, folder: AttemptFolder) -> AttemptResult:
        """Returns the result as it was written."""
        result = self.write(evolve(self._revision.amend(result, folder), dir=self._dir_of(folder)))
        self._watcher.attempt_finished(result)
        self._hooks.call("reeval_attempt_finished", run_dir=self._writer.path, result=result)
        return result

    async def reused(self, planned: PlannedAttempt, stored: Stored) -> list[AttemptResult]:
        """Copy an attempt and its earlier tries from another record, so that this one stands alone."""
        results = []
        for old in stored.tries:
            folder = self.started(planned.id) if old is stored.tries[-1] else self._writer.new_folder(planned.id)
            with contextlib.suppress(FileNotFoundError):
                source = stored.record.folder(old).path
                await in_thread(partial(shutil.copytree, source, folder.path, symlinks=True, dirs_exist_ok=True))
            payer = old.reused_from or stored.record.manifest.id
            results.append((evolve(old, id=planned.id, cell=stored.arm, reused_from=payer, kept=None), folder))
        earlier = [self.write(evolve(result, dir=self._dir_of(folder))) for result, folder in results[:-1]]
        return [*earlier, self.finished(*results[-1])]

    def write(self, result: AttemptResult) -> AttemptResult:
        self._writer.append(result)
        return result

    def _dir_of(self, folder: AttemptFolder) -> str:
        return f"{self._record_dir}/{store.ATTEMPTS}/{folder.path.name}"
