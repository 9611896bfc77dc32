"""Judges with one fault each."""

import asyncio

from attrs import evolve
from broken_plugins import caught_by, sound

from reeval_core.protocols import (
    Grade,
    InfraError,
    Judge,
)
from reeval_core.testing import JudgeSuite


@sound
class SoundJudge(Judge):
    suite = JudgeSuite
    kind = "broken"

    def __init__(self, answer):
        self.answer = answer

    @classmethod
    def fixtures(cls):
        return {"judge_for": lambda self: cls}

    async def ask(self, evidence):
        return self.answer(repr(evidence))

    async def grade(self, evidence, context):
        score = await self.ask(evidence)
        if score is None or not 0 <= score <= 1:
            raise InfraError("no usable answer")
        return Grade(score)


@caught_by("no_usable_answer_is_an_infra_error", "DID NOT RAISE")
class GuessesZero(SoundJudge):
    async def ask(self, evidence):
        return await super().ask(evidence) or 0


@caught_by("an_answer_off_the_scale_is_an_infra_error[7]", "DID NOT RAISE")
class ClampsScores(SoundJudge):
    async def ask(self, evidence):
        return min(await super().ask(evidence), 1)


@caught_by("the_score_is_the_answers[0]", "no usable answer")
class TakesZeroForNothing(SoundJudge):
    async def ask(self, evidence):
        return await super().ask(evidence) or None


@caught_by("the_evidence_is_shown[on]", "0.25 == 0.75")
class IgnoresOn(SoundJudge):
    async def ask(self, evidence):
        return await super().ask(evolve(evidence, on=None))


@caught_by("any_evidence_gets_a_grade[odd]", "IndexError")
class FormatsTheEvidence(SoundJudge):
    async def ask(self, evidence):
        return self.answer(f"{evidence.text} {{question}}".format(question=evidence.question))


@caught_by("grades_at_the_same_time_are_apart", "0.9")
class KeepsStateBetweenCalls(SoundJudge):
    async def ask(self, evidence):
        self.current = evidence
        await asyncio.sleep(0)
        return await super().ask(self.current)
