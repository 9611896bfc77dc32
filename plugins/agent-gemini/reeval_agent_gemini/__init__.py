"""Gemini CLI for reeval."""

from reeval_core.protocols import Image, Layout

__all__ = ["layout"]


def layout() -> Layout:
    """Where Gemini CLI keeps things."""
    return Layout(
        "gemini",
        Image("node:24-bookworm"),
        rules_file="GEMINI.md",
        home_skills="~/.gemini/skills",
        workspace_skills=".gemini/skills",
        egress_hosts=("generativelanguage.googleapis.com",),
    )
