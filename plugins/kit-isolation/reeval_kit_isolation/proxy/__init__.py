"""The host-side door for all of a sandbox's traffic: its policy, its brokered keys and its record."""

from reeval_kit_isolation.proxy._forward import open_forward

__all__ = ["open_forward"]
