"""Conformance suites and fixtures for plugin authors. Needs pytest."""

from reeval_core.testing.project import Completed, Project, project

__all__ = ["Completed", "Project", "project"]
