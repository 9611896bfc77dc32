"""Reports on runs and plans, for people and for programs.

Besides whole reports, it has their sentences and rows, so that another format can use the same words. Those hold
agents' and users' text as it is: escape it for your format.
"""

from typing import TYPE_CHECKING

from reeval_core.lazy import lazy_names
from reeval_core.reporting import words
from reeval_core.reporting.attempt_report import OUTCOMES, headline
from reeval_core.reporting.blocks import Line, Table
from reeval_core.reporting.comparison_report import VERDICTS, constant_remark, effort_rows, observed_rows, remarks
from reeval_core.reporting.documents import document, dumps, overview, write_json
from reeval_core.reporting.failures import cause, evidence, failure_groups
from reeval_core.reporting.outputs import markdown, print_summary, write_step_summary
from reeval_core.reporting.run_report import RESULTS, answers, cell_result, ending, notes

if TYPE_CHECKING:
    from reeval_core.reporting.plan_report import plan_document, print_plan
else:
    __getattr__ = lazy_names(__name__, dict.fromkeys(("plan_document", "print_plan"), "plan_report"))

__all__ = [
    "OUTCOMES",
    "RESULTS",
    "VERDICTS",
    "Line",
    "Table",
    "answers",
    "cause",
    "cell_result",
    "constant_remark",
    "document",
    "dumps",
    "effort_rows",
    "ending",
    "evidence",
    "failure_groups",
    "headline",
    "markdown",
    "notes",
    "observed_rows",
    "overview",
    "plan_document",
    "print_plan",
    "print_summary",
    "remarks",
    "words",
    "write_json",
    "write_step_summary",
]
