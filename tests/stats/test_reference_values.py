"""The methods against published figures and against SciPy."""

import itertools
import math
import random

import pytest
from made_up_runs import lift_of, made_up, passes
from pytest import approx
from scipy import stats as scipy

from reeval_core.stats import anytime, summarize
from reeval_core.stats.exact import SMALLEST_P, Stratum, exact_test, holm, rank_test
from reeval_core.stats.intervals import t_quantile, wilson


@pytest.mark.parametrize(
    ("passed", "counted", "low", "high"), [(81, 263, 0.2553, 0.3662), (0, 20, 0, 0.1611), (3, 3, 0.4385, 1)]
)
def test_a_cell_has_wilsons_interval(passed, counted, low, high):
    interval = summarize(made_up(passes(passed, counted), compared=False)).cells[0].interval
    assert (interval.low, interval.high) == approx((low, high), abs=5e-5)


def test_wilsons_interval_equals_scipys():
    for counted in (1, 2, 7, 30):
        for passed in range(counted + 1):
            expected = scipy.binomtest(passed, counted).proportion_ci(method="wilson")
            assert (wilson(passed, counted).low, wilson(passed, counted).high) == approx(tuple(expected), abs=1e-12)


def test_pass_at_k_and_pass_hat_k_match_tau_benchs_airline_tasks():
    tasks = [passes(passed, 4) for passed, count in enumerate([14, 12, 10, 4, 10]) for _ in range(count)]
    cell = summarize(made_up(tasks, compared=False)).cells[0]
    assert cell.pass_hat_k == approx((0.420, 0.273, 0.220, 0.200), abs=5e-4)
    assert cell.pass_at_k == approx((0.420, 0.5667, 0.660, 0.720), abs=5e-5)


def test_pass_at_k_stops_at_the_case_with_the_fewest_counted_attempts():
    assert summarize(made_up(["PPP", "PFI"], compared=False)).cells[0].pass_at_k == approx((0.75, 1.0))


@pytest.mark.parametrize(
    ("variant", "baseline", "low", "high"),
    [
        ((56, 70), (48, 80), 0.0524, 0.3339),
        ((9, 10), (3, 10), 0.1705, 0.8090),
        ((6, 7), (2, 7), 0.0582, 0.8062),
        ((5, 56), (0, 29), -0.0381, 0.1926),
        ((0, 10), (0, 10), -0.2775, 0.2775),
        ((10, 10), (0, 20), 0.6791, 1.0),
    ],
)
def test_one_case_has_newcombes_interval(variant, baseline, low, high):
    lift = lift_of(passes(*baseline), passes(*variant))
    assert (lift.low, lift.high) == approx((low, high), abs=5e-5)


def test_several_cases_have_the_mean_difference_and_bonett_and_prices_interval():
    lift = lift_of(["PFF", "FFF", "PPP"], ["PPP", "PPF", "PPP"])
    # 4 wins and no loss in 9 pairs, so 5 and 1 in 11.
    half = 1.959964 * math.sqrt((6 / 11 - (4 / 11) ** 2) / 11)
    assert (lift.estimate, lift.low, lift.high) == approx((4 / 9, 4 / 11 - half, 4 / 11 + half))
    assert lift.other_cases is None


def test_six_cases_have_a_t_interval_for_other_cases():
    lift = lift_of(["FF", "PF", "PP", "FF", "PF", "FF"], ["PP", "PF", "PF", "PF", "PP", "FF"])
    expected = scipy.ttest_1samp([1, 0, -0.5, 0.5, 0.5, 0, 1, -1], 0).confidence_interval()
    assert (lift.other_cases.low, lift.other_cases.high) == approx(tuple(expected), abs=1e-4)
    for freedom in (7, 8, 20, 165, 10_000):
        assert t_quantile(freedom) == approx(scipy.t.ppf(0.975, freedom), abs=1e-4)


@pytest.mark.parametrize(
    ("baseline", "variant", "p"),
    [
        ("FFF", "PPP", 0.1),
        ("FFFF", "PPPP", 0.028571),
        (passes(3, 10), passes(9, 10), 0.019767),
        (["FFF"] * 3, ["PPP"] * 3, 0.00025),
        (["PFF", "FFF", "PPP"], ["PPP", "PPF", "PPP"], 0.08),
        (["F"] * 8 + ["P"] * 100 + ["F"] * 56, ["P"] * 108 + ["F"] * 56, 0.007812),
    ],
)
def test_the_exact_test_gives_the_reference_p(baseline, variant, p):
    lift = lift_of(baseline, variant)
    assert lift.p == approx(p, abs=1e-6)
    assert lift.verdict == ("helped" if p < 0.05 else "undecided")


