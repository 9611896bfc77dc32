"""The facts about Cursor. It calls only its maker's service, so it has no route and no meter."""

from reeval_agent_cursor._layout import layout
from reeval_agent_cursor._session import PROGRAM, CursorSession
from reeval_kit_agent import Agent, EditTool, harness_factory

cursor = harness_factory(
    Agent(
        "cursor",
        "Cursor",
        PROGRAM,
        None,
        layout,
        CursorSession,
        keys=("CURSOR_API_KEY",),
        efforts=(),  # A model's name has its effort.
        edit_tools={"write": EditTool("path", content="fileText"), "edit": EditTool("path")},
    )
)
