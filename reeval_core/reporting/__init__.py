"""Reports on runs and plans, for people and for programs."""

from reeval_core.reporting.documents import document, overview, write_json
from reeval_core.reporting.outputs import markdown, print_summary, write_step_summary
from reeval_core.reporting.plan_report import plan_document, print_plan

__all__ = [
    "document",
    "markdown",
    "overview",
    "plan_document",
    "print_plan",
    "print_summary",
    "write_json",
    "write_step_summary",
]
