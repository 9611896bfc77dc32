"""Real isolation on Linux with no daemon, image or root."""

from reeval_sandbox_bubblewrap._sandbox import bubblewrap

__all__ = ["bubblewrap"]
