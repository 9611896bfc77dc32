"""A run's decision in sentences: what each suite showed, what that costs, what qualifies it, and what to do next."""

import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from reeval_core.records import Record
from reeval_core.records.locate import CONFIG_NAMES
from reeval_core.reporting import failures, words
from reeval_core.reporting.blocks import Cell, Line, Table
from reeval_core.reporting.comparison_report import VERDICTS
from reeval_core.stats import NextStep, Ratio, Suite, SuiteLift, Summary
from reeval_core.stats.preferences import PreferenceTally
from reeval_core.stats.ratios import Resource
from reeval_core.stats.suites import Lead
from reeval_core.toolkit import format_duration, plural

MOST_SUITES_IN_WORDS = 2

_MOST_QUESTIONS = 5
_MOST_REUSE_REMARKS = 3

_RESOURCES: dict[Resource, str] = {"cost": "cost", "tokens": "tokens", "time": "time", "toolCalls": "tool calls"}
_BY_COST = {"lower": ", and cheaper", "higher": ", and dearer"}
_BY_TOKENS = {"lower": ", with fewer tokens", "higher": ", with more tokens"}


def suite_name(suite: Suite, summary: Summary) -> str:
    """The variant, and its harness where the run has the same arms on another."""
    twins = sum((other.baseline, other.variant) == (suite.baseline, suite.variant) for other in summary.suites)
    return f"{suite.variant} on {suite.harness}" if twins > 1 else suite.variant


def verdict_line(suite: Suite, summary: Summary) -> Line:
    """One suite's decision in a sentence."""
    name, lift = suite_name(suite, summary), suite.decision
    if lift is None:
        return Line(f"No lift for {name}: no task is counted in both arms.", "warning", strong=True)
    margin = f"{lift.margin * 100:g} points"
    size = f"{words.points(lift.estimate)} points{' of score' if suite.measure == 'score' else ''}"
    against = f" against {suite.baseline}"
    match lift.verdict:
        case "undecided":
            claim = f"Can't tell yet whether {name} helps"
        case "same":
            claim, against = f"{name} is the same as {suite.baseline} to within {margin}{_thrift(suite)}", ""
        case _:
            claim = f"{name} {lift.verdict}"
    tasks = f" on {suite.tasks:,} tasks" if suite.tasks > 1 else ""
    text = f"{claim}: {size}{against}{tasks} (95% interval {words.span(lift.low, lift.high)})."
    if lift.no_worse and lift.verdict in ("hurt", "undecided"):
        text += f" It is at most {margin} worse."
    return Line(text, VERDICTS[lift.verdict][1], strong=True)


def _thrift(suite: Suite) -> str:
    cost, tokens = suite.ratios["cost"], suite.ratios["tokens"]
    if cost:
        return _BY_COST.get(cost.verdict, "")
    return _BY_TOKENS.get(tokens.verdict, "") if tokens else ""


def decisions(summary: Summary) -> Iterator[Line]:
    """Each suite's verdict, rates and cost; or with more than 2 suites, a count of the verdicts."""
    if len(summary.suites) > MOST_SUITES_IN_WORDS:
        said = Counter(suite.decision.verdict if suite.decision else "undecided" for suite in summary.suites)
        yield Line(
            f"Of {len(summary.suites):,} suites, {said['helped']:,} helped, {said['hurt']:,} hurt and "
            f"{said['same']:,} made no difference; can't tell yet for {said['undecided']:,}.",
            "bad" if said["hurt"] else "plain",
            strong=True,
        )
        for suite in summary.suites:
            yield from _preferences(suite, summary)
        return
    for suite in summary.suites:
        yield verdict_line(suite, summary)
        if suite.decision and suite.tasks > 1:
            yield Line(_rates(suite, suite.decision))
        known = {label: ratio for name, label in _RESOURCES.items() if (ratio := suite.ratios[name])}
        if changes := [f"{label} {_change(ratio)}" for label, ratio in known.items() if _is_telling(ratio)]:
            yield Line(f"For an attempt: {', '.join(changes)}.")
        yield from _preferences(suite, summary)


