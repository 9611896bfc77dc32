"""OpenCode for reeval."""

from reeval_core.protocols import Image, Layout

__all__ = ["layout"]


def layout() -> Layout:
    """Where OpenCode keeps things."""
    return Layout(
        "opencode",
        Image("node:24-bookworm"),
        rules_file="AGENTS.md",
        home_skills="~/.config/opencode/skills",
        workspace_skills=".opencode/skills",
    )
