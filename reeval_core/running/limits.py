"""What holds a run back: its budget, each harness's and sandbox's concurrency, and open files."""

import math
import sys
import time

from reeval_core.authoring.config import Budget
from reeval_core.protocols import Usage

_FILES_FOR_EACH_ATTEMPT = 16
_FILES_FOR_THE_REST = 64
_THROTTLE_EVERY = 2.0


def fit_open_files(concurrency: int) -> int:
    """Raise the limit on open files as far as needed, and return the concurrency that it allows."""
    if sys.platform == "win32":
        return concurrency
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _FILES_FOR_THE_REST + 4 * _FILES_FOR_EACH_ATTEMPT * concurrency
    if soft == resource.RLIM_INFINITY or soft >= wanted:
        return concurrency
    for limit in (wanted if hard == resource.RLIM_INFINITY else min(wanted, hard), 10240):  # macOS caps it there.
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, limit), hard))
        except (ValueError, OSError):
            continue
        soft = max(soft, limit)
        break
    return max(1, min(concurrency, (soft - _FILES_FOR_THE_REST) // _FILES_FOR_EACH_ATTEMPT))


class Slots:
    """How many attempts of one harness or sandbox may run. A rate limit halves it, and it grows back."""

    def __init__(self) -> None:
        self.running = 0
        self._most = math.inf
        self._throttled = math.inf
        self._throttled_at = -math.inf

    def cap(self, most: int | None) -> None:
        self._most = min(self._most, most or math.inf)

    @property
    def free(self) -> bool:
        return self.running < min(self._most, self._throttled)

    def throttle(self) -> None:
        if time.monotonic() - self._throttled_at > _THROTTLE_EVERY:  # One burst hits every running attempt.
            self._throttled = max(1.0, min(self.running, self._throttled) // 2)
            self._throttled_at = time.monotonic()

    def recover(self) -> None:
        self._throttled += 1 / self._throttled if self._throttled < math.inf else 0


class Spending:
    """What this invocation has spent, attempts in progress included."""

    def __init__(self, budget: Budget | None):
        self._budget = budget or Budget()
        self.attempts = 0
        self._tokens = 0
        self._usd = 0.0
        self._unpriced = False
        self._uncounted = False

    def add(self, usage: Usage | None) -> None:
        if usage:
            self._tokens += usage.tokens
            self._usd += usage.cost_usd or 0
            self._unpriced |= usage.cost_usd is None and usage.tokens > 0

    def add_unknown(self) -> None:
        """A model was called, and nobody counted."""
        self._uncounted = True

    def exhausted(self) -> str | None:
        """Why no more attempts may start, if that is so."""
        budget = self._budget
        if budget.attempts is not None and self.attempts >= budget.attempts:
            return f"The budget of {budget.attempts:,} attempts is spent."
        if budget.tokens is not None and self._tokens >= budget.tokens:
            return f"The budget of {budget.tokens:,} tokens is spent."
        if budget.usd is not None and self._usd >= budget.usd:
            return f"The budget of ${budget.usd:g} is spent."
        if self._uncounted and (budget.usd is not None or budget.tokens is not None):
            return "An agent's tokens are not reported, so the budget can't be kept. Budget attempts or time instead."
        if budget.usd is not None and self._unpriced:
            return "A model's price is unknown, so a budget in dollars can't be kept. Give `prices`, or budget tokens."
        return None
