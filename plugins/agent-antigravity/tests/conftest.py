import pytest
from http_mcp_server import http_mcp

__all__ = ["http_mcp"]

pytest.register_assert_rewrite("whole_eval")
