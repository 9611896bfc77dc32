import pytest

from reeval_core.testing import JudgeSuite
from reeval_judge_fake import fake_judge


class TestFakeJudge(JudgeSuite):
    @pytest.fixture
    def judge_for(self):
        return lambda answer: fake_judge(score=lambda evidence: answer(repr(evidence)))
