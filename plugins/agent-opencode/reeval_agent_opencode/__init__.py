"""OpenCode for reeval."""

from typing import TYPE_CHECKING

from reeval_agent_opencode._layout import layout
from reeval_core.toolkit import lazy_names

if TYPE_CHECKING:
    from reeval_agent_opencode._agent import opencode
else:
    __getattr__ = lazy_names(__name__, {"opencode": "_agent"})

__all__ = ["layout", "opencode"]
