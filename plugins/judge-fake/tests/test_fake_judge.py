import pytest
from one_eval import refusal, run


def test_the_default_score_is_one(project):
    run(project, "assert c.judge('Good?').score == 1", config="judge=fake_judge()").passed()


def test_a_judgement_is_true_from_the_threshold_up(project):
    body = "assert c.judge('Good?') and c.judge('Good?', 0.8) and not c.judge('Good?', threshold=0.81)"
    run(project, body, config="judge={'model': fake_judge(score=0.8)}").passed()


def test_a_function_is_shown_the_prompts_the_message_and_the_diff(project):
    head = """
        def score(shown):
            plain = (shown.question, shown.prompts, shown.text) == ('Good?', ('Go.',), 'Done.') and '+new' in shown.diff
            return {None: float(plain), 'other': 0.5, '': 0.25}[shown.on]
    """
    body = """
        c.send('Go.')
        assert [c.judge('Good?').score, c.judge('Good?', on='other').score] == [1, 0.5]
        assert c.judge('Good?', on=c.read_file('missing')).score == 0.25
    """
    run(project, body, head=head, harness="files={'a': 'new'}", config="judge=fake_judge(score)").passed()


@pytest.mark.parametrize("score", ["lambda shown: 1 / 0", "lambda shown: 7", "lambda shown: None"])
def test_a_function_with_no_usable_score_is_an_infra_error(project, score):
    assert run(project, "c.judge('Good?')", config=f"judge=fake_judge({score})").ending == ("infra_error", "judge")


def test_a_score_out_of_range_is_refused(project):
    assert "must be from 0 to 1 (got 9)" in refusal(project, config="judge=fake_judge(score=9)")
