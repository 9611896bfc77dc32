"""Task folders in Harbor's format, as evals."""

import importlib
from typing import TYPE_CHECKING

__all__ = ["harbor_tasks"]

if TYPE_CHECKING:
    from reeval_harbor._declare import harbor_tasks
else:

    def __getattr__(name: str) -> object:
        """Every run imports this package for its hook, and most have no task."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}._declare"), name)
