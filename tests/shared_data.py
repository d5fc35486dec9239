"""Real samples that live outside the repository. Tests that need them skip when they are absent."""

import os
from pathlib import Path

import pytest

DATA = Path(os.environ.get("CTXSVC_SAMPLES", Path(__file__).parents[2] / "shared" / "data"))

needs_samples = pytest.mark.skipif(
    not DATA.is_dir(), reason="the sample data is missing; set CTXSVC_SAMPLES to its folder"
)
