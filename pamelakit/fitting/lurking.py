"""Finds lurking variables: columns of the runs that are no parameters of the model, yet explain the times."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pandas as pd

from pamelakit.fitting import anova
from pamelakit.fitting.anova import Array, Outcome, Sample
from pamelakit.fitting.column_names import STEPS, Role, counts_parallelism, matches, names_a_variant, role_of

# The chance of naming any column when none has an effect. Columns and tests share it by Bonferroni's rule.
FALSE_ALARMS = 0.01
# A column's share of that chance. A commit is far more likely to matter than a date.
_WEIGHTS = {Role.SETTING: 16, Role.UNKNOWN: 4, Role.CIRCUMSTANCE: 1}
# A column's tests share it too. A change by one factor at every setting is the most common kind.
_SHIFT = 0.4
_SHIFT_FROM_CURVE = 0.2
_GROWING = 0.25
_ANY_PATTERN = 0.075  # for each of two tests

# Smaller differences are let pass, however certain they are, since their average is within half as much of each.
_LEAST_EFFECT = 0.03
# A measured quantity follows the noise in the times. Noise seldom has an interquartile range as wide as this.
_LEAST_EFFECT_OF_A_MEASUREMENT = 0.2
# Where no repeats show the noise, settings whose times differ by more than this are not taken for repeats.
SUSPECT_RATIO = 1.25
# People choose values that lie at least this far apart. A rounded measurement takes finer steps.
_COARSE_STEP = 1.1
# Disturbed runs are no evidence. An effect must keep this p-value without the most extreme run and this part more.
_WITHOUT_EXTREMES = 0.05
_DISTURBED = 0.05
_VERY_FEW_RUNS = 8
# With so many direct comparisons, a real effect that a curve shows must also show in them, at this p-value.
_ENOUGH_COMPARISONS = 3
_HINT = 0.1
# A column that varies by only this part beyond a smooth function of the parameters is derived from them, as N / P is.
_DERIVED = 0.1
# Larger tables are sampled. So many runs show an effect of 3% under any usual noise.
_MOST_RUNS, _MOST_RUNS_IN_A_CELL = 3000, 300


@dataclass(frozen=True)
class _Factor:
    """One column, or several in combination. `levels` numbers each run's value, and `scale` is it as a regressor."""

    columns: tuple[Hashable, ...]
    role: Role
    levels: Array
    scale: Array | None = None
    may_be_measured: bool = False

    def subset(self, rows: Array) -> "_Factor":
        scale = None if self.scale is None else self.scale[rows]
        return replace(self, levels=pd.factorize(self.levels[rows])[0], scale=scale)


def lurking_columns(runs: pd.DataFrame, parameters: Sequence[str], apart: Sequence[Hashable] = ()) -> list[Hashable]:
    """Return the columns that explain differences in time which the `parameters` do not, the clearest first.

    Runs on different machines, or with different values in the columns `apart`, are never compared.
    """
    apart = list(dict.fromkeys([*apart, *(["machine"] if "machine" in runs else [])]))
    others = [column for column in runs if column not in ("time", *parameters, *apart)]
    runs = runs[runs["time"] > 0]
    if not others or len(runs) < 2:
        return []
    runs = _sampled(runs, codes(runs, [*apart, *parameters]))
    # A parameter of only some machines may be missing, or text, in the runs of the others.
    axes = np.nan_to_num(runs[list(parameters)].apply(pd.to_numeric, errors="coerce").to_numpy(float))
    sample = Sample(runs["time"].to_numpy(float), codes(runs, [*apart, *parameters]), axes)
    sample = sample.subset(np.arange(len(runs)))
    series = codes(runs, apart)

    factors = [factor for column in others if (factor := _factor(column, runs[column], sample.cells, series))]
    factors = _without_aliases(factors)
    # Two settings that both matter hide each other, since each one's effect counts as noise in the other's test.
    settings = [factor for factor in factors if factor.role is not Role.CIRCUMSTANCE and not factor.may_be_measured]
    if len(settings) > 1:
        columns = tuple(factor.columns[0] for factor in settings)
        factors.append(_Factor(columns, Role.UNKNOWN, codes(runs, columns)))

    total_weight = sum(_WEIGHTS[factor.role] for factor in factors)
    found = []
    for factor in factors:
        p = _p_value(factor, sample, series) * total_weight / _WEIGHTS[factor.role]
        if p < FALSE_ALARMS:
            # A chosen setting is a likelier cause than a date or a measurement that goes along with it.
            found.append(((factor.may_be_measured, len(factor.columns), -_WEIGHTS[factor.role], p), factor))
    if not found:
        return []
    clearest = min(found, key=lambda pair: pair[0])[1]
    if clearest.may_be_measured:
        return list(clearest.columns)
    needed = _needed(runs, parameters, apart, clearest.columns)
    return [*needed, *lurking_columns(runs, parameters, [*apart, *needed])]


