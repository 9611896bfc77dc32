"""Ordinary programs find the proxy and trust it through their variables alone."""

import pytest
from isolation_support import NEEDS_BWRAP

from reeval_core.protocols import Egress, HttpResponse, Route
from reeval_core.testing import check, started_sandbox
from reeval_core.testing.checks import Suite
from reeval_core.testing.servers import serving
from reeval_sandbox_bubblewrap import bubblewrap

pytestmark = [pytest.mark.slow, *NEEDS_BWRAP]

CLIENTS = {
    "curl": "curl -sS {url}",
    "python3": "python3 -c 'import sys, urllib.request as u; u.urlopen(sys.argv[1])' {url}",
    "git": "git ls-remote {url}",
    "wget": "wget -qO- {url}",
    "npm": "npm view --fetch-retries 0 --registry {url} anything",
}


async def run_client(box, name, command):
    if not await box.exec(f"command -v {name}"):
        pytest.skip(f"does not apply: the system has no {name}")
    return await box.exec(command)


class TestClients(Suite):
    @pytest.mark.parametrize("name", CLIENTS)
    @check
    async def test_an_intercepted_host_is_reached_over_tls(self, name):
        asked = []

        async def answer(request, forward):
            async def body():
                yield b"{}"

            asked.append(request.url)
            return HttpResponse(200, (), body())

        route = Route("test", "any", "https://model.test", None, ("model.test",), interceptors=[answer])
        async with started_sandbox(bubblewrap(), egress=Egress("deny-all"), route=route) as box:
            result = await run_client(box, name, CLIENTS[name].format(url="https://model.test/here"))
        assert any(url.startswith("https://model.test/here") for url in asked), result

    @pytest.mark.parametrize("name", [*CLIENTS, "node"])
    @check
    async def test_a_named_loopback_port_is_the_hosts(self, name):
        command = CLIENTS.get(name, "node -e 'fetch(process.argv[1])' {url}")
        with serving() as server:
            async with started_sandbox(bubblewrap(), egress=Egress("allow-list", (server.entry,))) as box:
                result = await run_client(box, name, command.format(url=f"{server.url}/here"))
        assert any("/here" in request.url for request in server.requests), result
