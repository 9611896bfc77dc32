"""What `c` does in the sandbox. All of it runs on the event loop."""

import asyncio
import shlex
from collections.abc import Mapping, Sequence

from attrs import evolve

from reeval_core.authoring.sources import check_variables
from reeval_core.authoring.tracing import describe
from reeval_core.errors import UsageError
from reeval_core.planning.review import ReadyCell
from reeval_core.protocols import (
    AttemptContext,
    CappedOutput,
    Command,
    Evidence,
    ExecResult,
    File,
    Grade,
    JudgedFile,
    Process,
    Reader,
    StartedSandbox,
)
from reeval_core.records.folder import KEPT
from reeval_core.records.preferences import WORK, work_line
from reeval_core.running.blinding import treatment_test
from reeval_core.running.conversation import Conversation
from reeval_core.running.journal import Journal
from reeval_core.running.judged_files import read_judged_files
from reeval_core.running.judging import WithSandbox, ask_judge, judge_of
from reeval_core.toolkit import format_duration, shorten

READ_LIMIT = 256 * 1024 * 1024
KEEP_LIMIT = 10_000
COMMAND_LIMIT = 130_000

_LOGGED_OUTPUT = 64 * 1024
_READY_POLL = 0.1


class Spawned:
    """A background process, and its two streams as one log."""

    def __init__(self, process: Process, journal: Journal, name: str):
        self.process = process
        self.output = CappedOutput()
        self._journal, self._name = journal, name
        self.exit = asyncio.ensure_future(self._follow())

    async def _follow(self) -> int:
        await asyncio.gather(self._copy(self.process.stdout), self._copy(self.process.stderr))
        return await self.process.wait()

    async def _copy(self, stream: Reader) -> None:
        while data := await stream.read(64 * 1024):
            self.output.add(data)
            self._journal.log(self._name, data)

    async def stop(self) -> None:
        await self.process.kill()
        await asyncio.shield(self.exit)

    def failed(self) -> bool:
        return self.exit.done() and self.exit.result() != 0


