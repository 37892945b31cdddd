import os

import pytest


def missing(reason):
    """Skips a test whose tool is absent. In CI it fails, so that a green run means that all of them ran."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
