"""Grok Build for reeval."""

from typing import TYPE_CHECKING

from reeval_agent_grok_build._layout import layout
from reeval_core.toolkit import lazy_names

if TYPE_CHECKING:
    from reeval_agent_grok_build._agent import grok_build
else:
    __getattr__ = lazy_names(__name__, {"grok_build": "_agent"})

__all__ = ["grok_build", "layout"]
