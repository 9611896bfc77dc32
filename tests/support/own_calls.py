"""Has a real agent call any of its own tools, in a session that the test drives."""

import asyncio
import contextlib
import json

from attrs import evolve

from reeval_core.protocols import Credential
from reeval_gateways import scripted
from reeval_kit_models import ToolCall, ToolShape, ToolShapes


class AnyCall(ToolShape):
    def call(self, command, **values):
        return ToolCall(*json.loads(command))


class AtTheMakersAddress:
    """The scripted model, at the address that direct() would use. An `exec` step holds any call, as JSON."""

    id = "scripted"

    def __init__(self, calls, key=None):
        self._gateway = scripted([[{"exec": json.dumps(call)} for call in calls]])
        self._key = key
        self.requests = []

    def offer(self, need):
        return self._gateway.offer(need)

    @contextlib.asynccontextmanager
    async def open(self, context):
        need = evolve(context.need, tools=ToolShapes(AnyCall("any")))
        async with self._gateway.open(evolve(context, need=need)) as route:
            if need.direct:
                assert set(need.direct.hosts) <= set(route.hosts), "the scripted model answers for these hosts"
                route.url, route.model = need.direct.url, need.direct.model
            if self._key:
                route.key = Credential(self._key, route.key.placeholder, "never-sent", ())
            route.interceptors.insert(0, self._watch)
            yield route

    async def _watch(self, request, forward):
        self.requests.append(request)
        return await forward(request)


async def cancel_when_hanging(agent, events, seen=""):
    """Cancel a turn once its command has written the file `pid` and an event holds `seen`, and see that command end."""
    turn = asyncio.ensure_future(agent.send("Tidy up.", events.append))
    while not (pid := await agent.sandbox.read_file("pid")) or seen not in repr(events):
        assert not turn.done(), (turn.result(), events)
        await asyncio.sleep(0.05)
    assert await agent.sandbox.exec(f"kill -0 {int(pid)}")
    turn.cancel()
    await asyncio.wait([turn])
    assert turn.cancelled()
    while await agent.sandbox.exec(f"kill -0 {int(pid)}"):
        await asyncio.sleep(0.05)
