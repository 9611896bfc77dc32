"""OpenCode for reeval."""

from reeval_agent_opencode._session import OpenCodeSession
from reeval_core.protocols import Image, Layout
from reeval_kit_agent import Agent, EditTool, harness_factory, npm_install
from reeval_kit_models import ToolShape, ToolShapes

__all__ = ["layout", "opencode"]

_VERSION = "1.19.5"


def layout(version: str = _VERSION) -> Layout:
    """Where OpenCode keeps things."""
    install = npm_install(
        "opencode",
        version,
        "opencode-ai",
        # Its skill and search tools need ripgrep, which it would download in every attempt.
        {"opencode": ["opencode-linux-*/bin/opencode"], "rg": ["@vscode/ripgrep-linux-*/bin/rg"]},
        also=["@vscode/ripgrep@1.18.0"],
        # Of the two builds for x64, the baseline one runs on every processor.
        unpack="rm -rf node_modules/opencode-linux-x64 node_modules/opencode-linux-x64-musl",
    )
    return Layout(
        "opencode",
        Image("node:24-bookworm", install),
        rules_file="AGENTS.md",
        home_skills="~/.config/opencode/skills",
        workspace_skills=".opencode/skills",
    )


opencode = harness_factory(
    Agent(
        "opencode",
        "OpenCode",
        "opencode",
        _VERSION,
        layout,
        OpenCodeSession,
        apis=("messages", "responses", "gemini", "chat-completions"),
        maker_hosts=("opencode.ai", "*.opencode.ai", "models.dev"),
        tools=ToolShapes(
            shell=ToolShape("bash", {"command": "{command}", "description": "Run a command"}),
            write=ToolShape("write", {"filePath": "{absolute_path}", "content": "{content}"}),
            mcp=ToolShape("{server}_{tool}"),
        ),
        skill_tool=("skill", "name"),
        edit_tools={
            "write": EditTool("filePath", content="content"),
            "edit": EditTool("filePath", old="oldString", new="newString"),
        },
    )
)
