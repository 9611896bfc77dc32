"""Cursor for reeval; its harness is not tested against the real program."""

from typing import TYPE_CHECKING

from reeval_agent_cursor._layout import layout
from reeval_core.toolkit import lazy_names

if TYPE_CHECKING:
    from reeval_agent_cursor._agent import cursor
else:
    __getattr__ = lazy_names(__name__, {"cursor": "_agent"})

__all__ = ["cursor", "layout"]
