"""The kit's part in `reeval init`."""

from collections.abc import Mapping

from reeval_core.hooks import hookimpl


@hookimpl
def reeval_init_template(harness: str, model: str | None) -> Mapping[str, str] | None:
    from reeval_kit_agent._template import first_project  # This module loads on every run.

    return first_project(harness, model)
