"""Task folders in Harbor's format, as evals."""

from typing import TYPE_CHECKING

from reeval_core.toolkit import lazy_names

if TYPE_CHECKING:
    from reeval_harbor._declare import harbor_tasks
else:
    __getattr__ = lazy_names(__name__, {"harbor_tasks": "_declare"})

__all__ = ["harbor_tasks"]
