"""A model with no tools, as a harness."""

from typing import TYPE_CHECKING

from reeval_core.toolkit import lazy_names

if TYPE_CHECKING:
    from reeval_harness_chat._harness import chat
else:
    __getattr__ = lazy_names(__name__, {"chat": "_harness"})

__all__ = ["chat"]
