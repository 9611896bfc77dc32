"""Drives `opencode run`, and translates its JSON events."""

from typing import Any

from reeval_core.protocols import ChangeKind, StdioServer
from reeval_kit_agent import Record, StreamSession, Turn

_CONFIG_FILE = "~/.reeval/opencode.json"

# For each API: the provider whose catalogue has its models' limits, its SDK, and the path that the SDK leaves out.
_PROVIDERS = {
    "messages": ("anthropic", "@ai-sdk/anthropic", "/v1"),
    "responses": ("openai", "@ai-sdk/openai", ""),
    "gemini": ("google", "@ai-sdk/google", "/v1beta"),
    "chat-completions": ("reeval", "@ai-sdk/openai-compatible", ""),
}
_CHANGES: dict[str, ChangeKind] = {"update": "modify", "delete": "delete"}


class OpenCodeSession(StreamSession):
    mcp_spelling = "{server}_{tool}"

    async def prepare(self) -> None:
        provider, sdk, path = _PROVIDERS[self.route.api]
        servers = {
            name: {"type": "local", "command": [server.command, *server.args]}
            if isinstance(server, StdioServer)
            else {"type": "remote", "url": server.url, "headers": server.headers, "oauth": False}
            for name, server in self.servers.items()
        }
        effort = self.harness.effort
        model = {"variants": {effort: self._effort_options(effort)}} if effort else {}
        options = {"baseURL": self.route.url + path, "apiKey": self.key}
        await self.configure(
            _CONFIG_FILE,
            {
                "model": f"{provider}/{self.model}",
                "small_model": f"{provider}/{self.model}",
                "enabled_providers": [provider],
                "provider": {provider: {"npm": sdk, "options": options, "models": {self.model: model}}},
                "mcp": servers,
                "snapshot": False,  # Its undo history, which it would keep in the workspace's .git.
            },
        )
        self.env = {
            "OPENCODE_CONFIG": self.sandbox.resolve(_CONFIG_FILE),
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "OPENCODE_DISABLE_AUTOUPDATE": "1",
        }

    def _effort_options(self, effort: str) -> dict[str, Any]:
        """OpenCode ignores a variant that its catalogue doesn't list for the model, so spell it out."""
        if self.route.api == "messages":
            return {"effort": effort}
        if self.route.api == "gemini":
            return {"thinkingConfig": {"includeThoughts": True, "thinkingLevel": effort}}
        return {"reasoningEffort": effort}

    def command(self) -> list[str]:
        return [
            *("opencode", "run", "--format", "json", "--auto", "--thinking", "--title", "reeval"),
            *self.option("--variant", self.harness.effort),
            *self.option("--session", self.conversation),
            *self.harness.args,
        ]

    async def translate(self, record: Record, turn: Turn) -> None:
        self.conversation = self.conversation or record.get("sessionID")
        match record["type"]:
            case "text":
                turn.say(record["part"]["text"])
            case "reasoning":
                turn.think(record["part"]["text"])
            case "tool_use":
                await _translate_tool(record["part"], turn)
            case "step_finish":
                turn.end()  # Its stream has no closing event.
            case "error":
                name = record["error"].get("name", "error")
                message = record["error"].get("data", {}).get("message") or name
                turn.end(
                    "gave-up" if name in ("ContextOverflowError", "MessageOutputLengthError") else "error", message
                )
        turn.flush()


async def _translate_tool(part: Record, turn: Turn) -> None:
    call, state = part["callID"], part["state"]
    details = state.get("metadata") or {}
    ok = state["status"] == "completed" and details.get("exit", 0) == 0
    if ok and part["tool"] == "apply_patch":
        for file in details["files"]:
            await turn.edited(call, file.get("movePath") or file["filePath"], _CHANGES.get(file["type"]))
        return
    turn.call(call, part["tool"], state.get("input"))
    took = state["time"]["end"] - state["time"]["start"]
    await turn.answer(call, state.get("output", state.get("error")), ok=ok, duration_ms=took)
