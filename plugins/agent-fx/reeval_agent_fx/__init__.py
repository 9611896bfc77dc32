"""fx for reeval; its harness is not tested against the real program."""

from typing import TYPE_CHECKING

from reeval_agent_fx._layout import layout
from reeval_core.toolkit import lazy_names

if TYPE_CHECKING:
    from reeval_agent_fx._agent import fx
else:
    __getattr__ = lazy_names(__name__, {"fx": "_agent"})

__all__ = ["fx", "layout"]
