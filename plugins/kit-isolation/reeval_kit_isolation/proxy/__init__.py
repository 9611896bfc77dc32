"""The host-side door for all of a sandbox's traffic: its policy, its brokered keys and its record."""

from reeval_kit_isolation.proxy._forward import open_forward
from reeval_kit_isolation.proxy._proxy import Proxy, open_proxy
from reeval_kit_isolation.proxy._streams import Stream

__all__ = ["Proxy", "Stream", "open_forward", "open_proxy"]
