import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.helpers.browser import lab, page  # noqa: F401  (fixtures)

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


@pytest.fixture
def predictions_come_at_once(monkeypatch):
    """However slow this machine is, an explorer draws its simulated curves with the rest of the picture."""
    monkeypatch.setattr("pamelakit.notebook.tabs.curves._PATIENCE", float("inf"))


class Drawn(list):
    """The panels of an explorer's latest picture, and the label of its y axis."""

    label = ""


@pytest.fixture
def drawn(monkeypatch):
    from pamelakit.notebook.tabs import curves

    panels, describe = Drawn(), curves.side_by_side

    def recording(latest, x_label, y_label, *options, **keywords):
        panels[:] = latest
        panels.label = y_label
        return describe(latest, x_label, y_label, *options, **keywords)

    monkeypatch.setattr(curves, "side_by_side", recording)
    return panels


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
