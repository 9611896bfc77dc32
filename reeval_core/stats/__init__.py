"""The numbers behind every report, computed from records. docs/statistics.md gives the methods."""

from reeval_core.stats.counts import Counts, NoteSummary, Share, Spend
from reeval_core.stats.effort import EffortChange, Measure
from reeval_core.stats.forecasts import CellForecast, Forecast, forecast
from reeval_core.stats.intervals import Interval
from reeval_core.stats.lift import Lift, Outlook
from reeval_core.stats.regression import CellChange, Change, Differing, RunComparison, compare_runs
from reeval_core.stats.stopping import StoppingRule
from reeval_core.stats.summary import CellSummary, Comparison, Summary, served_models, summarize
from reeval_core.stats.trends import History, RunEntry, Trend, TrendPoint, history

__all__ = [
    "CellChange",
    "CellForecast",
    "CellSummary",
    "Change",
    "Comparison",
    "Counts",
    "Differing",
    "EffortChange",
    "Forecast",
    "History",
    "Interval",
    "Lift",
    "Measure",
    "NoteSummary",
    "Outlook",
    "RunComparison",
    "RunEntry",
    "Share",
    "Spend",
    "StoppingRule",
    "Summary",
    "Trend",
    "TrendPoint",
    "compare_runs",
    "forecast",
    "history",
    "served_models",
    "summarize",
]
