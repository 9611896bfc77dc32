"""Drives `fx acp`."""

from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from reeval_core.protocols import Command, HttpServer, InfraError
from reeval_harness_acp import AcpSession

_RELAY = "~/.reeval/fx.py"


class FxSession(AcpSession):
    own_limits = (*AcpSession.own_limits, "max_output_tokens", "max_model_turns")

    async def prepare(self) -> None:
        for name, server in self.servers.items():
            if isinstance(server, HttpServer) and urlsplit(server.url).hostname not in ("localhost", "127.0.0.1"):
                raise InfraError(
                    f"fx ignores the sandbox's proxy, so it can't reach the MCP server \"{name}\". "
                    "Use a stdio server, or one on localhost."
                )
        await self.sandbox.write_file(_RELAY, Path(__file__).with_name("_relay.py").read_bytes())
        await super().prepare()

    def command(self) -> Command:
        model = ["--model", self.harness.model] if self.harness.model else []
        return Command(
            ["python3", "-I", self.sandbox.resolve(_RELAY), "fx", "acp", *model, *self.harness.args],
            env={"FX_PERMISSION_MODE": "full-access", "FX_AUTO_UPGRADE": "0"},
        )

    def choices(self) -> Mapping[str, str | None]:
        return {"effort": self.harness.effort}