def _needed(
    runs: pd.DataFrame, parameters: Sequence[str], apart: Sequence[Hashable], columns: Sequence[Hashable]
) -> list[Hashable]:
    """Of columns that explain the times together, return those that still do once the rest are allowed for."""
    if len(columns) == 1:
        return list(columns)
    runs = runs[list(dict.fromkeys([*parameters, *apart, *columns, "time"]))]
    rests = {column: [other for other in columns if other != column] for column in columns}
    needed = [column for column, rest in rests.items() if lurking_columns(runs, parameters, [*apart, *rest])]
    return needed or list(columns)


def codes(runs: pd.DataFrame, columns: Sequence[Hashable]) -> Array:
    """Number the distinct combinations of the columns from 0. A missing value is a value like any other."""
    each = (pd.factorize(runs[column].map(str))[0] for column in columns)
    return reduce(anova.crossed, each, np.zeros(len(runs), int))


def follows(runs: pd.DataFrame, column: Hashable, others: Sequence[Hashable]) -> bool:
    """Tell whether the column has one value for each combination of the others."""
    return bool(codes(runs, [*others, column]).max() == codes(runs, others).max())


def _sampled(runs: pd.DataFrame, cells: Array) -> pd.DataFrame:
    """Sample whole cells, so that the runs that can be compared stay together."""
    if len(runs) <= _MOST_RUNS:
        return runs
    random = np.random.default_rng(0)
    shuffled = pd.Series(random.permutation(cells.max() + 1)[cells]).sample(frac=1, random_state=random)
    kept = shuffled.groupby(shuffled).head(_MOST_RUNS_IN_A_CELL).sort_values(kind="stable")
    return runs.iloc[kept.index[:_MOST_RUNS]]


def _factor(column: Hashable, values: "pd.Series[float]", cells: Array, series: Array) -> _Factor | None:
    """Prepare a column for testing. Return None if it cannot be a cause of different times."""
    levels = pd.factorize(values.map(str))[0]
    if anova.crossed(series, levels).max() == series.max():
        return None
    role, scale = role_of(column), _scale(values)
    if counts_parallelism(column) and anova.crossed(cells, levels).max() == cells.max():
        return None  # Cores or nodes that follow from P are another way to state P.
    if role is Role.COUNTER:
        if scale is not None or values.map(str).str.contains(r"\d").all():
            return None
        role = Role.UNKNOWN  # A column `run` may hold "before" and "after".
    if role is Role.RESULT:
        if scale is not None and not _is_a_grid(levels, cells):
            return None
        role = Role.CIRCUMSTANCE if scale is None else Role.UNKNOWN
    if role is Role.CIRCUMSTANCE:
        scale = None
    # A solver's count of iterations is a result, although a count of iterations can also be a setting.
    is_doubtful = role is Role.UNKNOWN or matches(STEPS, column)
    if scale is not None and is_doubtful and not _is_a_grid(levels, cells) and not _has_coarse_steps(scale):
        return _Factor((column,), Role.UNKNOWN, levels, scale, may_be_measured=True)
    if role is not Role.SETTING:
        # A value that occurs once cannot be told from a disturbed run, so all such values count as one.
        levels = pd.factorize(np.where(np.bincount(levels)[levels] > 1, levels, -1))[0]
    if not levels.any():
        return None
    return _Factor((column,), role, levels, scale)


def _scale(values: "pd.Series[float]") -> Array | None:
    """Return a column of numbers as a regressor, in logarithms if all are positive. Return None for labels."""
    numbers = pd.to_numeric(values.dropna().map(str), errors="coerce").to_numpy(float)
    if not len(numbers) or not np.isfinite(numbers).all():
        return None
    scale = np.log(numbers) if (numbers > 0).all() else numbers
    filled = np.full(len(values), scale.mean())
    filled[values.notna().to_numpy()] = scale
    return filled


