"""Antigravity for reeval."""

from reeval_core.protocols import Image, Layout

__all__ = ["layout"]


def layout() -> Layout:
    """Where Antigravity keeps things."""
    return Layout(
        "antigravity",
        Image("node:24-bookworm"),
        rules_file="AGENTS.md",
        home_skills="~/.gemini/config/skills",
        workspace_skills=".agents/skills",
        egress_hosts=("generativelanguage.googleapis.com",),
    )
