"""What every agent's session does around the agent: checks at the start, and metering of each turn."""

import asyncio
import re
from abc import abstractmethod
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, ClassVar, Self

from reeval_core.protocols import (
    Command,
    Event,
    HttpServer,
    InfraError,
    Route,
    Session,
    SessionContext,
    StdioServer,
    TurnResult,
)
from reeval_kit_agent._agent import AgentHarness
from reeval_kit_agent._edits import Edits
from reeval_kit_agent._mcp import McpNames, behind_launcher, probe
from reeval_kit_agent._settings import write_settings
from reeval_kit_agent._turn import Turn
from reeval_kit_models import Meter, ToolShapes, metered

# Some agents run commands in a login shell, where Debian's /etc/profile would drop the image's PATH.
_KEEP_PATH = r"""
for profile in ~/.bash_profile ~/.bash_login ~/.profile; do [ -f "$profile" ] && break; done
own=$(cat "$profile" 2>/dev/null)
printf "export PATH='%s'\n%s\n" "$(printf %s "$PATH" | sed "s/'/'\\\\''/g")" "$own" >"$profile"
"""


class AgentSession(Session):
    """One conversation with an agent. Subclass it and write `prepare` and `run`.

    `servers` are the MCP servers to give the agent; each has answered with its `mcp_tools` by the time of `prepare`.
    `variables` names the sandbox's variables, for an agent that passes on only those that it is told to.
    What is pushed on `cleanup`, such as a long-lived process, is closed when the session ends.
    """

    mcp_spelling: ClassVar[str] = "mcp__{server}__{tool}"
    """How the agent names an MCP server's tool when it reports a call."""

    def __init__(self, harness: AgentHarness, context: SessionContext):
        self.harness = harness
        self.context = context
        self.sandbox = context.sandbox
        self.servers: dict[str, StdioServer | HttpServer] = {}
        self.mcp_tools: dict[str, Sequence[str]] = {}
        self.variables: tuple[str, ...] = ()
        self.cleanup = AsyncExitStack()
        self._edits = Edits(context.sandbox)
        self._mcp_name = McpNames(self.mcp_spelling, {})
        self._meter: Meter | None = None

    @classmethod
    def tool_shapes(cls, harness: AgentHarness) -> ToolShapes | None:
        """The agent's tools, for a stand-in model. Override it where they depend on the options."""
        return harness.agent.tools

    @abstractmethod
    async def prepare(self) -> None:
        """Get the agent ready for a prompt. Nothing may be written into the workspace."""

    @abstractmethod
    async def run(self, prompt: str, turn: Turn) -> None:
        """Have the agent answer, telling `turn` what it does. If cancelled, stop the agent."""

    @property
    def route(self) -> Route:
        """The way to the model, for an agent that has `apis`."""
        if self.context.route is None:
            raise InfraError(f"{self.harness.agent.title} was given no route to a model. Set a gateway that has one.")
        return self.context.route

    @property
    def key(self) -> str:
        """The text that stands for the key in this attempt."""
        return self.route.key.placeholder if self.route.key else "none"

    @property
    def model(self) -> str:
        """The model to ask for, for an agent that has no default of its own."""
        if self.route.model is None:
            raise InfraError(f"{self.harness.agent.title} has no default model: set model= on the harness.", halt=True)
        return self.route.model

    def server_entries(
        self,
        *,
        command: str = "command",
        url: str = "url",
        headers: str = "headers",
        stdio: Mapping[str, Any] | None = None,
        http: Mapping[str, Any] | None = None,
    ) -> dict[str, dict[str, Any]]:
        """The MCP servers as settings, under the agent's names for the keys, with more keys for each kind."""
        return {
            name: {command: server.command, "args": server.args, **(stdio or {})}
            if isinstance(server, StdioServer)
            else {url: server.url, headers: server.headers, **(http or {})}
            for name, server in self.servers.items()
        }

    async def configure(
        self, path: str, settings: Mapping[str, Any], defaults: Mapping[str, Any] | None = None
    ) -> None:
        """Write a JSON, TOML or YAML file under `~/`, leaving out values of `None`.

        Where the environment has a file there, it beats `defaults`, and `settings` beat it.
        """
        await write_settings(self.sandbox, path, settings, defaults or {})

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[Self]:
        """The session's life, as `Harness.start` gives it."""
        agent = self.harness.agent
        async with self.cleanup:
            await self._find_key()
            await self._find_program()
            await self._look_at_variables()
            await self._connect_servers()
            if agent.apis:
                self._meter = self.cleanup.enter_context(
                    metered(
                        self.context,
                        self.harness.meter,
                        sends_rules=agent.sends_rules,
                        sends_skills=agent.sends_skills,
                    )
                )
            else:
                rules = ["rules"] if self.context.rules else []
                for subject in (*rules, *(f"skill {skill.name}" for skill in self.context.skills)):
                    self.context.attempt.monitor.treatment(subject, verified=False)
            await self.prepare()
            yield self

    async def send(self, prompt: str, emit: Callable[[Event], None]) -> TurnResult:
        await self._edits.look()
        turn = Turn(self.harness.agent, emit, self._edits, self._mcp_name)
        if self._meter:
            self._meter.begin(prompt)
        try:
            await self.run(prompt, turn)
        finally:
            result = turn.close()
        return self._meter.finish(result) if self._meter else result

    async def _find_key(self) -> None:
        agent = self.harness.agent
        if agent.apis or not agent.keys:
            return
        values = "".join(f"${key}" for key in agent.keys)
        if not await self.sandbox.exec(f'[ -n "{values}" ]'):
            key = agent.keys[0]
            raise InfraError(
                f"{agent.title} needs {' or '.join(agent.keys)}, and the sandbox has none. reeval can't broker this "
                f'key, so give it to the environment as it is: env={{"{key}": secret("{key}")}}.'
            )

    async def _find_program(self) -> None:
        agent = self.harness.agent
        if agent.program and not await self.sandbox.exec(Command(["sh", "-c", 'command -v "$0"', agent.program])):
            advice = "Put it in the sandbox's image or on its PATH"
            if self.harness.layout.image.install:
                advice += ", or let reeval install it: docker(base=...) does, where docker(image=...) adds nothing"
            raise InfraError(f"{agent.title} is not in the sandbox: there is no {agent.program} on PATH. {advice}.")

    async def _look_at_variables(self) -> None:
        listing = await self.sandbox.exec(_KEEP_PATH + "env")
        self.variables = tuple(re.findall(r"^([A-Za-z_]\w*)=", listing.stdout, re.MULTILINE | re.ASCII))

    async def _connect_servers(self) -> None:
        mcp = self.context.mcp
        # Half of the limit, so that a silent server is named before the start as a whole times out.
        probes = (probe(self.context, name, self.harness.start_timeout / 2) for name in mcp)
        for name, found in zip(mcp, await asyncio.gather(*probes, return_exceptions=True), strict=True):
            if isinstance(found, BaseException):
                raise found
            self.mcp_tools[name] = found
        self._mcp_name = McpNames(self.mcp_spelling, self.mcp_tools)
        for number, (name, server) in enumerate(mcp.items()):
            local = isinstance(server, StdioServer) and await behind_launcher(self.sandbox, number, server)
            self.servers[name] = local or server
