"""Helpers for tests that need the CUDA compiler, or that run a few lines of PTX."""

import os
from importlib import metadata

import pytest


def require_package(name):
    """Skips the test if the package is missing. In CI, and when a GPU is required, that is a failure."""
    try:
        metadata.version(name)
    except metadata.PackageNotFoundError:
        reason = f"{name} is not installed: install benchbook[cu13,dev]"
    else:
        return
    if os.environ.get("CI") == "true" or os.environ.get("BENCHBOOK_REQUIRE_GPU") == "1":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)
