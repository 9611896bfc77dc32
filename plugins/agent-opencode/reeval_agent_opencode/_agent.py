"""The facts about OpenCode: its APIs, efforts and tools."""

from reeval_agent_opencode._layout import VERSION, layout
from reeval_agent_opencode._session import OpenCodeSession
from reeval_kit_agent import Agent, EditTool, harness_factory
from reeval_kit_models import ToolShape, ToolShapes

opencode = harness_factory(
    Agent(
        "opencode",
        "OpenCode",
        "opencode",
        VERSION,
        layout,
        OpenCodeSession,
        apis=("messages", "responses", "gemini", "chat-completions"),
        maker_hosts=("opencode.ai", "*.opencode.ai", "models.dev"),
        tools=ToolShapes(
            shell=ToolShape("bash", {"command": "{command}", "description": "Run a command"}),
            write=ToolShape("write", {"filePath": "{absolute_path}", "content": "{content}"}),
            mcp=ToolShape("{server}_{tool}"),
        ),
        skill_tool=("skill", "name"),
        edit_tools={
            "write": EditTool("filePath", content="content"),
            "edit": EditTool("filePath", old="oldString", new="newString"),
        },
    )
)
