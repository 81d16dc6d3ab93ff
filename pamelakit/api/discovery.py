"""`discover`, which finds a model for runs that have none."""

from collections.abc import Iterable
from typing import Literal

from pamelakit.api.fit import Fit
from pamelakit.api.measurements import Runs, plain_runs
from pamelakit.builders.discovery import discover_models


def discover(
    runs: Runs,
    x: str | Iterable[str] | None = None,
    *,
    scaling: Literal["strong", "weak"] | None = None,
    by: str | Iterable[str] | None = None,
) -> Fit:
    """Find a model for timed runs, as a short sum of the mechanisms that parallel programs commonly have.

    Parameters
    ----------
    runs : pandas.DataFrame, path, Trace, or a list of paths or Traces
        A row for each run, with its `time` in seconds, or whatever `read_measurements` reads.
    x : str or list of str, optional
        The column of process counts, or that and a column of problem sizes. By default it is found from the runs.
    scaling : {"strong", "weak"}, optional
        "strong" expects work that the processes divide, and "weak" rules out terms that fall with their number.
        By default the scaling is strong if the times fall.
    by : str or list of str, optional
        Columns, such as a commit, whose values each get their own model. Each machine always does.

    Returns
    -------
    Fit
        Its `model.source` is PAMELA to read and edit. Its intervals and bands allow for other mechanisms too.

    Raises
    ------
    PamelaError
        If it is not clear what the time depends on, a variable has only one value, or the times depend on a column
        that is in neither `x` nor `by`.

    Examples
    --------
    >>> runs = pd.DataFrame({"P": [2, 4, 8, 16, 32], "time": [51, 26, 13.5, 7.25, 4.125]})
    >>> pk.discover(runs).values
    {'serial': 1.0, 'work': 100.0}
    """
    return Fit(discover_models(plain_runs(runs), x, scaling, by))
