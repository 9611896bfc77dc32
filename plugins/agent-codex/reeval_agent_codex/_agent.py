"""The facts about Codex: its APIs, efforts and tools."""

from reeval_agent_codex._layout import VERSION, layout
from reeval_agent_codex._session import CodexSession
from reeval_kit_agent import Agent, UnderscoredShape, harness_factory
from reeval_kit_models import ToolShape, ToolShapes

_PATCH = """\
apply_patch <<'REEVAL_PATCH'
*** Begin Patch
*** Add File: {absolute_path}
{added_lines}*** End Patch
REEVAL_PATCH"""

codex = harness_factory(
    Agent(
        "codex",
        "Codex",
        "codex",
        VERSION,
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
