"""Marks for the tests that start bubblewrap."""

import shutil

import pytest

NEEDS_BWRAP = [pytest.mark.engine, pytest.mark.skipif(not shutil.which("bwrap"), reason="bwrap is not installed")]
