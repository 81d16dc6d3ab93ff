"""Estimates main effects and two-factor interactions, with their standard errors and a verdict on each."""

import math
from enum import Enum, auto
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd

from pamelakit.errors import PamelaError
from pamelakit.measurements.rounding import ROUNDING_DEVIATION, rounding_step
from pamelakit.notes import Note
from pamelakit.screening.coding import CodedRuns
from pamelakit.screening.noise import Noise, pooled_deviation
from pamelakit.screening.note_kinds import ScreeningNote
from pamelakit.screening.terms import (
    Alias,
    AliasGroup,
    Array,
    Term,
    alias_structure,
    columns,
    first_terms,
    higher_contrasts,
    label,
)

_FLOAT_ERROR = 1e-10  # of the largest response. A smaller coefficient comes from the arithmetic alone.
_UNLIMITED_FREEDOM = 10**6  # for an exact response

# These values are judgements. The tests count the false alarms that they give on pure noise, rounded or not.
# In a rounded response many contrasts tie at zero, which brings Lenth's median below the true noise.
_LEAST_LENTH_DEVIATION = 0.75  # in steps of rounding
# Under this share of a model's largest effect, an effect may be only the alias of a higher interaction.
_NEGLIGIBLE_SHARE = 1e-3
# Replicates assume nothing about the effects, but a few of them are less precise than Lenth's method on many contrasts.
_ENOUGH_FREEDOM = 10
_ENOUGH_CONTRASTS = 7
_FEWEST_CONTRASTS = 3  # With fewer, no median can set an effect apart.
_MOST_POINTS_SEARCHED = 2048  # for higher contrasts, which needs a square matrix of this order


class Errors(Enum):
    """Where the standard errors come from."""

    ESTIMATED = auto()  # from replicates, or by Lenth's method
    PAIRED = auto()  # from the spread between blocks, each of which uses one set of random numbers in all its runs
    NONE = auto()  # The response is exact.


class Estimates(NamedTuple):
    """The effects in an experiment."""

    table: pd.DataFrame  # indexed by term
    method: str  # where the errors come from, in words
    curvature: float | None  # the mean at the centre points less that of the other runs, if there are any
    notes: list[Note]


class _Regression(NamedTuple):
    """A least-squares fit. The columns are one for each alias group, one for each block, and any for the centre."""

    groups: list[AliasGroup]
    points: Array
    blocks: Array
    has_centre: bool
    matrix: Array
    pseudo_inverse: Array
    centred_response: Array
    coefficients: Array  # An effect is twice its coefficient, since a factor goes from -1 to +1.
    unit_errors: Array  # each coefficient's standard error, if a run's standard deviation were 1


def require_alpha(alpha: object) -> float:
    """Return the significance level, or refuse one that is out of range."""
    if not isinstance(alpha, Real) or not 0.001 <= float(alpha) <= 0.5:
        raise PamelaError(f"alpha cannot be {alpha!r}.", "Give a probability from 0.001 to 0.5.")
    return float(alpha)


