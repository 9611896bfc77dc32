"""`reeval view`: a run in a browser, served on loopback or written as one file. It has no Python API."""

__all__: list[str] = []
