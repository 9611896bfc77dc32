"""An agent as data, and the harness and options that every agent has."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any, Protocol

from attrs import Factory, evolve, field, frozen

from reeval_core.protocols import (
    Capability,
    Gateway,
    Harness,
    Layout,
    ModelNeed,
    Session,
    SessionContext,
    UsageError,
)
from reeval_core.toolkit import Duration, check_range, checked, did_you_mean, got, seconds
from reeval_kit_agent._edits import EditTool
from reeval_kit_models import MeterOptions, ToolShapes, direct_offer, split_model

if TYPE_CHECKING:
    from reeval_kit_agent._session import AgentSession

_EXACT_VERSION = re.compile(r"\d+\.\d+\.\d+[0-9A-Za-z.+-]*")


@frozen
class Agent:
    """The facts about one agent program.

    `title` is its name in messages, `program` the command that must be on `PATH`, and `layout` a
    function of the version. `apis` are the wire formats that it can speak to any address; with none, it
    gets no route and is not metered. `provider` serves a model whose name tells no other, and `keys` are
    further variables that can hold that provider's key; with no `apis`, the sandbox must have one of them.
    `efforts` lists what `effort` may be: `None` for any text. `tools`, `skill_tool` (its name, and the argument
    that names the skill) and `edit_tools` say which of its tools are which.
    """

    kind: str
    title: str
    program: str | None
    version: str | None
    layout: Callable[..., Layout] = field(repr=False)
    session: "type[AgentSession]" = field(repr=False)
    apis: tuple[str, ...] = ()
    provider: str | None = None
    keys: tuple[str, ...] = ()
    maker_hosts: tuple[str, ...] = ()
    efforts: tuple[str, ...] | None = None
    tools: ToolShapes | None = field(default=None, hash=False)
    skill_tool: tuple[str, str] | None = None
    edit_tools: Mapping[str, EditTool] = field(default=Factory(dict), hash=False)
    sends_rules: bool = True
    sends_skills: bool = True


@frozen
class AgentHarness(Harness):
    """One agent with a user's options. `args` go on its command line."""

    agent: Agent = field(repr=False)
    id: str
    kind: str
    layout: Layout = field(repr=False)
    meter: MeterOptions
    model: str | None = None
    effort: str | None = None
    version: str | None = None
    args: tuple[str, ...] = ()
    gateway: Gateway | str | None = None
    max_concurrent: int | None = None
    start_timeout: float = 90.0
    needs: Mapping[Capability, str] = field(default=Factory(dict), repr=False, hash=False)

    def model_need(self) -> ModelNeed:
        agent = self.agent
        direct = direct_offer(self.model, agent.apis, agent.provider) if agent.apis else None
        if direct and split_model(self.model or "")[0] in (None, agent.provider):
            direct = evolve(direct, keys=(*direct.keys, *agent.keys))
        # Through any gateway, a model does best on its own provider's API; most others speak Chat Completions.
        best = direct.api if direct else "chat-completions"
        apis = tuple(sorted(agent.apis, key=lambda api: (api != best, api != "chat-completions")))
        return ModelNeed(self.model, apis, direct, agent.maker_hosts, agent.session.tool_shapes(self))

    def start(self, context: SessionContext) -> AbstractAsyncContextManager[Session]:
        return self.agent.session(self, context).opened()


class HarnessFactory(Protocol):
    """The helper that a config calls, such as `claude_code`."""

    agent: Agent

    def __call__(
        self,
        model: str | None = None,
        *,
        effort: str | None = None,
        version: str | None = None,
        args: Sequence[str] = (),
        gateway: Gateway | str | None = None,
        id: str | None = None,
        max_concurrent: int | None = None,
        start_timeout: Duration = "90s",
        retries: Mapping[str, Any] | None = None,
        prices: Mapping[str, Any] | None = None,
    ) -> AgentHarness: ...


def harness_factory(agent: Agent) -> HarnessFactory:
    """Make an agent's helper, which is also its entry point in `reeval.harnesses`."""
    name = agent.kind.replace("-", "_")

    def factory(
        model: str | None = None,
        *,
        effort: str | None = None,
        version: str | None = None,
        args: Sequence[str] = (),
        gateway: Gateway | str | None = None,
        id: str | None = None,
        max_concurrent: int | None = None,
        start_timeout: Duration = "90s",
        retries: Mapping[str, Any] | None = None,
        prices: Mapping[str, Any] | None = None,
    ) -> AgentHarness:
        for option, value in {"model": model, "effort": effort, "id": id}.items():
            if value is not None and not (value.strip() and value.isprintable()):
                raise UsageError(f"{name}({option}=...) takes a name, or leave it out {got(value)}")
        if any("\0" in arg for arg in args):
            raise UsageError(f"{name}(args=...) can't hold a NUL character {got(args)}")
        if effort and agent.efforts is not None and effort not in agent.efforts:
            advice = did_you_mean(effort, agent.efforts) if agent.efforts else "Leave it out."
            raise UsageError(f"{name}(effort=...): {agent.title} has no effort {effort!r}. {advice}")
        if version is not None and not agent.version:
            raise UsageError(f"{name}(version=...): reeval doesn't install {agent.title}. Leave it out.")
        if version is not None and not _EXACT_VERSION.fullmatch(version):
            raise UsageError(
                f"{name}(version=...) takes an exact version, such as {agent.version!r}, "
                f"so that every run has the same program {got(version)}"
            )
        check_range(f"{name}(max_concurrent=...)", max_concurrent, 1)
        return AgentHarness(
            agent,
            id=id or agent.kind,
            kind=agent.kind,
            layout=agent.layout(version) if version else agent.layout(),
            meter=MeterOptions.parse(retries, prices),
            model=model,
            effort=effort,
            version=version or agent.version,
            args=tuple(args),
            gateway=gateway,
            max_concurrent=max_concurrent,
            start_timeout=seconds(start_timeout, f"{name}(start_timeout=...)"),
            needs=_needs(agent),
        )

    factory.__name__ = factory.__qualname__ = name
    factory.__doc__ = f"{agent.title}{f' {agent.version}' if agent.version else ''}, run in an isolating sandbox."
    helper: Any = checked(factory)
    helper.agent = agent
    made: HarnessFactory = helper
    return made


def _needs(agent: Agent) -> dict[Capability, str]:
    needs: dict[Capability, str] = {
        "isolation": f"The {agent.title} harness needs the Docker sandbox: set sandbox=docker() in the "
        "environment. podman() and bubblewrap() work too."
    }
    if agent.apis:
        needs["brokering"] = (
            f"The {agent.title} harness needs a sandbox that brokers its model calls: "
            "use docker(), podman() or bubblewrap()."
        )
    return needs
