"""What OpenAI's two APIs share."""

from collections.abc import Mapping
from typing import Any

from reeval_core.protocols import Usage
from reeval_kit_models._apis.base import stated_cost
from reeval_kit_models._conversation import ProviderError
from reeval_kit_models._json import Object, count, mapping, parse

_CODES = {401: "invalid_api_key", 429: "rate_limit_exceeded"}


def read_usage(usage: Object, sent: str, received: str) -> Usage:
    """`sent` and `received` are the API's names for the totals. Cached tokens are part of the first."""
    details = mapping(usage, f"{sent}_details")
    total, output = count(usage, sent), count(usage, received)
    read = count(details, "cached_tokens") or count(usage, "prompt_cache_hit_tokens")
    written = count(details, "cache_write_tokens") or count(usage, "cache_creation_input_tokens")
    # xAI and Google leave reasoning out of the output count, and have it only in the grand total.
    output = max(output, count(usage, "total_tokens") - total) if total else output
    return Usage(max(total - read - written, 0), output, read, written, stated_cost(usage))


def write_usage(usage: Usage, sent: str, received: str) -> Object:
    return {
        sent: usage.tokens - usage.output_tokens,
        received: usage.output_tokens,
        "total_tokens": usage.tokens,
        f"{sent}_details": {"cached_tokens": usage.cache_read_tokens, "cache_write_tokens": usage.cache_write_tokens},
        f"{received}_details": {"reasoning_tokens": 0},
    }


def read_arguments(value: Any) -> Object:
    """A call's arguments, which come as JSON in a string, or as free text for a custom tool."""
    found = parse(value) if isinstance(value, str) else value
    return found if isinstance(found, dict) else {"input": value}


def named(schema: Mapping[str, Any]) -> Object:
    return {"name": "reply", "strict": True, "schema": schema}


def write_error(error: ProviderError) -> Object:
    kind = "server_error" if error.status >= 500 else "invalid_request_error"
    code = error.code or _CODES.get(error.status)
    return {"error": {"message": error.message, "type": kind, "param": None, "code": code}}
