"""Grok Build for reeval."""

from reeval_agent_grok_build._session import GrokBuildSession
from reeval_core.protocols import Image, Layout
from reeval_kit_agent import Agent, EditTool, harness_factory, npm_install
from reeval_kit_models import ToolShape, ToolShapes

__all__ = ["grok_build", "layout"]

_VERSION = "1.0.41"
_UNPACK = """\
for packed in node_modules/@xai-official/grok-linux-*/bin/grok.br; do
  [ -f "$packed" ] || continue
  node -e 'fs.writeFileSync(1, zlib.brotliDecompressSync(fs.readFileSync(0)))' <"$packed" >"${packed%.br}"
  rm "$packed"
done"""


def layout(version: str = _VERSION) -> Layout:
    """Where Grok Build keeps things."""
    programs = {"grok": ["@xai-official/grok-linux-*/bin/grok"]}
    return Layout(
        "grok-build",
        Image("node:24-bookworm", npm_install("grok-build", version, "@xai-official/grok", programs, unpack=_UNPACK)),
        rules_file="AGENTS.md",
        home_skills="~/.grok/skills",
        workspace_skills=".grok/skills",
        egress_hosts=("api.x.ai",),
    )


grok_build = harness_factory(
    Agent(
        "grok-build",
        "Grok Build",
        "grok",
        _VERSION,
        layout,
        GrokBuildSession,
        apis=("responses", "chat-completions"),
        provider="xai",
        maker_hosts=("api.x.ai", "*.x.ai", "grok.com", "*.grok.com"),
        tools=ToolShapes(
            shell=ToolShape("run_terminal_command", {"command": "{command}", "description": "Run a command"}),
            write=ToolShape("write", {"file_path": "{absolute_path}", "content": "{content}"}),
            mcp=ToolShape("use_tool", {"tool_name": "{server}__{tool}", "tool_input": {}}),
        ),
        edit_tools={
            "write": EditTool("file_path", content="content"),
            "search_replace": EditTool("file_path", old="old_string", new="new_string"),
        },
    )
)
