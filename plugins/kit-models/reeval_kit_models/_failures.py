"""What a provider's error means, and how long to wait before trying again."""

import email.utils
import math
import random
import re
import time
from typing import Literal

from reeval_core.protocols import Headers
from reeval_kit_models._conversation import ProviderError
from reeval_kit_models._options import Retries

Cause = Literal["key", "credit", "context", "rate", "outage", "refusal"]

_LONGEST_BACKOFF = 60.0
_CONTEXT = re.compile(
    r"context_length_exceeded|exceed_context_size|request_too_large|(?:prompt|input) is too long"
    r"|maximum (?:context|prompt) length|exceeds? (?:the )?(?:available |model's )?context"
    r"|context (?:window|length|size) (?:has been |is )?exceeded|ContextWindowExceeded"
    r"|input token count.{0,40}exceeds|reduce the length of the messages",
    re.IGNORECASE,
)
_KEY = re.compile(r"API key (?:not valid|expired)|(?:incorrect|invalid) API key", re.IGNORECASE)
_CREDIT = re.compile(
    r"insufficient_quota|credit balance is too low|insufficient (?:credits|balance|funds)"
    r"|key limit exceeded|specified (?:workspace )?API usage limits|used all available credits",
    re.IGNORECASE,
)
_OVER_ALLOWANCE = re.compile(r"request too large .* tokens per min", re.IGNORECASE)


def cause_of(error: ProviderError) -> Cause:
    """Statuses aren't enough: Google and xAI reject a key with a 400, and OpenAI's empty account is a 429."""
    words = f"{error.code} {error.message}"
    if error.status == 401 or (error.status in (400, 403) and _KEY.search(words)):
        return "key"
    if error.status == 402 or _CREDIT.search(words):
        return "credit"
    if _OVER_ALLOWANCE.search(words):  # No wait would help, and the limit is the account's, not the model's.
        return "refusal"
    if error.status == 429:
        return "rate"
    if _CONTEXT.search(words):
        return "context"
    return "outage" if error.status >= 500 or error.status == 408 else "refusal"


def backoff(retries: Retries, earlier: int) -> float:
    """The wait after this many earlier ones. Chance spreads out the attempts that failed together."""
    longest = max(_LONGEST_BACKOFF, retries.delay)
    return min(retries.delay * 2.0 ** min(earlier, 30), longest) * random.uniform(0.75, 1)


def asked_wait(headers: Headers, body: bytes) -> float:
    """The seconds that a provider asked for, or 0."""
    values = dict(headers)
    # Google says it in the body, and so does OpenAI inside a stream.
    in_body = re.search(rb'(?:"retryDelay":\s*"|try again in )(\d+(?:\.\d+)?)s', body)
    waits = (
        _number(values.get("retry-after-ms", "")) / 1000,
        _number(values.get("retry-after", "")) or _until(values.get("retry-after", "")),
        _number(in_body[1].decode()) if in_body else 0.0,
    )
    return next((wait for wait in waits if wait > 0), 0.0)


def _number(text: str) -> float:
    try:
        return float(text) if math.isfinite(float(text)) else 0.0
    except ValueError:
        return 0.0


def _until(date: str) -> float:
    try:
        return email.utils.parsedate_to_datetime(date).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0.0
