"""pi for reeval."""

from reeval_agent_pi._session import PiSession
from reeval_core.protocols import Image, Layout
from reeval_kit_agent import Agent, EditTool, UnderscoredShape, harness_factory, npm_install
from reeval_kit_models import ToolShape, ToolShapes

__all__ = ["layout", "pi"]

_VERSION = "1.10.0"


def layout(version: str = _VERSION) -> Layout:
    """Where pi keeps things."""
    install = npm_install("pi", version, "@earendil-works/pi-coding-agent", {"pi": [".bin/pi"]}, node="22.19")
    return Layout(
        "pi",
        Image("node:24-bookworm", install),
        rules_file="AGENTS.md",
        home_skills="~/.pi/agent/skills",
        workspace_skills=".pi/skills",
    )


pi = harness_factory(
    Agent(
        "pi",
        "pi",
        "pi",
        _VERSION,
        layout,
        PiSession,
        apis=("messages", "responses", "gemini", "chat-completions"),
        maker_hosts=("pi.dev",),
        efforts=("off", "minimal", "low", "medium", "high", "xhigh", "max"),
        tools=ToolShapes(
            shell=ToolShape("bash", {"command": "{command}"}),
            write=ToolShape("write", {"path": "{absolute_path}", "content": "{content}"}),
            mcp=UnderscoredShape("mcp__{server}__{tool}"),
        ),
        edit_tools={
            "write": EditTool("path", content="content"),
            "edit": EditTool("path", old="oldText", new="newText", each="edits"),
        },
    )
)
