"""Scores an analyser, and the recorder, on tests whose problems are known."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import pandas as pd

from pamelakit._util import markup
from pamelakit._util.wording import counted
from pamelakit.api.trace import Trace
from pamelakit.ats.checks import Comparison, compare, findings_table, wrong_data
from pamelakit.ats.functions import suite
from pamelakit.ats.programs import Language, require_language
from pamelakit.ats.tests import Run, Test
from pamelakit.errors import PamelaError
from pamelakit.recording.running import Command

Analyser: TypeAlias = Callable[[Trace], object]
Tests: TypeAlias = Test | Run | Iterable[Test | Run] | Mapping[str, Test | Run]

_MAX_DISTORTION = 0.1  # The share of a run's time that recording may add. It is the suite's pass mark.
_CHECKS = ["results", "timing", "data", "found", "nothing_else"]
_FAILURES_SHOWN = 10


@dataclass(frozen=True, eq=False, repr=False)
class Scorecard:
    """The marks of an analyser and of the recorder on some tests, as `scorecard` gives them."""

    _table: pd.DataFrame

    @property
    def table(self) -> pd.DataFrame:
        """A row for each test.

        It has the `test`, the kind of `run`, the checks `results`, `timing`, `data`, `found` and `nothing_else`,
        whether all `passed`, the `distortion`, the worst relative `error` of a planted wait, and a `remark`.
        """
        return self._table.copy()

    @property
    def passed(self) -> bool:
        """Whether every check held on every test."""
        return bool(self._table["passed"].all())

    def __repr__(self) -> str:
        failed = self._table[~self._table["passed"]]
        lines = [f"<{headline(self._table)}>"]
        for row in failed.head(_FAILURES_SHOWN).itertuples():
            lines.append(f"{row.test!s}: {row.remark!s}")
        if len(failed) > _FAILURES_SHOWN:
            lines.append(f"and {len(failed) - _FAILURES_SHOWN} more")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return markup.text(headline(self._table), "font-weight: bold") + markup.table(*cells(self._table))


def headline(table: pd.DataFrame) -> str:
    """Return the verdict on a scorecard's table, in one line."""
    tests = counted(len(table), "test")
    failures = len(table) - table["passed"].sum()
    if failures:
        return f"Failed {failures} of {tests}"
    return f"Passed {len(table)} of {tests}"


def cells(table: pd.DataFrame) -> tuple[list[str], list[list[str]]]:
    """Return the headings and the rows of a scorecard's table, as text to show."""
    rows = []
    for row in table.to_dict("records"):
        marks = ["ok" if row[check] else "FAILED" for check in _CHECKS]
        error = "" if math.isnan(row["error"]) else f"{row['error']:.1%}"
        rows.append([row["test"], row["run"], *marks, f"{row['distortion']:+.1%}", error, row["remark"]])
    return ["test", "run", *_CHECKS, "distortion", "error", "remark"], rows


def scorecard(
    analyser: Analyser | None = None,
    tests: Tests | None = None,
    *,
    real: bool = False,
    launcher: Command | None = None,
    language: Language = "python",
) -> Scorecard:
    """Check the recording of some tests, and an analyser's findings in their traces.

    Parameters
    ----------
    analyser : function, optional
        It takes a Trace and returns its findings: a DataFrame or dicts with `property`, `location`, `time` and perhaps
        `region`, or triples of the first three. The default is `Trace.diagnose`.
    tests : Test, Run, or a list or dict of them, optional
        What to score. The keys of a dict name the rows. The default is `suite()`.
    real : bool, default False
        Whether to run each Test's program on this computer, and not to simulate its model.
    launcher : list of str, optional
        The words that stand in place of ``["mpiexec"]`` in real runs.
    language : {"python", "c"}, default "python"
        That of the MPI programs in real runs.

    Returns
    -------
    Scorecard
        An analyser that raises an error fails that test, and is still scored on the others.

    Raises
    ------
    PamelaError
        If there are no tests, if the findings cannot be read, or if a real program cannot be run.

    Examples
    --------
    >>> pk.ats.scorecard(tests=pk.ats.late_sender())
    <Passed 1 of 1 test>
    """
    require_language(language)
    if analyser is None:
        analyser = Trace.diagnose
    if not callable(analyser):
        raise PamelaError(
            "The analyser must be a function that takes a Trace and returns findings.",
            "To choose the tests, write tests=.",
        )
    if tests is None:
        tests = suite()
    rows = []
    for test in _listed(tests):
        if isinstance(test, Run):
            run = test
        elif real:
            run = test.run(launcher, language=language)
        else:
            run = test.simulate()
        rows.append(_row(run, analyser))
    table = pd.DataFrame(rows)
    if isinstance(tests, Mapping):
        table["test"] = [str(name) for name in tests]
    return Scorecard(table)


def _listed(tests: object) -> list[Test | Run]:
    """Return the tests and runs as a list, or refuse anything else."""
    if isinstance(tests, Mapping):
        given = list(tests.values())
    elif isinstance(tests, Iterable):
        given = list(tests)
    else:
        given = [tests]
    if not given or not all(isinstance(test, Test | Run) for test in given):
        raise PamelaError("There are no tests or runs to score.", "Write tests=[ats.late_sender()].")
    return given


def _row(run: Run, analyser: Analyser) -> dict[str, object]:
    """Return one run's row of the scorecard."""
    comparison = _analysed(run, analyser)
    problems = {
        "results": [],
        "timing": [],
        "data": list(wrong_data(run)),
        "found": comparison.missed,
        "nothing_else": comparison.invented,
    }
    if not run.results_unchanged:
        problems["results"].append("recording changed the results")
    if run.distortion > _MAX_DISTORTION:
        problems["timing"].append(f"recording added {run.distortion:.0%}")
    first_remarks = dict.fromkeys(remarks[0] for remarks in problems.values() if remarks)
    return {
        "test": run.test.name,
        "run": "real" if run.is_real else "simulated",
        **{check: not problems[check] for check in _CHECKS},
        "passed": not first_remarks,
        "distortion": run.distortion,
        "error": comparison.worst_error,
        "remark": "; ".join(first_remarks),
    }


def _analysed(run: Run, analyser: Analyser) -> Comparison:
    try:
        answer = analyser(run.trace)
    except Exception as error:  # One trace that it cannot take should not hide its other marks.
        failure = [f"the analyser raised {type(error).__name__}: {error}"]
        return Comparison(missed=failure, invented=failure, worst_error=math.nan)
    return compare(run, findings_table(answer))