def estimate(runs: CodedRuns, alpha: float, errors: Errors = Errors.ESTIMATED) -> Estimates:
    """Return the effects, the largest first. `alpha` is the chance that noise alone makes any of them significant."""
    notes = list(runs.notes)
    fit = _regression(runs, notes)
    count = len(fit.groups)
    effect = 2 * fit.coefficients[:count]

    negligible = _NEGLIGIBLE_SHARE * np.abs(effect).max()
    if errors is Errors.ESTIMATED:
        noise, method = _estimated_noise(runs, fit)
        noise = _allowing_for_rounding(noise, runs.response, notes)
        stderr = 2 * noise.deviation * fit.unit_errors[:count]
        negligible = 0
    elif errors is Errors.PAIRED:
        by_block = _effects_by_block(fit)
        noise = Noise(math.nan, count, freedom=len(by_block) - 1)
        method = "the spread over replications with common random numbers"
        stderr = by_block.std(axis=0, ddof=1) / math.sqrt(len(by_block))
    else:
        noise = Noise(0, count, _UNLIMITED_FREEDOM)
        method = "none, since the response is exact"
        stderr = np.zeros(count)

    is_real = np.abs(effect) > negligible
    t = np.divide(effect, stderr, out=np.where(is_real, np.inf, 0), where=is_real & (stderr != 0))
    p, p_alone = np.where(np.isnan(stderr), np.nan, [noise.p_values(t), noise.for_one_term().p_values(t)])
    if np.isnan(stderr).any():
        notes.append(Note(ScreeningNote.UNKNOWN_NOISE, "There are too few runs to judge the noise. Repeat them."))
    curvature = _curvature(fit, noise, alpha, notes)

    likeliest = _likeliest_terms(fit.groups, effect)
    aliases = [_other_aliases(group, chosen, runs.names) for group, chosen in zip(fit.groups, likeliest, strict=True)]
    table = pd.DataFrame(
        {
            "effect": effect * np.array([alias.sign for alias in likeliest]) + 0.0,  # which turns -0.0 into 0.0
            "stderr": stderr,
            "significant": p <= alpha,
            "p": p,
            "p_alone": p_alone,
            "margin": noise.critical_t(alpha) * stderr,
            "aliases": pd.array(aliases, "str"),
        },
        pd.Index(_distinct_labels(likeliest, runs.names), name="term"),
    )
    return Estimates(table.iloc[_largest_first(effect)], method, curvature, notes)


def _regression(runs: CodedRuns, notes: list[Note]) -> _Regression:
    """Fit every effect that the runs can tell apart. Refuse if that leaves out a main effect."""
    is_centre = (runs.levels == 0).any(axis=1)
    points = np.unique(runs.levels[~is_centre], axis=0)
    if len(points) < 2:
        raise _too_few_runs()
    blocks = runs.blocks
    if blocks is None:
        blocks = np.zeros(len(runs.response), int)
    nuisance = _indicators(blocks)
    if is_centre.any():
        nuisance = np.column_stack([nuisance, is_centre])

    structure = alias_structure(points)
    groups = _unconfounded(structure.groups, nuisance, runs, notes)
    matrix = np.column_stack([columns(runs.levels, first_terms(groups)), nuisance])
    main_effects = {term for group in structure.groups for term, _ in group if len(term) == 1}
    if not groups or len(main_effects) < len(runs.names) or np.linalg.matrix_rank(matrix) < matrix.shape[1]:
        raise _too_few_runs()
    if structure.partly_aliased:
        text = "These runs cannot tell some interactions apart, so those are left out, and may bias the others."
        notes.append(Note(ScreeningNote.PARTLY_ALIASED, text, amount=structure.partly_aliased))

    covariance = np.linalg.inv(matrix.T @ matrix)
    count = len(groups)
    is_orthogonal = np.allclose(np.triu(covariance[:count, :count], 1), 0, atol=1e-12)
    if not is_orthogonal or matrix[:, :count].sum(axis=0).any():
        text = "The runs are not balanced, so the effects are fitted by least squares."
        notes.append(Note(ScreeningNote.UNBALANCED, text))

    pseudo_inverse = np.linalg.pinv(matrix)
    centred = runs.response - runs.response.mean()
    return _Regression(
        groups=groups,
        points=points,
        blocks=blocks,
        has_centre=bool(is_centre.any()),
        matrix=matrix,
        pseudo_inverse=pseudo_inverse,
        centred_response=centred,
        coefficients=_without_float_error(pseudo_inverse @ centred, runs.response),
        unit_errors=np.sqrt(np.diag(covariance)),
    )


def _too_few_runs() -> PamelaError:
    return PamelaError(
        "These runs cannot tell the factors' effects apart.", "Add more runs. pk.design lists a set that is enough."
    )


