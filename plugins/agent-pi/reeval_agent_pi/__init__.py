"""pi for reeval."""

from reeval_core.protocols import Image, Layout

__all__ = ["layout"]


def layout() -> Layout:
    """Where pi keeps things."""
    return Layout(
        "pi",
        Image("node:24-bookworm"),
        rules_file="AGENTS.md",
        home_skills="~/.pi/agent/skills",
        workspace_skills=".pi/skills",
    )
