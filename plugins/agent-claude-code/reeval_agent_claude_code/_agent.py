"""The facts about Claude Code: its APIs, efforts and tools."""

from reeval_agent_claude_code._layout import VERSION, layout
from reeval_agent_claude_code._session import ClaudeCodeSession
from reeval_kit_agent import Agent, EditTool, harness_factory
from reeval_kit_models import ToolShape, ToolShapes

claude_code = harness_factory(
    Agent(
        "claude-code",
        "Claude Code",
        "claude",
        VERSION,
        layout,
        ClaudeCodeSession,
        apis=("messages",),
        provider="anthropic",
        keys=("CLAUDE_CODE_OAUTH_TOKEN",),
        maker_hosts=("api.anthropic.com",),
        efforts=("low", "medium", "high", "xhigh", "max"),
        tools=ToolShapes(
            shell=ToolShape("Bash", {"command": "{command}"}),
            write=ToolShape("Write", {"file_path": "{absolute_path}", "content": "{content}"}),
            mcp=ToolShape("mcp__{server}__{tool}"),
        ),
        skill_tool=("Skill", "skill"),
        edit_tools={
            "Write": EditTool("file_path", content="content"),
            "Edit": EditTool("file_path", old="old_string", new="new_string"),
            "NotebookEdit": EditTool("notebook_path"),
        },
    )
)
