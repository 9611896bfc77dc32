"""Goose for reeval."""

from reeval_core.protocols import Image, Layout

__all__ = ["layout"]


def layout() -> Layout:
    """Where Goose keeps things."""
    return Layout(
        "goose",
        Image("node:24-bookworm"),
        rules_file="AGENTS.md",
        home_skills="~/.config/goose/skills",
        workspace_skills=".goose/skills",
    )
