"""The list of faulty plugins and their suites, which `test_conformance_catches.py` runs in a pytest of its own."""

import pytest

SUITES = {}
"""A test class for each plugin, by its name."""

FAULTS = {}
"""For each sound plugin, its faulty subclasses, each with the check that catches it and words of the failure."""


def _add_suite(plugin, limits):
    name = f"Test{plugin.__name__}"
    fixtures = {fixture: pytest.fixture(make, name=fixture) for fixture, make in plugin.fixtures().items()}
    SUITES[name] = type(name, (plugin.suite,), fixtures | limits)
    return plugin


def sound(plugin):
    FAULTS[plugin.__name__] = {}
    return _add_suite(plugin, {})


def caught_by(check, saying, **limits):
    def add(plugin):
        FAULTS[plugin.__base__.__name__][plugin.__name__] = (f"test_{check}", saying)
        return _add_suite(plugin, limits)

    return add