def _indicators(blocks: Array) -> Array:
    """Return a column for each block, which is 1 in its runs and 0 in the others."""
    indicators: Array = blocks[:, None] == np.unique(blocks)
    return indicators.astype(float)


def _without_float_error(values: Array, response: Array) -> Array:
    return np.where(np.abs(values) <= _FLOAT_ERROR * np.abs(response).max(), 0.0, values)


def _unconfounded(groups: list[AliasGroup], nuisance: Array, runs: CodedRuns, notes: list[Note]) -> list[AliasGroup]:
    """Return the groups whose columns are no combination of those of the blocks and the centre. Note the others."""
    if nuisance.shape[1] == 1:
        return groups
    kept = []
    hidden = []
    for group in groups:
        column = columns(runs.levels, [group[0].term])
        if np.allclose(nuisance @ np.linalg.lstsq(nuisance, column)[0], column):
            hidden.append(label(group[0].term, runs.names))
        else:
            kept.append(group)
    if hidden:
        notes.append(
            Note(
                ScreeningNote.CONFOUNDED_WITH_BLOCKS,
                f"These effects cannot be told apart from differences between the blocks: {', '.join(hidden)}.",
                about=hidden,
            )
        )
    return kept


def _effects_by_block(fit: _Regression) -> Array:
    """Return the effects in each block alone, shaped (blocks, terms). Every block must hold the whole design."""
    numbers = np.unique(fit.blocks)
    effects = []
    for number in numbers:
        rows = fit.blocks == number
        # The pseudo-inverse averages over all the blocks, so one block's part of the sum is scaled up.
        effects.append(2 * len(numbers) * fit.pseudo_inverse[: len(fit.groups), rows] @ fit.centred_response[rows])
    return np.array(effects)


def _estimated_noise(runs: CodedRuns, fit: _Regression) -> tuple[Noise, str]:
    """Return the noise, and the name of the method.

    Replicates serve if every run has one, or if there are many. Otherwise Lenth's method is pooled with the residuals.
    """
    count = len(fit.groups)
    higher = _higher_columns(runs.levels, fit)
    contrast_count = count + higher.shape[1]

    pure_squares, pure_freedom, all_replicated = _pure_error(runs)
    if pure_freedom > 0 and (pure_freedom >= _ENOUGH_FREEDOM or all_replicated or contrast_count < _ENOUGH_CONTRASTS):
        return Noise(math.sqrt(pure_squares / pure_freedom), count, pure_freedom), "replicates"

    freedom = len(fit.matrix) - fit.matrix.shape[1] - higher.shape[1]
    if contrast_count < _FEWEST_CONTRASTS and not freedom:
        return Noise(math.nan, count), "none"
    residuals = fit.centred_response - fit.matrix @ fit.coefficients
    of_higher_terms = _without_float_error(higher.T @ residuals, runs.response)
    contrasts = np.append(fit.coefficients[:count] / fit.unit_errors[:count], of_higher_terms)
    method = "Lenth's method"
    squares = 0.0
    if freedom:
        method += ", pooled with the residuals"
        squares = max(0.0, float(residuals @ residuals - of_higher_terms @ of_higher_terms))
    return Noise(float(pooled_deviation(contrasts, squares, freedom)), count, freedom, contrast_count), method


def _pure_error(runs: CodedRuns) -> tuple[float, int, bool]:
    """Return the sum of squares between repeats of one setting, its degrees of freedom, and whether all repeat."""
    setting = np.unique(runs.levels, axis=0, return_inverse=True)[1].ravel()
    repeats = np.bincount(setting)

    def less_mean_of_setting(values: Array) -> Array:
        deviations: Array = values - (np.bincount(setting, values) / repeats)[setting]
        return deviations

    deviations = less_mean_of_setting(runs.response)
    freedom = len(setting) - len(repeats)
    if runs.blocks is not None and freedom:
        # A shift of a whole block is no noise, so it is fitted and taken out.
        block_columns = np.column_stack([less_mean_of_setting(column) for column in _indicators(runs.blocks).T])
        shifts, _, rank, _ = np.linalg.lstsq(block_columns, deviations, 1e-9)
        deviations = deviations - block_columns @ shifts
        if np.abs(block_columns).max() > 1e-9:
            freedom -= int(rank)
    return float(deviations @ deviations), freedom, bool(repeats.min() > 1)


