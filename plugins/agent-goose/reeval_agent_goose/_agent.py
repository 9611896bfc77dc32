"""The facts about Goose: its APIs, efforts and tools."""

from reeval_agent_goose._layout import VERSION, layout
from reeval_agent_goose._session import GooseSession
from reeval_kit_agent import Agent, EditTool, harness_factory
from reeval_kit_models import ToolShape, ToolShapes

goose = harness_factory(
    Agent(
        "goose",
        "Goose",
        "goose",
        VERSION,
        layout,
        GooseSession,
        apis=("messages", "responses", "gemini", "chat-completions"),
        efforts=("off", "low", "medium", "high", "max"),
        tools=ToolShapes(
            shell=ToolShape("shell", {"command": "{command}"}),
            write=ToolShape("write", {"path": "{absolute_path}", "content": "{content}"}),
            mcp=ToolShape("{server}__{tool}"),
        ),
        skill_tool=("load_skill", "name"),
        edit_tools={"write": EditTool("path", content="content"), "edit": EditTool("path", old="before", new="after")},
    )
)
