"""What a screening found, whether of a table, a model or a real program."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from pamelakit.errors import PamelaError, did_you_mean
from pamelakit.notes import Notes
from pamelakit.screening.coding import CodedRuns
from pamelakit.screening.estimation import Estimates
from pamelakit.screening.levels import Level
from pamelakit.screening.terms import Array
from pamelakit.traces.events.places import quoted

MOST_NAMED = 4  # terms in one sentence


@dataclass(frozen=True, eq=False, kw_only=True)
class Findings:
    """The data behind a `Screening`, whose docstring describes them."""

    summary: str
    notes: Notes
    runs: pd.DataFrame
    coded: CodedRuns
    estimates: Estimates
    response: str = "time (s)"  # as an axis is labelled
    runs_needed: int | None = None  # if it is not conclusive
    log: Path | None = None
    causes: pd.DataFrame = field(default_factory=pd.DataFrame)
    scaling: pd.DataFrame = field(default_factory=pd.DataFrame)

    def interaction(self, term: str | None) -> tuple[list[tuple[str, Level, Level]], Array]:
        """Return two factors, each with its low and high, and the mean response at their four combinations.

        With no term, they are those of the largest interaction.
        """
        names = self.coded.names
        pairs = {f"{a}:{b}": (i, j) for i, a in enumerate(names) for j, b in enumerate(names) if i != j}
        if term is None:
            by_size = self.estimates.table["effect"].abs().sort_values(ascending=False, kind="stable").index
            term = next((name for name in (*by_size, *pairs) if name in pairs), None)
        if term not in pairs:
            remedy = did_you_mean(str(term), pairs, "It takes two factors.")
            raise PamelaError(f"There is no interaction {term!r}.", remedy)
        cells = pd.Series(self.coded.response).groupby([self.coded.levels[:, factor] for factor in pairs[term]])
        means = cells.mean().unstack().reindex(index=[-1, 1], columns=[-1, 1]).to_numpy()
        return [(names[factor], *self.coded.values[factor]) for factor in pairs[term]], means


def with_verdicts(table: pd.DataFrame, is_large: "pd.Series[bool]") -> pd.DataFrame:
    """Return the effects with a column `matters`.

    With little or no noise even the slightest effect is significant, so one that matters must also be large.
    """
    table = table.copy()
    table.insert(list(table).index("significant") + 1, "matters", table["significant"] & is_large)
    return table


def what_matters(
    table: pd.DataFrame, runs: int, alpha: float, noun: str, is_small: "pd.Series[bool]", smallness: str
) -> str:
    """Return the plain summary of a table of effects: which matter, which may, and which are real but small.

    `smallness` says how little the effects that are `is_small` do, as in "changes the time by less than 1%".
    """
    if not table["significant"].any():
        return f"No effect stands out from the noise in {runs:,} runs."
    mattering = list(table.index[table["matters"]])
    if mattering:
        verb = "matters" if len(mattering) == 1 else "matter"
        lines = [f"{len(mattering)} of {len(table)} {noun} {verb}, in {runs:,} runs: {_named(mattering)}."]
    else:
        lines = [f"None of the {noun} matters, in {runs:,} runs."]
    if small := list(table.index[table["significant"] & is_small]):
        subject = "has an effect, but it" if len(small) == 1 else "have an effect, but each"
        lines.append(f"{_named(small)} {subject} {smallness}.")
    if doubtful := list(table.index[~table["significant"] & ~is_small & (table["p_alone"] <= alpha)]):
        lines.append(f"These need more runs, since each would be significant if tested alone: {_named(doubtful)}.")
    return "\n".join(lines)


def _named(terms: list[str]) -> str:
    return first_few([quoted(term) for term in terms])


def first_few(phrases: list[str]) -> str:
    """Return the first phrases as a list in a sentence, with a count of the others."""
    text = ", ".join(phrases[:MOST_NAMED])
    if len(phrases) > MOST_NAMED:
        text += f" and {len(phrases) - MOST_NAMED} more"
    return text


def spare_name(name: str, factors: Collection[str]) -> str:
    """Return the name for a column of the runs, with an underscore added if a factor has it already."""
    if name in factors:
        return f"{name}_"
    return name
