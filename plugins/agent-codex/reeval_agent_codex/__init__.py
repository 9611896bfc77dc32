"""Codex for reeval."""

from typing import TYPE_CHECKING

from reeval_agent_codex._layout import layout
from reeval_core.toolkit import lazy_names

if TYPE_CHECKING:
    from reeval_agent_codex._agent import codex
else:
    __getattr__ = lazy_names(__name__, {"codex": "_agent"})

__all__ = ["codex", "layout"]
