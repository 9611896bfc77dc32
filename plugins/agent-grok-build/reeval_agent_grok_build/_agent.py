"""The facts about Grok Build: its APIs, efforts and tools."""

from reeval_agent_grok_build._layout import VERSION, layout
from reeval_agent_grok_build._session import GrokBuildSession
from reeval_kit_agent import Agent, EditTool, harness_factory
from reeval_kit_models import ToolShape, ToolShapes

grok_build = harness_factory(
    Agent(
        "grok-build",
        "Grok Build",
        "grok",
        VERSION,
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
