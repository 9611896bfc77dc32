"""Goose for reeval."""

from reeval_agent_goose._session import GooseSession
from reeval_core.protocols import Image, Layout
from reeval_kit_agent import Agent, EditTool, harness_factory, npm_install
from reeval_kit_models import ToolShape, ToolShapes

__all__ = ["goose", "layout"]

_VERSION = "1.50.0"


def layout(version: str = _VERSION) -> Layout:
    """Where Goose keeps things."""
    programs = {"goose": ["@aaif/goose-binary-linux-*/bin/goose"]}
    return Layout(
        "goose",
        Image("node:24-bookworm", npm_install("goose", version, "@aaif/goose-acp", programs)),
        rules_file="AGENTS.md",
        home_skills="~/.config/goose/skills",
        workspace_skills=".goose/skills",
    )


goose = harness_factory(
    Agent(
        "goose",
        "Goose",
        "goose",
        _VERSION,
        layout,
        GooseSession,
        apis=("messages", "responses", "gemini", "chat-completions"),
        efforts=("off", "low", "medium", "high", "max"),
        tools=ToolShapes(
            shell=ToolShape("shell", {"command": "{command}"}),
            write=ToolShape("write", {"path": "{absolute_path}", "content": "{content}"}),
            mcp=ToolShape("{server}__{tool}"),
        ),
        skill_tool=("load_skill", "name"),
        edit_tools={"write": EditTool("path", content="content"), "edit": EditTool("path", old="before", new="after")},
    )
)
