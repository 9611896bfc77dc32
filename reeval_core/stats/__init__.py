"""The numbers behind every report, computed from records. docs/statistics.md gives the methods."""

from typing import TYPE_CHECKING

from reeval_core.lazy import lazy_names
from reeval_core.stats.counts import Counts, NoteSummary, Share, Spend
from reeval_core.stats.effort import EffortChange, Measure
from reeval_core.stats.intervals import Interval
from reeval_core.stats.lift import Lift, Outlook
from reeval_core.stats.stopping import StoppingRule
from reeval_core.stats.summary import CellSummary, Comparison, Summary, served_models, summarize

if TYPE_CHECKING:
    from reeval_core.stats.forecasts import CellForecast, Forecast, forecast
    from reeval_core.stats.regression import CellChange, Change, Differing, RunComparison, compare_runs
    from reeval_core.stats.trends import History, RunEntry, Trend, TrendPoint, history
else:  # A run's own report needs none of these.
    __getattr__ = lazy_names(
        __name__,
        {
            **dict.fromkeys(("CellForecast", "Forecast", "forecast"), "forecasts"),
            **dict.fromkeys(("CellChange", "Change", "Differing", "RunComparison", "compare_runs"), "regression"),
            **dict.fromkeys(("History", "RunEntry", "Trend", "TrendPoint", "history"), "trends"),
        },
    )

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
