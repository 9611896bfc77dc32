"""The facts about Antigravity: its API, efforts and tools."""

from reeval_agent_antigravity._layout import PYTHON, VERSION, layout
from reeval_agent_antigravity._session import AntigravitySession
from reeval_kit_agent import Agent, EditTool, harness_factory
from reeval_kit_models import ToolShape, ToolShapes

_LABELS = {"toolAction": "Following the script", "toolSummary": "A scripted step"}  # Every call must have these.

antigravity = harness_factory(
    Agent(
        "antigravity",
        "Antigravity",
        PYTHON,
        VERSION,
        layout,
        AntigravitySession,
        apis=("gemini",),
        provider="google",
        maker_hosts=("generativelanguage.googleapis.com", "play.googleapis.com"),
        efforts=("minimal", "low", "medium", "high", "extra_high"),
        tools=ToolShapes(
            shell=ToolShape(
                "run_command", {"CommandLine": "{command}", "Cwd": "{workspace}", "WaitMsBeforeAsync": 10000, **_LABELS}
            ),
            write=ToolShape(
                "write_to_file",
                {
                    "TargetFile": "{absolute_path}",
                    "CodeContent": "{content}",
                    "Overwrite": True,
                    "Description": "Write a file",
                    **_LABELS,
                },
            ),
            mcp=ToolShape(
                "call_mcp_tool", {"ServerName": "{server}", "ToolName": "{tool}", "Arguments": {}, **_LABELS}
            ),
        ),
        edit_tools={
            "create_file": EditTool("TargetFile", content="CodeContent"),
            "edit_file": EditTool("TargetFile", old="TargetContent", new="ReplacementContent"),
        },
    )
)
