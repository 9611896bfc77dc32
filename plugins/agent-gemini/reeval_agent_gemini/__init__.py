"""Gemini CLI for reeval."""

from typing import TYPE_CHECKING

from reeval_agent_gemini._layout import layout
from reeval_core.toolkit import lazy_names

if TYPE_CHECKING:
    from reeval_agent_gemini._agent import gemini
else:
    __getattr__ = lazy_names(__name__, {"gemini": "_agent"})

__all__ = ["gemini", "layout"]
