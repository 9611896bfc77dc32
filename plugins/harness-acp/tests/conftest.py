import pytest
from http_mcp_server import http_mcp
from stand_ins import stand_ins

__all__ = ["http_mcp", "stand_ins"]

pytest.register_assert_rewrite("whole_eval")
