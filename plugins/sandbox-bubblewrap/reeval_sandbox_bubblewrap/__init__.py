"""Real isolation on Linux with no daemon, image or root."""

from typing import TYPE_CHECKING

from reeval_core.toolkit import lazy_names

if TYPE_CHECKING:
    from reeval_sandbox_bubblewrap._sandbox import bubblewrap
else:
    __getattr__ = lazy_names(__name__, {"bubblewrap": "_sandbox"})

__all__ = ["bubblewrap"]
