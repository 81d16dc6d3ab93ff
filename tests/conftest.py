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


def pytest_terminal_summary(terminalreporter):
    if skips := _skips_that_fail(terminalreporter):
        terminalreporter.write_line(f"In CI a skipped test is a failure: {', '.join(skips)}", red=True)


def pytest_sessionfinish(session):
    if _skips_that_fail(session.config.pluginmanager.get_plugin("terminalreporter")):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def _skips_that_fail(reporter):
    """CI can install anything but the reference files, so their absence is the one excuse."""
    skipped = reporter.stats.get("skipped", []) if reporter and os.environ.get("CI") else []
    return [report.nodeid for report in skipped if NO_REFERENCE not in str(report.longrepr)]