def _is_a_grid(levels: Array, cells: Array) -> bool:
    """Tell whether every value was run equally often in every cell, as happens by design and hardly by chance."""
    counts = np.bincount(anova.crossed(cells, levels))
    is_complete = len(counts) == (cells.max() + 1) * (levels.max() + 1)
    return bool(is_complete and np.ptp(counts) == 0 and len(levels) >= 3 * (levels.max() + 1))


def _has_coarse_steps(scale: Array) -> bool:
    """Tell whether a few values, well apart, each occur several times."""
    values, counts = np.unique(scale, return_counts=True)
    return bool(len(values) > 1 and np.median(counts) >= 2 and np.diff(values).min() >= np.log(_COARSE_STEP))


def _without_aliases(factors: list[_Factor]) -> list[_Factor]:
    """Keep one of the columns that divide the runs in the same way, such as a commit and its date."""
    distinct: dict[object, _Factor] = {}
    for factor in sorted(factors, key=lambda factor: -_WEIGHTS[factor.role]):
        has_no_repeats = factor.levels.max() + 1 == len(factor.levels)
        key = factor.columns if has_no_repeats or factor.may_be_measured else factor.levels.tobytes()
        distinct.setdefault(key, factor)
    return list(distinct.values())


def _p_value(factor: _Factor, sample: Sample, series: Array) -> float:
    """Test the series together, which shows a common effect best, and then each one for an effect of its own."""
    if not series.any():
        return _p_value_in(factor, sample, is_one_series=True)
    parts = [np.flatnonzero(series == number) for number in range(series.max() + 1)]
    parts = [rows for rows in parts if np.ptp(factor.levels[rows])]
    alone = [_p_value_in(factor.subset(rows), sample.subset(rows), is_one_series=True) for rows in parts]
    together = _p_value_in(factor, sample, is_one_series=False)
    return 2 * min([together, *(p * len(alone) for p in alone)])


def _p_value_in(factor: _Factor, sample: Sample, is_one_series: bool) -> float:
    """Return the least p-value of the factor's tests, each divided by its share of the false alarms."""
    if factor.role is Role.SETTING and _differ_beyond_usual_noise(factor, sample):
        return 0.0
    tests = _tests(factor, sample, is_one_series)
    p = min((outcome.p / share for share, outcome in tests if _matters(outcome)), default=1.0)
    if p >= FALSE_ALARMS:
        return p
    extreme = _most_extreme_runs(sample)
    if factor.role is Role.SETTING and _is_all_there_is(extreme[0], factor, sample):
        return p
    rows = np.delete(np.arange(len(sample.time)), extreme)
    retests = _tests(factor.subset(rows), sample.subset(rows), is_one_series)
    holds = any(outcome.p / share < _WITHOUT_EXTREMES and _matters(outcome) for share, outcome in retests)
    return p if holds else 1.0


def _is_all_there_is(run: int, factor: _Factor, sample: Sample) -> bool:
    """Tell whether an effect must be believed although it rests on this run, since the design could show no more.

    That is so among very few runs, and for a run with no repeat at the largest size, where a regression first shows.
    """
    groups = anova.crossed(sample.cells, factor.levels)
    if np.count_nonzero(groups == groups[run]) > 1:
        return False
    return len(groups) <= _VERY_FEW_RUNS or bool((sample.axes[run] == sample.axes.max(axis=0)).any())


def _matters(outcome: Outcome) -> bool:
    return outcome.effect >= np.log1p(_LEAST_EFFECT)  # type: ignore[no-any-return]


def _tests(factor: _Factor, sample: Sample, is_one_series: bool) -> list[tuple[float, Outcome]]:
    """Run the tests that suit the factor, and return each outcome with its share of the false alarms."""
    if factor.may_be_measured and not _varies_widely(sample):
        return []
    families = [(_SHIFT, [anova.within_cells(sample, each) for each in _regressors(factor)])]
    if factor.role is not Role.CIRCUMSTANCE and not factor.may_be_measured:
        families.append((_ANY_PATTERN, [anova.against_repeats(sample, factor.levels)]))
        families.append((_GROWING, list(anova.growing_differences(sample, factor.levels))))

    # A curve of the wrong form can make a factor seem to matter. So runs that can be compared directly have a veto.
    comparisons = anova.crossed(sample.cells, factor.levels).max() - sample.cells.max()
    has_a_hint = any(outcome.p < _HINT and _matters(outcome) for _, outcomes in families for outcome in outcomes)
    if is_one_series and (has_a_hint or comparisons < _ENOUGH_COMPARISONS):
        families += _tests_against_curves(factor, sample)
    return [(share / len(outcomes), outcome) for share, outcomes in families for outcome in outcomes]


