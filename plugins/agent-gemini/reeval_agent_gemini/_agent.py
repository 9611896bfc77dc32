"""The facts about Gemini CLI: its APIs, efforts and tools."""

from reeval_agent_gemini._layout import VERSION, layout
from reeval_agent_gemini._session import GeminiSession
from reeval_kit_agent import Agent, EditTool, harness_factory
from reeval_kit_models import ToolShape, ToolShapes

gemini = harness_factory(
    Agent(
        "gemini",
        "Gemini CLI",
        "gemini",
        VERSION,
        layout,
        GeminiSession,
        apis=("gemini",),
        provider="google",
        maker_hosts=("generativelanguage.googleapis.com", "play.googleapis.com"),
        efforts=("minimal", "low", "medium", "high"),
        tools=ToolShapes(
            shell=ToolShape("run_shell_command", {"command": "{command}"}),
            write=ToolShape("write_file", {"file_path": "{absolute_path}", "content": "{content}"}),
            mcp=ToolShape("mcp_{server}_{tool}"),
        ),
        skill_tool=("activate_skill", "name"),
        edit_tools={
            "write_file": EditTool("file_path", content="content"),
            "replace": EditTool("file_path", old="old_string", new="new_string"),
        },
    )
)
