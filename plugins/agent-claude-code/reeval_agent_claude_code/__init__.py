"""Claude Code for reeval."""

from typing import TYPE_CHECKING

from reeval_agent_claude_code._layout import layout
from reeval_core.toolkit import lazy_names

if TYPE_CHECKING:
    from reeval_agent_claude_code._agent import claude_code
else:
    __getattr__ = lazy_names(__name__, {"claude_code": "_agent"})

__all__ = ["claude_code", "layout"]