def test_one_case_is_fishers_test():
    rng = random.Random(1)
    tables = [(rng.randint(0, n), n, rng.randint(0, m), m) for n, m in itertools.product([1, 2, 5, 13, 50], repeat=2)]
    for a, n, b, m in [*tables, (5100, 10_000, 4900, 10_000), (3, 9000, 19, 11_000)]:
        tails = [scipy.fisher_exact([[a, n - a], [b, m - b]], side).pvalue for side in ("less", "greater")]
        assert exact_test([Stratum(a, n, b, m)]).p == approx(max(SMALLEST_P, min(1, 2 * min(tails))), rel=1e-9)


@pytest.mark.parametrize(("wins", "losses"), [(0, 0), (5, 0), (9, 2), (30, 45), (2100, 1900), (90, 0)])
def test_one_run_a_case_is_mcnemars_test(wins, losses):
    strata = [Stratum(1, 1, 0, 1)] * wins + [Stratum(0, 1, 1, 1)] * losses + [Stratum(1, 1, 1, 1)] * 1000
    expected = scipy.binomtest(wins, wins + losses).pvalue if wins + losses else 1
    assert exact_test(strata).p == approx(expected, rel=1e-9)


def test_a_thousand_uneven_cases_match_a_plain_convolution():
    import numpy

    rng = random.Random(2)
    sizes = [(rng.randint(1, 5), rng.randint(1, 5)) for _ in range(1000)]
    strata = [Stratum(rng.randint(0, n), n, rng.randint(0, m), m) for n, m in sizes]
    total = [1.0]
    for a, n, b, m in strata:
        ways = [math.comb(n, x) * math.comb(m, a + b - x) for x in range(min(n, a + b) + 1)]
        total = numpy.convolve(total, numpy.array(ways) / sum(ways))
    seen = sum(stratum.passed for stratum in strata)
    assert exact_test(strata).p == approx(2 * min(total[: seen + 1].sum(), total[seen:].sum()), rel=1e-9)


def test_holms_correction_steps_down_and_keeps_the_order():
    assert holm([0.04, 0.01, 0.03, 0.005]) == approx([0.06, 0.03, 0.06, 0.02])
    assert holm([0.9, 0.8]) == [1, 1]


def test_the_rank_test_is_mann_and_whitneys_with_one_case():
    assert rank_test([([1, 2, 3], [4, 5, 6])]).p == approx(0.1)
    assert rank_test([([1, 2, 3, 4], [5, 6, 7, 8])]).p == approx(0.028571, abs=1e-6)
    rng = random.Random(3)
    for size, method in [(5, "exact"), (30, "exact"), (31, "asymptotic"), (200, "asymptotic")]:
        own, base = ([rng.gauss(shift, 1) for _ in range(size)] for shift in (0.4, 0))
        assert rank_test([(own, base)]).p == approx(scipy.mannwhitneyu(own, base, method=method).pvalue, rel=1e-6)


def test_the_rank_test_shuffles_within_cases_and_shares_tied_ranks():
    strata = [([1, 1, 2], [2, 3, 3]), ([100, 100], [100, 250, 300]), ([7], [7])]
    ranks = [(scipy.rankdata([*own, *base]), len(own)) for own, base in strata]
    sums = [sum(map(sum, split)) for split in itertools.product(*(itertools.combinations(*each) for each in ranks))]
    seen = sum(sum(values[:own]) for values, own in ranks)
    assert rank_test(strata).p == approx(2 * sum(total <= seen for total in sums) / len(sums))
    assert rank_test([([5] * 80, [5] * 80)]).p == 1


def test_the_e_value_follows_its_formula_and_the_interval_agrees_with_it():
    for wins, losses in itertools.product(range(0, 40, 3), range(0, 12, 2)):
        e = 2 ** (wins + losses) * math.factorial(wins) * math.factorial(losses) / math.factorial(wins + losses + 1)
        assert math.exp(anytime.log_evidence(wins, losses)) == approx(e)
        assert anytime.rules_out(0, wins, losses, 5) == (e >= 20)
