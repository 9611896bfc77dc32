"""Antigravity for reeval, through its Python SDK."""

from typing import TYPE_CHECKING

from reeval_agent_antigravity._layout import layout
from reeval_core.toolkit import lazy_names

if TYPE_CHECKING:
    from reeval_agent_antigravity._agent import antigravity
else:
    __getattr__ = lazy_names(__name__, {"antigravity": "_agent"})

__all__ = ["antigravity", "layout"]
