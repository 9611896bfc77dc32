"""`reeval export`: a recorded run in another tool's format."""

__all__: list[str] = []
