"""Claude Code for reeval."""

from reeval_core.protocols import Image, Layout

__all__ = ["layout"]


def layout() -> Layout:
    """Where Claude Code keeps things."""
    return Layout(
        "claude-code",
        Image("node:24-bookworm"),
        rules_file="CLAUDE.md",
        home_skills="~/.claude/skills",
        workspace_skills=".claude/skills",
        egress_hosts=("api.anthropic.com",),
    )
