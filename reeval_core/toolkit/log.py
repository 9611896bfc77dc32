"""Diagnostics for `--verbose`. structlog is imported only then, as it doubles a short run's start-up."""

import sys
from typing import Any

_logger: Any = None


def enable() -> None:
    import structlog

    global _logger
    _logger = structlog.wrap_logger(
        structlog.PrintLogger(sys.stderr),
        processors=[
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.KeyValueRenderer(key_order=["timestamp", "event"]),
        ],
    )


def debug(event: str, **fields: object) -> None:
    """Log one line to stderr under `--verbose`. Never pass it a secret."""
    if _logger is not None:
        _logger.info(event, **fields)
