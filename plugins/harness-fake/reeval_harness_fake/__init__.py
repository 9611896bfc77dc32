"""A scripted stand-in for a coding agent. It needs no key and no model."""

from reeval_harness_fake._options import fake_harness

__all__ = ["fake_harness"]
