"""The facts about pi: its APIs, efforts and tools."""

from reeval_agent_pi._layout import VERSION, layout
from reeval_agent_pi._session import PiSession
from reeval_kit_agent import Agent, EditTool, UnderscoredShape, harness_factory
from reeval_kit_models import ToolShape, ToolShapes

pi = harness_factory(
    Agent(
        "pi",
        "pi",
        "pi",
        VERSION,
        layout,
        PiSession,
        apis=("messages", "responses", "gemini", "chat-completions"),
        maker_hosts=("pi.dev",),
        efforts=("off", "minimal", "low", "medium", "high", "xhigh", "max"),
        tools=ToolShapes(
            shell=ToolShape("bash", {"command": "{command}"}),
            write=ToolShape("write", {"path": "{absolute_path}", "content": "{content}"}),
            mcp=UnderscoredShape("mcp__{server}__{tool}"),
        ),
        edit_tools={
            "write": EditTool("path", content="content"),
            "edit": EditTool("path", old="oldText", new="newText", each="edits"),
        },
    )
)
