"""`reeval skill`: runs a skill's own evals with and without it. The command is all that this package offers."""

__all__: list[str] = []
