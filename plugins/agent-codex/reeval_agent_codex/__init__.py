"""Codex for reeval."""

from reeval_agent_codex._session import CodexSession
from reeval_core.protocols import Image, Layout
from reeval_kit_agent import Agent, UnderscoredShape, harness_factory, npm_install
from reeval_kit_models import ToolShape, ToolShapes

__all__ = ["codex", "layout"]

_VERSION = "0.177.3"
_PATCH = """\
apply_patch <<'REEVAL_PATCH'
*** Begin Patch
*** Add File: {absolute_path}
{added_lines}*** End Patch
REEVAL_PATCH"""


def layout(version: str = _VERSION) -> Layout:
    """Where Codex keeps things."""
    programs = {"codex": ["@openai/codex-linux-*/vendor/*/bin/codex", ".bin/codex"]}
    return Layout(
        "codex",
        Image("node:24-bookworm", npm_install("codex", version, "@openai/codex", programs)),
        rules_file="AGENTS.md",
        home_skills="~/.agents/skills",
        workspace_skills=".agents/skills",
        egress_hosts=("api.openai.com",),
    )


codex = harness_factory(
    Agent(
        "codex",
        "Codex",
        "codex",
        _VERSION,
        layout,
        CodexSession,
        apis=("responses",),
        provider="openai",
        maker_hosts=("api.openai.com", "chatgpt.com", "*.chatgpt.com"),
        tools=ToolShapes(
            shell=ToolShape("exec_command", {"cmd": "{command}"}),
            write=ToolShape("exec_command", {"cmd": _PATCH}),
            mcp=UnderscoredShape("{tool}", namespace="mcp__{server}"),
        ),
    )
)
