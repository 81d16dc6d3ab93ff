"""Draws the manual's pictures. In the ring, one rank has many small regions."""

import io
import re
from pathlib import Path

import pandas as pd

import pamelakit as pk

ROOT = Path(__file__).parents[1]
RING = """
numeric overhead = 25us
channel inbox(p)
process cell(time) = delay(time + 2 * overhead)
process solve(cells, time) = seq (c = 1, cells) cell(time / cells)
process MPI_Recv(p) = recv(inbox(p))
process rank(p) = seq (step = 1, 6) {
    solve(1 + 199 * (p == 1), uniform(4ms, 8ms)) ; send(inbox((p + 1) mod 4)) ; MPI_Recv(p)
}
process main = par (p = 0, 3) rank(p)
"""


def tutorial_fit():
    """Return the fit that the tutorial makes, from the runs and the model on its page."""
    blocks = dict(re.findall(r"```(csv|pamela)\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text("utf-8"), re.S))
    return pk.parse(blocks["pamela"]).fit(pd.read_csv(io.StringIO(blocks["csv"])))


if __name__ == "__main__":
    pictures = {
        "timeline": pk.parse(RING).simulate(trace=True).trace.compensate(25e-6),
        "diagnosis": (pk.ats.late_sender(repeats=2) + pk.ats.imbalance_at_barrier(repeats=2))
        .simulate()
        .trace.diagnose(),
        "screening": pk.effects(ROOT / "notebooks" / "studies" / "pipeline.jsonl"),
        "tutorial": tutorial_fit(),
    }
    for name, result in pictures.items():
        (ROOT / "docs" / f"{name}.png").write_bytes(result.plot().png())