def _preferences(suite: Suite, summary: Summary) -> Iterator[Line]:
    lines = [Line(_preference(suite_name(suite, summary), each, each.lift)) for each in suite.preferences if each.lift]
    yield from lines[:_MOST_QUESTIONS]
    if rest := lines[_MOST_QUESTIONS:]:
        yield Line(f"--json has {plural(len(rest), 'more question')}. To count cases together, ask in the same words.")


def _preference(variant: str, tally: PreferenceTally, lift: SuiteLift) -> str:
    text = (
        f'On "{words.clip(tally.question, 60)}", {variant} won {tally.wins:,}, tied {tally.ties:,} and lost '
        f"{tally.losses:,}: {words.points(lift.estimate)} points (95% interval {words.span(lift.low, lift.high)})."
    )
    if tally.judged:
        text += f" The order changed the judge's answer in {tally.order_changed:,} of {plural(tally.judged, 'pair')}."
    if tally.forfeits:
        text += f" In {plural(tally.forfeits, 'pair')}, an attempt lost by failing before c.prefer()."
    return text


def _rates(suite: Suite, lift: SuiteLift) -> str:
    what = "Mean score" if suite.measure == "score" else "Pass rate"
    text = f"{what} {words.percent(suite.variant_mean)} against {words.percent(suite.baseline_mean)}."
    if other := lift.other_tasks:
        text += f" On other tasks like these, the lift could be {words.span(other.low, other.high)}."
    return text


def _is_telling(ratio: Ratio) -> bool:
    """An interval from under a tenth to over ten times says nothing."""
    return ratio.low is not None and ratio.high is not None and (ratio.low >= 0.1 or ratio.high <= 10)


def _change(ratio: Ratio) -> str:
    change = f"{words.points(round(ratio.estimate - 1, 3))}%"
    if ratio.low is None or ratio.high is None or round(ratio.low, 3) == round(ratio.high, 3):
        return change
    return f"{change} ({words.span(ratio.low - 1, ratio.high - 1)})"


def _figures(lift: SuiteLift | None, ratios: Mapping[Resource, Ratio | None]) -> dict[str, Cell]:
    return {
        "lift": words.points(lift.estimate) if lift else "",
        "95% interval": words.span(lift.low, lift.high) if lift else "",
        "cost": _change(ratios["cost"]) if ratios["cost"] else "",
        "verdict": Line(*VERDICTS[lift.verdict]) if lift else Line("no lift", "warning"),
    }


def suite_table(summary: Summary) -> Table:
    """A row for each suite: those that fail the run, then those with a verdict, then the rest."""
    rows: list[dict[str, Cell]] = []
    for suite in sorted(summary.suites, key=lambda suite: (not suite.failed, suite.next is not None)):
        names = {"variant": suite_name(suite, summary), "baseline": suite.baseline, "tasks": f"{suite.tasks:,}"}
        rows.append({**names, **_figures(suite.decision, suite.ratios)})
    return Table.of(rows, ["baseline", "verdict"])


def tag_table(summary: Summary) -> Table:
    """A row for each tag of each suite, unless the tag is on all of the suite's tasks."""
    rows: list[dict[str, Cell]] = []
    for suite in summary.suites:
        name = suite_name(suite, summary) if len(summary.suites) > 1 else ""
        for tag, part in suite.by_tag.items():
            if part.tasks < suite.tasks:
                lift = (part.score_lift if suite.measure == "score" else None) or part.lift
                rows.append({"tag": tag, "variant": name, "tasks": f"{part.tasks:,}", **_figures(lift, part.ratios)})
    return Table.of(rows, ["variant", "verdict"])


def ranking_table(summary: Summary) -> Table:
    """A row for each harness, with its distance from the first. It has none unless the run has several."""
    rows: list[dict[str, Cell]] = []
    for standing in summary.ranking:
        lift = standing.versus.get(summary.ranking[0].harness)
        row: dict[str, Cell] = {
            "harness": standing.harness,
            "rank": str(standing.rank),
            "rate": words.percent(standing.pass_rate),
            "to the first": f"{words.points(lift.estimate)} ({words.span(lift.low, lift.high)})" if lift else "",
            "cost": "" if standing.cost_usd is None else words.dollars(standing.cost_usd),
            "per pass": "" if standing.cost_per_pass is None else words.dollars(standing.cost_per_pass),
            "can't be told from": words.some(standing.tied_with, 3),
        }
        rows.append(row)
    return Table.of(rows, ["can't be told from"])


