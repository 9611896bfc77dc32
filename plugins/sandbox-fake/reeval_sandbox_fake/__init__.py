"""A temporary directory on the host that stands in for a container. It isolates nothing."""

from reeval_sandbox_fake._sandbox import fake_sandbox

__all__ = ["fake_sandbox"]
