"""Claude Code for reeval."""

from reeval_agent_claude_code._session import ClaudeCodeSession
from reeval_core.protocols import Image, Layout
from reeval_kit_agent import Agent, EditTool, harness_factory, npm_install
from reeval_kit_models import ToolShape, ToolShapes

__all__ = ["claude_code", "layout"]

_VERSION = "2.1.358"


def layout(version: str = _VERSION) -> Layout:
    """Where Claude Code keeps things."""
    programs = {"claude": ["@anthropic-ai/claude-code-linux-*/claude", ".bin/claude"]}
    return Layout(
        "claude-code",
        Image("node:24-bookworm", npm_install("claude-code", version, "@anthropic-ai/claude-code", programs)),
        rules_file="CLAUDE.md",
        home_skills="~/.claude/skills",
        workspace_skills=".claude/skills",
        egress_hosts=("api.anthropic.com",),
    )


claude_code = harness_factory(
    Agent(
        "claude-code",
        "Claude Code",
        "claude",
        _VERSION,
        layout,
        ClaudeCodeSession,
        apis=("messages",),
        provider="anthropic",
        keys=("CLAUDE_CODE_OAUTH_TOKEN",),
        maker_hosts=("api.anthropic.com",),
        efforts=("low", "medium", "high", "xhigh", "max"),
        tools=ToolShapes(
            shell=ToolShape("Bash", {"command": "{command}"}),
            write=ToolShape("Write", {"file_path": "{absolute_path}", "content": "{content}"}),
            mcp=ToolShape("mcp__{server}__{tool}"),
        ),
        skill_tool=("Skill", "skill"),
        edit_tools={
            "Write": EditTool("file_path", content="content"),
            "Edit": EditTool("file_path", old="old_string", new="new_string"),
            "NotebookEdit": EditTool("notebook_path"),
        },
    )
)
