"""Grok Build for reeval."""

from reeval_core.protocols import Image, Layout

__all__ = ["layout"]


def layout() -> Layout:
    """Where Grok Build keeps things."""
    return Layout(
        "grok-build",
        Image("node:24-bookworm"),
        rules_file="AGENTS.md",
        home_skills="~/.grok/skills",
        workspace_skills=".grok/skills",
        egress_hosts=("api.x.ai",),
    )