def _higher_columns(levels: Array, fit: _Regression) -> Array:
    """Return orthonormal columns of interactions of three or more factors, of which the fit explains nothing."""
    terms: list[Term] = []
    if len(fit.points) <= _MOST_POINTS_SEARCHED:
        terms = higher_contrasts(fit.points, first_terms(fit.groups))
    higher = columns(levels, terms)
    # Blocks and unequal repeats can spoil what was orthogonal over the distinct points.
    is_orthogonal = ~(fit.matrix.T @ higher).any(axis=0) & (np.count_nonzero(higher.T @ higher, axis=0) == 1)
    higher = higher[:, is_orthogonal]
    normalised: Array = higher / np.linalg.norm(higher, axis=0)
    return normalised


def _allowing_for_rounding(noise: Noise, response: Array, notes: list[Note]) -> Noise:
    """Return the noise, raised to the least that the rounding of the response allows."""
    step = rounding_step(response)
    least = step * ROUNDING_DEVIATION
    if noise.contrasts:
        least = step * _LEAST_LENTH_DEVIATION
    if noise.deviation < least:
        text = f"The response comes in steps of {step:g}, so the errors allow for that rounding."
        notes.append(Note(ScreeningNote.ROUNDED_RESPONSE, text))
        return noise._replace(deviation=least)
    return noise


def _curvature(fit: _Regression, noise: Noise, alpha: float, notes: list[Note]) -> float | None:
    """Return how far any centre points lie above the other runs, and note it if that is significant."""
    if not fit.has_centre:
        return None
    curvature = float(fit.coefficients[-1])
    if abs(curvature) > noise.for_one_term().critical_t(alpha) * noise.deviation * fit.unit_errors[-1]:
        side = "above" if curvature > 0 else "below"
        text = f"The centre points lie {abs(curvature):.3g} {side} the others, so the response is curved."
        notes.append(Note(ScreeningNote.CURVATURE, text))
    return curvature


def _likeliest_terms(groups: list[AliasGroup], effect: Array) -> list[Alias]:
    """Return the term that names each group: a main effect, or else the interaction of the strongest factors.

    This is the principle of effect heredity, by which an interaction seldom matters unless its factors do.
    """
    strength = {}
    for group, value in zip(groups, effect, strict=True):
        for term, _ in group:
            if len(term) == 1:
                strength[term[0]] = abs(value)

    likeliest = []
    for group in groups:
        if len(group[0].term) == 1:
            likeliest.append(group[0])
        else:
            likeliest.append(max(group, key=lambda alias: math.prod(strength.get(each, 0) for each in alias.term)))
    return likeliest


def _other_aliases(group: AliasGroup, chosen: Alias, names: list[str]) -> str:
    return ", ".join(label(term, names, chosen.sign * sign) for term, sign in group if term != chosen.term)


def _distinct_labels(aliases: list[Alias], names: list[str]) -> list[str]:
    """Return the terms' labels. A factor may itself be called "a:b", and then the interaction is "(a:b)"."""
    labels: list[str] = []
    for alias in aliases:
        text = label(alias.term, names)
        if text in labels:
            text = f"({text})"
        labels.append(text)
    return labels


def _largest_first(effect: Array) -> Array:
    """Return the order of the effects by size. Those that agree to 12 digits of the largest keep their order."""
    sizes = np.abs(effect)
    decimals = 12 - int(np.log10(sizes.max() or 1))
    return np.argsort(-sizes.round(decimals), kind="stable")