def _regressors(factor: _Factor) -> list[Array]:
    """Return the ways in which the factor might shift the log time: freely for each value, or smoothly."""
    regressors = []
    if not factor.may_be_measured:
        regressors.append(anova.indicators(factor.levels))
    if factor.scale is not None and factor.levels.max() > 1:
        trend = (factor.scale - factor.scale.mean())[:, None]
        regressors += [trend, np.hstack([trend, trend**2])]
    return regressors


def _tests_against_curves(factor: _Factor, sample: Sample) -> list[tuple[float, list[Outcome]]]:
    # Repeats share their distance from the curve, so they count once.
    sample, firsts = sample.means(anova.crossed(sample.cells, factor.levels))
    factor = factor.subset(firsts)
    if _is_interleaved(factor, sample):
        shifts = [outcome for each in _regressors(factor) for outcome in anova.beside_curves(sample, each)]
        families = [(_SHIFT_FROM_CURVE, shifts)]
        if factor.role is not Role.CIRCUMSTANCE and not factor.may_be_measured:
            families.append((_ANY_PATTERN, list(anova.separate_curves(sample, factor.levels))))
        return families
    # A queue or a size may well change at the P at which the curve bends. A new commit there is worth a question, if
    # even the most flexible curve needs a step.
    if names_a_variant(factor.columns[0]) and factor.role is Role.SETTING:
        *_, step = anova.beside_curves(sample, anova.indicators(factor.levels))
        return [(_SHIFT_FROM_CURVE, [step])]
    return []


def _is_interleaved(factor: _Factor, sample: Sample) -> bool:
    """Tell whether the factor goes back and forth along each parameter, and does not just change with it."""
    if factor.scale is not None and sample.axes.shape[1] > 1:
        unexplained = anova.residuals(factor.scale, sample.curves[0][1])[0]
        if unexplained.std() < _DERIVED * factor.scale.std():
            return False
    order = factor.levels if factor.scale is None else factor.scale
    for axis in sample.axes.T:
        along = order[np.lexsort((order, axis))]
        steps = np.diff(along)
        if factor.scale is not None:
            is_in_step = (steps >= 0).all() or (steps <= 0).all()
        else:
            is_in_step = np.count_nonzero(steps) <= factor.levels.max()
        if is_in_step:
            return False
    return True


def _distances(sample: Sample) -> Array:
    """Return how far each run's log time lies from its cell's median or, with few repeats, from a smooth curve."""
    shares_its_cell = np.bincount(sample.cells)[sample.cells] > 1
    if shares_its_cell.mean() < 1 / 2:
        response, terms = sample.curves[0]
        return anova.residuals(response, terms)[0]
    log_time = pd.Series(np.log(sample.time))
    distances = log_time - log_time.groupby(sample.cells).transform("median")
    return np.where(shares_its_cell, distances, np.nan)


def _most_extreme_runs(sample: Sample) -> Array:
    """Return as many runs as may have been disturbed, the furthest from its like first."""
    count = 1 + int(_DISTURBED * len(sample.time))
    return np.argsort(-np.nan_to_num(np.abs(_distances(sample))), kind="stable")[:count]


def _varies_widely(sample: Sample) -> bool:
    low, high = np.nanquantile(_distances(sample), [0.25, 0.75])
    return bool(high - low >= np.log1p(_LEAST_EFFECT_OF_A_MEASUREMENT))


def _differ_beyond_usual_noise(factor: _Factor, sample: Sample) -> bool:
    """Tell whether the levels lie far apart in most cells, while too few repeats exist to show that noise does that."""
    groups = anova.crossed(sample.cells, factor.levels)
    if len(groups) - groups.max() - 1 >= 2:
        return False
    means = pd.Series(np.log(sample.time)).groupby([sample.cells, factor.levels]).mean()
    spreads = means.groupby(level=0).std().dropna()
    # The standard deviation of two values is their distance over the root of 2.
    return bool(len(spreads) and spreads.median() * np.sqrt(2) > np.log(SUSPECT_RATIO))
