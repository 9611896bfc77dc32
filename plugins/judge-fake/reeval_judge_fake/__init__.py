"""A judge that needs no model."""

import asyncio
from collections.abc import Callable

from attrs import frozen

from reeval_core.protocols import Evidence, Grade, InfraError, Judge, JudgeContext
from reeval_core.toolkit import check_range, checked, got

__all__ = ["fake_judge"]


@checked
def fake_judge(score: float | Callable[[Evidence], float] = 1) -> Judge:
    """Give this score, from 0 to 1, or the one that a function makes of what the judge is shown."""
    if not callable(score):
        check_range("fake_judge(score=...)", score, 0, 1)
    return _FakeJudge(score)


@frozen
class _FakeJudge(Judge):
    score: float | Callable[[Evidence], float]

    kind = "fake"

    async def grade(self, evidence: Evidence, context: JudgeContext) -> Grade:
        try:
            score = await asyncio.to_thread(self.score, evidence) if callable(self.score) else self.score
        except Exception as error:
            raise InfraError(f"The fake judge's score function raised {type(error).__name__}: {error}") from None
        if not isinstance(score, int | float) or not 0 <= score <= 1:
            raise InfraError(f"The fake judge's score function must return a number from 0 to 1 {got(score)}")
        return Grade(float(score), f"The fake judge was told to give {score:g}.")
