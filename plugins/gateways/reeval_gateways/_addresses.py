"""Choosing an API for a caller, and the base URL that goes with it."""

from collections.abc import Sequence

from reeval_core.errors import UsageError
from reeval_core.protocols import ModelNeed
from reeval_kit_models import APIS

STAND_IN = "model.reeval.test"
"""A host that exists only at the proxy. No name under `.test` can be registered."""


def choose_api(need: ModelNeed, spoken: Sequence[str]) -> str | None:
    """The caller's favourite among these APIs, or `None` if it makes no model calls. Raises `UsageError`."""
    if not need.apis:
        if need.direct or need.maker_hosts:
            raise UsageError("this agent works only through its maker's own route, direct()")
        return None
    if api := next((api for api in need.apis if api in spoken), None):
        return api
    raise UsageError(f"it speaks {' and '.join(spoken)}, and {' or '.join(need.apis)} is needed")


def base_url(root: str, api: str) -> str:
    """The base that callers of this API expect, from an address with no version at its end."""
    return root if APIS[api].version else f"{root}/v1"