def leads(summary: Summary) -> Iterator[Line]:
    """The tasks with the largest and smallest lifts, which chance has a large part in choosing."""
    several_evals = len({each.baseline.info.eval for each in summary.comparisons}) > 1
    for suite in summary.suites if len(summary.suites) <= MOST_SUITES_IN_WORDS else ():
        whose = f" for {suite_name(suite, summary)}" if len(summary.suites) > 1 else ""
        for end, tasks in (("Best", suite.best), ("Worst", suite.worst)):
            if tasks:
                listed = ", ".join(_lead(task, several_evals=several_evals) for task in tasks)
                yield Line(f"{end} tasks{whose} (leads, not findings): {listed}.")


def _lead(task: Lead, *, several_evals: bool) -> str:
    parts = [task.eval if several_evals or task.case is None else None, task.case]
    return f"{words.clip(': '.join(filter(None, parts)), 40)} {words.points(task.variant - task.baseline)}"


def caveats(summary: Summary) -> Iterator[Line]:
    """What a reader must know before acting on the decision."""
    suites, attempts = summary.suites, summary.record.attempts
    if raised := [a for a in attempts if a.outcome == "fail" and a.error and a.error.kind == "exception"]:
        count = plural(len(raised), "failed attempt")
        yield Line(f"In {count} the eval itself raised an exception{failures.in_arms(summary, raised)}.", "warning")
    if suites and (groups := failures.failure_groups(summary, "infra_error")):
        errors = [attempt for group in groups for attempt in group]
        count = f"{plural(len(errors), 'infra error')}{failures.in_arms(summary, errors)}"
        yield Line(f"{count}{', most often' if len(groups) > 1 else ''}: {failures.gist(groups[0][0])}", "warning")
    if unjudged := sum(tally.unjudged for suite in suites for tally in suite.preferences):
        faults = [each.error for each in summary.record.preferences if each.error]
        cause = f": {words.clip(faults[-1], 200).rstrip('.')}" if faults else ""
        resume = f"reeval run --resume {shlex.quote(summary.record.manifest.id)}{words.config_flag(summary.record)}"
        yield Line(f"The judge has not compared {plural(unjudged, 'pair')}{cause}. To ask again: {resume}", "warning")
    if unmatched := [tally for suite in suites for tally in suite.preferences if tally.unmatched]:
        yield Line(
            f'Some pairs were not compared, as only one attempt asked "{words.clip(unmatched[0].question, 60)}". '
            "Both arms must call c.prefer() in the same words.",
            "warning",
        )
    scored = (suite for suite in suites if suite.measure == "score")
    if fewer := [suite_name(suite, summary) for suite in scored if suite.lift and suite.lift.verdict == "hurt"]:
        yield Line(f"Scores decide, but {words.some(fewer, 3)} passed less often than the baseline.", "warning")
    if reuse := summary.record.manifest.reuse:
        yield from (Line(remark, "warning") for remark in reuse.remarks[:_MOST_REUSE_REMARKS] if suites)
    if suites and (stored := [attempt.timings.started_at[:10] for attempt in attempts if attempt.reused_from]):
        yield Line(f"Some attempts were stored, since {min(stored)}. A small drift since then would pass for a lift.")
    if doubted := [suite_name(suite, summary) for suite in suites if suite.doubtful]:
        yield Line(
            f"The interval of {words.some(doubted, 3)} is wider for infra errors or skips after a turn, "
            "which may hide passes or failures.",
            "warning",
        )
    if partial := [suite for suite in suites if suite.decision and suite.tasks < suite.planned_tasks]:
        left_out = (
            f"{s.planned_tasks - s.tasks:,} of {s.planned_tasks:,} for {suite_name(s, summary)}" for s in partial
        )
        yield Line(f"Tasks with nothing counted in an arm are left out: {words.some(left_out, 3)}.", "warning")
    if sampled := [suite for suite in suites if suite.decision and suite.counted_tasks < suite.tasks]:
        counted = (f"{s.counted_tasks:,} of {s.tasks:,} for {suite_name(s, summary)}" for s in sampled)
        yield Line(f"Only some tasks have been counted, which the interval allows for: {words.some(counted, 3)}.")
    if any(suite.stopped and suite.decision and suite.decision.verdict in ("helped", "hurt") for suite in suites):
        yield Line("Stopping at a verdict tends to overstate a lift. The interval allows for that.", "quiet")
    if len(suites) > 1:
        yield Line(f"The intervals are widened so that all {len(suites):,} hold together.", "quiet")


