import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")

REFERENCE = Path(os.environ.get("PAMELAKIT_REFERENCE", Path(__file__).parents[2] / "shared"))
NO_REFERENCE = "other people's reference files are not on this machine (set PAMELAKIT_REFERENCE)"


@pytest.fixture
def reference():
    """The folder of reference models and real data. It is not ours to ship, so tests read it in place."""
    if not REFERENCE.is_dir():
        pytest.skip(NO_REFERENCE)
    return REFERENCE
