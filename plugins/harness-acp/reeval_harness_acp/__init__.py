"""A reeval harness for any agent that speaks the Agent Client Protocol.

`acp` is for configs. A plugin for one such agent subclasses `AcpSession`, and names it in its `Agent`.
"""

from reeval_harness_acp._options import acp
from reeval_harness_acp._session import AcpSession

__all__ = ["AcpSession", "acp"]