class Actions:
    """A `UsageError` or `AssertionError` from here is the eval's. Anything else is an infra error."""

    def __init__(
        self,
        ready: ReadyCell,
        attempt: AttemptContext,
        journal: Journal,
        sandbox: StartedSandbox,
        private: Mapping[str, str],
        secrets: Mapping[str, str],
    ):
        self._ready, self._attempt, self._journal = ready, attempt, journal
        self._private, self._secrets = private, secrets
        self.sandbox = sandbox
        self.private_paths = ready.private_paths
        self.reports_tools: bool = getattr(ready.cell.harness, "reports_tools", True)
        self.conversation = Conversation(journal, sandbox, ready.cell.layout, ready.materials.base)
        self.spawned: list[Spawned] = []

    def command(self, text: str, env: Mapping[str, str] | None = None, user: str | None = None) -> Command:
        check_variables(env or {})
        if "\0" in text or len(text.encode(errors="replace")) > COMMAND_LIMIT:
            raise UsageError(f"a command has no NUL, and up to {COMMAND_LIMIT:,} bytes. Pass the data with stdin=.")
        return Command(
            text, env={**self._private, **(env or {})}, role="checks", private=bool(self._private), user=user
        )

    async def exec(self, command: Command, stdin: bytes = b"", timeout: float | None = None) -> ExecResult:
        await self._before_command()
        self._journal.log("commands.log", f"$ {command.run}\n")
        result = await self.sandbox.exec(command, stdin=stdin, timeout=timeout)
        if not result.command:  # A sandbox's own `exec` need not say.
            result = evolve(result, command=command.text)
        ending = "timed out" if result.timed_out else f"exit {result.exit_code}"
        output = shorten(result.stdout + result.stderr, _LOGGED_OUTPUT).removesuffix("\n")
        self._journal.log("commands.log", f"{output}\n[{ending}]\n".lstrip("\n"))
        return result

    async def spawn(self, command: Command, ready: Command | None, timeout: float) -> Spawned:
        await self._before_command()
        name = f"spawn-{len(self.spawned) + 1}.log"
        self._journal.log(name, f"$ {command.run}\n")
        self.spawned.append(spawned := Spawned(await self.sandbox.spawn(command), self._journal, name))
        if ready is None:
            return spawned
        loop = asyncio.get_running_loop()
        deadline = loop.time() + timeout
        while not (probe := await self.sandbox.exec(ready, timeout=max(deadline - loop.time(), 1))):
            if spawned.failed() or loop.time() >= deadline:
                late = f"was not ready within {format_duration(timeout)}"
                cause = f"exited with code {spawned.exit.result()} before it was ready" if spawned.failed() else late
                await spawned.stop()
                raise AssertionError(f"`{command.run}` {cause}.\n{spawned.output.text()}\n{describe(probe)}")
            await asyncio.sleep(_READY_POLL)
        return spawned

    async def _before_command(self) -> None:
        if self.conversation.session:  # A grader repeats those of `prepare` and setup by itself.
            await self.conversation.work.before_command()

    async def read(self, path: str) -> bytes | None:
        data = await self.sandbox.read_file(path, READ_LIMIT + 1)
        if data and len(data) > READ_LIMIT:
            raise UsageError(f"{path} is over the limit of {READ_LIMIT // 2**20} MiB. Examine it with c.exec().")
        return data

    async def write(self, files: Sequence[File]) -> None:
        await self.sandbox.write_files(files)
        paths = [file.path for file in files]
        self.conversation.changes.forget(paths)
        if self.conversation.session:
            self.conversation.work.given(paths)

    async def keep(self, path: str) -> bool:
        paths = [path]
        if (data := await self.read(path)) is None:
            folder = shlex.quote(self.sandbox.resolve(path))
            listing = await self.sandbox.exec(Command(f"cd {folder} && find . -type f -print0", role="checks"))
            paths = [f"{path}/{name[2:]}" for name in listing.stdout.split("\0")[:-1] if name.startswith("./")]
        room, kept = READ_LIMIT, False
        for number, name in enumerate(paths):
            content = data if data is not None else await self.sandbox.read_file(name, room + 1)
            if number == KEEP_LIMIT or len(content or b"") > room:
                self._journal.findings.warn(
                    f"c.keep({path!r}) stopped at {KEEP_LIMIT:,} files or {READ_LIMIT // 2**20} MiB."
                )
                break
            if content is not None and "\\" not in name:
                self._journal.save(f"{KEPT}/{name}", content)
                room, kept = room - len(content), True
        return kept

    async def judge(
        self, question: str, on: str | None, paths: Sequence[str], with_sandbox: WithSandbox | None
    ) -> Grade:
        judge_of(self._ready, files=bool(paths), compares=False)
        evidence = await self._evidence(question, on, paths)
        return await ask_judge(self._ready, evidence, self._attempt, self._journal, self._secrets, with_sandbox)

    async def prefer(self, question: str, on: str | None, paths: Sequence[str]) -> None:
        """Record the work. The run judges it once the other arm's is there too."""
        judge_of(self._ready, files=bool(paths), compares=True)
        evidence = await self._evidence(question, on, paths)
        self._journal.files.write(WORK, work_line(evidence), append=True)
        self._journal.findings.preferences[evidence.question] = None

    async def _evidence(self, question: str, on: str | None, paths: Sequence[str]) -> Evidence:
        conversation, redactor = self.conversation, self._journal.redactor
        hide = redactor.text
        files: tuple[JudgedFile, ...] = ()
        if paths:
            is_treatment = treatment_test(self._ready, self.sandbox)
            files = await read_judged_files(self.sandbox, paths, is_treatment, self._journal.warn)
        return Evidence(
            question=hide(question),
            prompts=tuple(map(hide, conversation.prompts)),
            text=hide(conversation.text),
            diff=await conversation.changes.diff(),
            on=on and hide(on),
            messages=tuple(map(hide, conversation.messages)),
            files=tuple(evolve(f, path=hide(f.path), data=f.data and redactor.bytes(f.data)) for f in files),
            redact=hide,
        )
