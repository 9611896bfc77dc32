"""pi for reeval."""

from typing import TYPE_CHECKING

from reeval_agent_pi._layout import layout
from reeval_core.toolkit import lazy_names

if TYPE_CHECKING:
    from reeval_agent_pi._agent import pi
else:
    __getattr__ = lazy_names(__name__, {"pi": "_agent"})

__all__ = ["layout", "pi"]
