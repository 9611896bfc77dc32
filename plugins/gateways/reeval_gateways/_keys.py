"""A gateway's key: naming it, brokering it, and the header that it travels in."""

import re

from attrs import evolve

from reeval_core.errors import UsageError
from reeval_core.protocols import Credential, Forward, HttpRequest, HttpResponse, RouteContext, new_placeholder


def check_key_name(helper: str, name: str) -> str:
    """Refuse what can't be a variable's name, without repeating it: it may be the key itself."""
    if not re.fullmatch(r"[A-Za-z_]\w{0,63}", name, re.ASCII) or (len(name) > 30 and not name.isupper()):
        raise UsageError(
            f"{helper}(key=...) takes the name of the variable that holds the key, such as "
            '"MY_API_KEY", so that the key stays out of files and records.'
        )
    return name


def credential(context: RouteContext) -> Credential:
    """The route's key. With none, a placeholder that no host gets a value for, as agents won't start without one."""
    offer = context.offer
    placeholder = new_placeholder(offer.key_prefix)
    if context.key is None:
        return Credential("NO_KEY", placeholder, new_placeholder("unused-"), ())
    name, value = context.key
    return Credential(name, placeholder, value, offer.hosts, plain_http=offer.url.startswith("http:"))


async def bearer_only(request: HttpRequest, forward: Forward) -> HttpResponse:
    """Move a key from Anthropic's header to the one that gateways document."""
    if key := dict(request.headers).get("x-api-key"):
        others = (header for header in request.headers if header[0] not in ("x-api-key", "authorization"))
        request = evolve(request, headers=(*others, ("authorization", f"Bearer {key}")))
    return await forward(request)
