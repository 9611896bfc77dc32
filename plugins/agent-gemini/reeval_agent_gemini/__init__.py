"""Gemini CLI for reeval."""

from reeval_agent_gemini._session import GeminiSession
from reeval_core.protocols import Image, Layout
from reeval_kit_agent import Agent, EditTool, harness_factory, npm_install
from reeval_kit_models import ToolShape, ToolShapes

__all__ = ["gemini", "layout"]

_VERSION = "0.72.0"


def layout(version: str = _VERSION) -> Layout:
    """Where Gemini CLI keeps things."""
    install = npm_install("gemini", version, "@google/gemini-cli", {"gemini": [".bin/gemini"]}, node="20")
    return Layout(
        "gemini",
        Image("node:24-bookworm", install),
        rules_file="GEMINI.md",
        home_skills="~/.gemini/skills",
        workspace_skills=".gemini/skills",
        egress_hosts=("generativelanguage.googleapis.com",),
    )


gemini = harness_factory(
    Agent(
        "gemini",
        "Gemini CLI",
        "gemini",
        _VERSION,
        layout,
        GeminiSession,
        apis=("gemini",),
        provider="google",
        maker_hosts=("generativelanguage.googleapis.com", "play.googleapis.com"),
        efforts=("minimal", "low", "medium", "high"),
        tools=ToolShapes(
            shell=ToolShape("run_shell_command", {"command": "{command}"}),
            write=ToolShape("write_file", {"file_path": "{absolute_path}", "content": "{content}"}),
            mcp=ToolShape("mcp_{server}_{tool}"),
        ),
        skill_tool=("activate_skill", "name"),
        edit_tools={
            "write_file": EditTool("file_path", content="content"),
            "replace": EditTool("file_path", old="old_string", new="new_string"),
        },
    )
)
