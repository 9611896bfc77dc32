"""The core."""

from reeval_core.protocols.gateway import direct

__all__ = ["direct"]