def suite_failure(suite: Suite, summary: Summary) -> str | None:
    """Why a suite fails the run, if it does."""
    if not suite.failed or suite.decision is None:
        return None
    found = "hurt" if suite.decision.verdict == "hurt" else f"is the same as {suite.baseline}"
    require = summary.record.manifest.selection.require
    return f"{suite_name(suite, summary)} {found}{f', and the run has --require {require}' if require else ' overall'}"


def next_step(summary: Summary) -> Line | None:
    """The one command that would settle the run's open suites, with its price."""
    steps = [suite.next for suite in summary.suites if suite.next]
    going = summary.record.running and summary.record.manifest.status == "interrupted"
    if going or not steps:
        return None
    step = _first(steps)
    price = [
        f"about {words.dollars(step.cost_usd)}" if step.cost_usd else "",
        format_duration(round(step.seconds)) if step.seconds and step.seconds >= 1 else "",
    ]
    known = ", ".join(filter(None, price))
    size = plural(step.attempts, "attempt" if step.action == "rerun" else "more attempt") + (known and f" ({known})")
    advice = {
        "resume": f"resume the run, for {size}",
        "extend": f"up to {size} should settle it",
        "rerun": f"mend the infra errors, whose doubt outlasts a retry, and run {size} afresh",
    }[step.action]
    if summary.record.manifest.regrade_of:
        advice = f"a regrade can't be extended, so run {size} afresh"
    return Line(f"Next: {advice}:", command=command(step, summary.record))


def _first(steps: Sequence[NextStep]) -> NextStep:
    """A run must be whole before it is extended, and the longest extension serves every suite."""
    return max(steps, key=lambda step: (step.action == "resume", step.action == "rerun", step.attempts))


def command(step: NextStep, record: Record) -> str:
    manifest, elsewhere = record.manifest, words.config_flag(record)
    origin = manifest.origin
    if origin.has_objects or (origin.paths and step.action == "rerun"):
        return _library_call(step, manifest.id)
    if step.action == "resume":
        return f"reeval run --resume {shlex.quote(manifest.id)}{elsewhere}"
    if step.action == "extend":
        return f"reeval run --extend {shlex.quote(manifest.id)} --runs {step.runs} --until-decided{elsewhere}"
    chosen = manifest.selection
    is_found = elsewhere or not manifest.config or manifest.config in CONFIG_NAMES
    flags: dict[str, Sequence[object]] = {
        "--config": [None if is_found else manifest.config],
        "--profile": [chosen.profile],
        "--harness": chosen.harnesses,
        "--case": chosen.cases,
        "--tag": chosen.tags,
        "--margin": [chosen.margin],
        "--require": [chosen.require],
        "--runs": [step.runs],
    }
    arguments = [*(chosen.declared_by or ["run"]), *chosen.filters]
    for flag, values in flags.items():
        arguments += [part for value in values if value is not None for part in (flag, str(value))]
    return shlex.join(["reeval", *arguments, *(["--until-decided"] if chosen.until_decided else [])]) + elsewhere


def _library_call(step: NextStep, run: str) -> str:
    """The step for a run that no command line can repeat. The dots stand for what the first call was given."""
    arguments = {
        "resume": f"resume={run!r}",
        "extend": f"extend={run!r}, runs={step.runs}, until_decided=True",
        "rerun": f"runs={step.runs}",
    }
    return f"run_evals(..., {arguments[step.action]})"
