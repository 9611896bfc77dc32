"""The attempts in Inspect: inspect_task.py ATTEMPTS AT_ONCE.

The tools are the lightest that do the work: Inspect's own `bash` would start a login shell for each step.
"""

import sys

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageAssistant, ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import CORRECT, INCORRECT, Score, accuracy, scorer
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import ToolCall, tool
from inspect_ai.util import sandbox

MODEL = "mockllm/model"


@tool
def shell():
    async def execute(command: str):
        """Run a command.

        Args:
            command: The command line.
        """
        return (await sandbox().exec(["sh", "-c", command])).stdout

    return execute


@tool
def write():
    async def execute(path: str, text: str):
        """Write a file.

        Args:
            path: Its path.
            text: Its content.
        """
        await sandbox().write_file(path, text)
        return "Written."

    return execute


@scorer(metrics=[accuracy()])
def greets():
    async def score(state, target):
        grep = await sandbox().exec(["grep", "-q", "hello", "greet.js"])
        return Score(value=CORRECT if grep.success else INCORRECT)

    return score


def answer(messages, tools, tool_choice, config):
    if messages[-1].role == "tool":
        output = ModelOutput.from_content(MODEL, "Done.")
    else:
        calls = [
            ToolCall("1", "shell", {"command": "ls"}),
            ToolCall("2", "write", {"path": "greet.js", "text": "hello\n"}),
        ]
        output = ModelOutput.from_message(ChatMessageAssistant(content="", tool_calls=calls), stop_reason="tool_calls")
    output.usage = ModelUsage(input_tokens=1, output_tokens=1, total_tokens=2)  # Or it would load a tokenizer.
    return output


attempts, at_once = map(int, sys.argv[1:])
task = inspect_ai.Task(
    dataset=[Sample("Create greet.js.") for _ in range(attempts)],
    solver=[use_tools(shell(), write()), generate()],
    scorer=greets(),
    sandbox="local",
)
limits = dict.fromkeys(["max_samples", "max_sandboxes", "max_subprocesses", "max_connections"], at_once)
inspect_ai.eval(task, model=get_model(MODEL, custom_outputs=answer), log_dir="logs", display="none", **limits)
