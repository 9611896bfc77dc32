"""Goose for reeval."""

from typing import TYPE_CHECKING

from reeval_agent_goose._layout import layout
from reeval_core.toolkit import lazy_names

if TYPE_CHECKING:
    from reeval_agent_goose._agent import goose
else:
    __getattr__ = lazy_names(__name__, {"goose": "_agent"})

__all__ = ["goose", "layout"]
