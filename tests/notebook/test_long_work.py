"""Work that simulates for long holds up neither the cell nor the explorer's end."""

import pytest

import pamelakit as pk
from pamelakit._util import workers
from pamelakit.notebook.background.tasks import Task
from pamelakit.notebook.background.worker import Abandoned, Worker
from pamelakit.notebook.tabs import curves

pytestmark = pytest.mark.slow

RANDOM = "numeric parameter P = 4 in 1..64  process main = par (p = 1, P) delay(exponential(1) / P)"


@pytest.fixture(autouse=True)
def a_check_at_every_step(monkeypatch):
    monkeypatch.setattr(workers, "_PERIOD", 0)


def test_a_plan_that_simulates_ends_when_it_is_no_longer_wanted():
    task = Task()

    def plan(_check):
        task.forget()
        return pk.parse(RANDOM).plan(P=[2, 4])

    task.start(plan)
    with pytest.raises(Abandoned):
        task.run(Worker(lambda: None))


def test_the_first_view_breaks_off_a_piece_that_takes_too_long(monkeypatch):
    monkeypatch.setattr(curves, "_OVERRUN", 0)
    monkeypatch.setattr(curves.CurvesTab, "next_job", lambda *_: None)
    explorer = pk.parse(RANDOM).explore()
    assert explorer.table["time"].isna().sum() > 30
    explorer.close()
