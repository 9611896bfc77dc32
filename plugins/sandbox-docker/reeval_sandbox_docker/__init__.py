"""A container for each attempt, on Docker or Podman."""

import importlib
from typing import TYPE_CHECKING

__all__ = ["docker", "podman"]

if TYPE_CHECKING:
    from reeval_sandbox_docker._options import docker, podman
else:

    def __getattr__(name: str) -> object:
        """Every run imports this package for its hooks, and most need nothing else of it."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}._options"), name)
