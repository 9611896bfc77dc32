"""Codex for reeval."""

from reeval_core.protocols import Image, Layout

__all__ = ["layout"]


def layout() -> Layout:
    """Where Codex keeps things."""
    return Layout(
        "codex",
        Image("node:24-bookworm"),
        rules_file="AGENTS.md",
        home_skills="~/.agents/skills",
        workspace_skills=".agents/skills",
        egress_hosts=("api.openai.com",),
    )
