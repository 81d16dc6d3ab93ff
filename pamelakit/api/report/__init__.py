"""`report`, which writes results as one page of HTML. `sections` says what each shows, and `page` lays them out."""

import os
from collections.abc import Iterable
from pathlib import Path

from pamelakit._util.paths import PathName, checked_path, replacing
from pamelakit.api.report.page import OPENING, page
from pamelakit.api.report.sections import section_of
from pamelakit.errors import PamelaError, reason


def report(*results: object, path: PathName = "report.html", title: str | None = None) -> Path:
    """Write results as one HTML file, which needs no network and no Jupyter, and which prints well.

    The answers come first, and then the plots, the tables, the assumptions, the models' text and the versions.

    Parameters
    ----------
    *results : object
        Any of Plan, Comparison, a what-if, Fit, Study, Trace, Diagnosis, Profile, Screening, Simulation and Model. A
        DataFrame becomes a table, a matplotlib figure a plot, and a string a paragraph of your own at the top.
    path : str or path, default "report.html"
        The file. An earlier report there is replaced, and any other file is left alone.
    title : str, optional
        The heading of the page.

    Returns
    -------
    pathlib.Path
        The file that was written.

    Raises
    ------
    PamelaError
        If something is not a result, or the file exists and is no report, or it cannot be written.

    Examples
    --------
    >>> fit = pk.discover(pd.DataFrame({"P": [1, 2, 4, 8], "time": [1050, 550, 300, 175]}))
    >>> pk.report(fit, fit.plan(efficiency=0.8), path="case.html", title="The case for four nodes").name
    'case.html'
    """
    target = checked_path(path, "A report is written to a path", 'Name one, such as path="case.html".')
    given = [each for result in results for each in _listed(result)]
    if not given:
        raise PamelaError("The report has nothing to show.", "Give results, as in pk.report(fit, plan).")
    for each in given:
        if isinstance(each, str) and each.lower().endswith((".html", ".htm")) and "\n" not in each:
            raise PamelaError(f"{each!r} would be shown as text.", f"To write to that file, pass path={each!r}.")
    if not isinstance(title, str | None):
        raise PamelaError(f"The title must be text, not {type(title).__name__}.", "Give it in quotes.")
    require_replaceable(target)
    text = page(title or "Performance report", [section_of(each) for each in given])
    with replacing(target) as file:
        file.write(text.encode("utf-8", "replace"))  # A lone surrogate has no UTF-8 form.
    return target


def _listed(result: object) -> Iterable[object]:
    if isinstance(result, list | tuple):
        return result
    return [result]


def require_replaceable(path: Path) -> None:
    """Refuse to overwrite anything but an empty file or an earlier report."""
    if not os.path.isfile(path):
        return
    try:
        with path.open("rb") as file:
            start = file.read(len(OPENING))
    except OSError as error:
        raise PamelaError(f"Cannot read {path}: {reason(error)}.", "Choose another name.") from None
    if start not in (b"", OPENING.encode()):
        raise PamelaError(f"{path} exists already, and is not a report.", "Choose another name, or remove that file.")
