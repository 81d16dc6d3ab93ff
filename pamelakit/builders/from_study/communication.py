"""Chooses the grid and the patterns that explain a study's communication most simply, and keeps their rivals."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import pandas as pd

from pamelakit.builders.from_study.grids import Grid, Shape, candidate_grids, variables
from pamelakit.builders.from_study.groups import Grouping, calls_in, groupings
from pamelakit.builders.from_study.laws import MARGIN, Law
from pamelakit.builders.from_study.links import BOTH_WAYS, Neighbours
from pamelakit.builders.from_study.matching import Explanation, Traffic, explanations
from pamelakit.builders.from_study.part_fitting import PartFitter
from pamelakit.builders.from_study.parts import Part, Volume
from pamelakit.builders.from_study.tally import MESSAGES, Stream, Tally
from pamelakit.builders.from_study.terms import Vocabulary
from pamelakit.builders.from_study.work import Work
from pamelakit.studies.run import RANKS

OTHER_SITES = "(other regions)"

# These are judgements.
_MOST_SITES = 12  # that send messages. The smaller ones beyond them are taken together.
_MOST_TAGS = 8  # for a stream to be tried tag by tag
_COST_OF_A_REORDERED_GRID = 1.2
_COST_OF_AN_IDLE_SIDE = 0.9  # Nothing runs along it, so the grid may only mimic a simpler one.
_WORTH_FITTING = 2.5  # Laws are fitted for the explanations that cost less than this much more than the best,
_MOST_FITTED = 3  # but for no more of them than this.


class Rival(NamedTuple):
    """Other parts, which explain the runs about as well as the `chosen` ones. `question` says what is open."""

    question: str
    chosen: tuple[Part, ...]
    others: tuple[Part, ...]


@dataclass(frozen=True)
class Communication:
    """The parts of a program's communication, in the order in which they start, with what else the runs allow."""

    grid: Grid
    vocabulary: Vocabulary
    parts: tuple[Part, ...]
    rivals: tuple[Rival, ...]


def communication_of(settings: Sequence[Mapping[str, float]], tallies: Sequence[Tally], work: Work) -> Communication:
    """Explain the tallies, one for each setting. They are in order of their number of ranks."""
    streams = _Streams(settings, tallies)
    layouts = sorted((_Layout(grid, streams, work) for grid in candidate_grids(settings)), key=lambda each: each.cost)
    # Many orders of a grid's sides give the same runs, and nearly the same forecasts. The first stands for them all.
    distinct: dict[object, _Layout] = {}
    for layout in layouts:
        if layout.cost < layouts[0].cost + _WORTH_FITTING:
            distinct.setdefault(layout.signature, layout)
    best, *others = sorted(list(distinct.values())[:_MOST_FITTED], key=lambda each: each.fitted.cost)
    parts = best.fitted.parts
    rivals = list(best.fitted.rivals)
    for other in others:
        if other.fitted.cost < best.fitted.cost + MARGIN:
            rivals.append(Rival("which grid the ranks form", parts, other.fitted.parts))
    return Communication(best.grid, best.vocabulary, tuple(sorted(parts, key=lambda part: part.start)), tuple(rivals))


class _Fitted(NamedTuple):
    """Parts with their laws. The cost includes that of the laws."""

    cost: float
    parts: tuple[Part, ...]
    rivals: tuple[Rival, ...] = ()


def _with_laws(cost: float, parts: Iterable[Part]) -> _Fitted:
    parts = tuple(parts)
    return _Fitted(cost + sum(law.cost for law in _laws(parts)), parts)


class _Matches(NamedTuple):
    """The explanations of each stream of messages, and the groups of each stream of collectives with their cost."""

    explanations: dict[Stream, list[Explanation]]
    groupings: dict[Stream, tuple[list[Grouping], float]]


class _Streams:
    """The rows of each stream in each run."""

    def __init__(self, settings: Sequence[Mapping[str, float]], tallies: Sequence[Tally]) -> None:
        self.settings = settings
        self._ranks = [int(setting[RANKS]) for setting in settings]
        links = _with_few_sites([tally.links for tally in tallies])
        self.all_traffic = self.traffic_of(links)
        self.links: dict[Stream, list[pd.DataFrame]] = {
            (site, MESSAGES): [table[table["site"] == site] for table in links] for site in links[-1]["site"].unique()
        }
        self.traffic = {stream: self.traffic_of(tables) for stream, tables in self.links.items()}
        calls = [tally.calls for tally in tallies]
        self.calls: dict[Stream, list[pd.DataFrame]] = {
            (site, operation): [table[(table["site"] == site) & (table["operation"] == operation)] for table in calls]
            for site, operation in calls[-1][["site", "operation"]].drop_duplicates().itertuples(index=False)
        }
        self.groups = {stream: list(map(calls_in, tables)) for stream, tables in self.calls.items()}
        self._matches: dict[tuple[Shape, ...], _Matches] = {}

    def matched(self, shapes: Sequence[Shape]) -> _Matches:
        """Return the patterns on these shapes. Many grids have the same shapes in the runs, and are matched once."""
        key = tuple(shapes)
        if key not in self._matches:
            self._matches[key] = _Matches(
                {stream: explanations(each, shapes) for stream, each in self.traffic.items()},
                {stream: groupings(calls, shapes) for stream, calls in self.groups.items()},
            )
        return self._matches[key]

    def traffic_of(self, tables: Sequence[pd.DataFrame]) -> list[Traffic]:
        """Return the traffic of some rows of each run's links."""
        return [Traffic(table, ranks) for table, ranks in zip(tables, self._ranks, strict=True)]


def _with_few_sites(links: list[pd.DataFrame]) -> list[pd.DataFrame]:
    sums = links[-1].groupby("site")[["messages", "bytes"]].sum()
    if len(sums) <= _MOST_SITES:
        return links
    kept = (sums / sums.sum().clip(lower=1)).sum(axis=1).nlargest(_MOST_SITES).index
    return [table.assign(site=table["site"].where(table["site"].isin(kept), OTHER_SITES)) for table in links]


class _Layout:
    """The explanation of every stream on one grid."""

    def __init__(self, grid: Grid, streams: _Streams, work: Work) -> None:
        self.grid = grid
        self._streams = streams
        self._work = work
        expected = [grid.shape(setting) for setting in streams.settings]
        self._shapes = list(map(_as_arranged, expected, streams.all_traffic))
        self._explanations, self._groupings = streams.matched(self._shapes)

        reordered = {shape.ranks for shape, usual in zip(self._shapes, expected, strict=True) if shape != usual}
        self._cost_of_grid = grid.cost + _COST_OF_A_REORDERED_GRID * len(reordered)
        self._cost_of_grid += _COST_OF_AN_IDLE_SIDE * (len(grid.sides) - len(self._axes_used()))
        self.cost = self._cost_of_grid + sum(each[0].cost for each in self._explanations.values())
        self.cost += sum(cost for _, cost in self._groupings.values())

    def _axes_used(self) -> set[int]:
        """Return the axes along which messages go, or which alone make the groups of a collective."""
        patterns = [pattern for each in self._explanations.values() for pattern in each[0].patterns]
        axes = {axis for pattern in patterns for links in pattern.members for axis in links.axes_used}
        groups = [kind.axes for kinds, _ in self._groupings.values() for kind in kinds]
        return axes | {group[0] for group in groups if group and len(group) == 1}

    @property
    def signature(self) -> object:
        """What is the same for layouts that differ only in the order of their sides, and not in any run."""
        return frozenset(self.grid.sides), tuple(self._shapes)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """The terms of laws on this grid."""
        return Vocabulary(variables(self._streams.settings, self._shapes))

    @cached_property
    def _fitter(self) -> PartFitter:
        return PartFitter(self.grid, self.vocabulary, self._work)

    @cached_property
    def fitted(self) -> _Fitted:
        """The parts of all the streams."""
        streams = [self._fitted_messages(stream) for stream in self._explanations]
        streams += [
            _with_laws(cost, self._collectives(stream, kinds)) for stream, (kinds, cost) in self._groupings.items()
        ]
        return _Fitted(
            self._cost_of_grid + sum(stream.cost for stream in streams),
            tuple(part for stream in streams for part in stream.parts),
            tuple(rival for stream in streams for rival in stream.rivals),
        )

    def _fitted_messages(self, stream: Stream) -> _Fitted:
        offers = self._explanations[stream]
        near = [each for each in offers if each.cost < offers[0].cost + _WORTH_FITTING][:_MOST_FITTED]
        fitted = [_with_laws(each.cost, self._fitter.exchanges(stream, each)) for each in near]
        best, *others = sorted(fitted, key=lambda each: each.cost)
        if not _are_exact(best.parts) and (by_tag := self._by_tag(stream)):
            return _Fitted(best.cost, by_tag)
        close = [other.parts for other in others if other.cost < best.cost + MARGIN]
        return best._replace(rivals=tuple(Rival(_either(best.parts, parts), best.parts, parts) for parts in close))

    def _by_tag(self, stream: Stream) -> tuple[Part, ...]:
        """Return a stream's parts tag by tag, if they are then exact. One region may send messages of several laws."""
        tables = self._streams.links[stream]
        tags = tables[-1]["tag"].unique()
        if not 1 < len(tags) <= _MOST_TAGS or not all(table["tag"].isin(tags).all() for table in tables):
            return ()
        parts = []
        for tag in tags:
            traffic = self._streams.traffic_of([table[table["tag"] == tag] for table in tables])
            parts += self._fitter.exchanges(stream, explanations(traffic, self._shapes)[0])
            if not _are_exact(parts):
                return ()
        return tuple(parts)

    def _collectives(self, stream: Stream, kinds: list[Grouping]) -> Iterator[Part]:
        tables = self._streams.calls[stream]
        is_sized = not any(table["unsized"].any() for table in tables)
        for kind in kinds:
            yield self._fitter.collective(stream, tables[-1]["start"].min(), kind, is_sized)


def _as_arranged(shape: Shape, traffic: Traffic) -> Shape:
    """Return a run's grid with its sides in the order that its messages show, since programs differ in that."""

    def has_faces(arranged: Shape) -> bool:
        faces = [Neighbours(axis, BOTH_WAYS, periodic=False) for axis in range(len(arranged.sides))]
        return all(traffic.load(links, arranged) is not None for links in faces)

    orders = (Shape(shape.ranks, sides) for sides in dict.fromkeys(itertools.permutations(shape.sides)))
    return next(filter(has_faces, orders), shape)


def _laws(parts: Iterable[Part]) -> list[Law]:
    return [law for part in parts for law in part.laws]


def _are_exact(parts: Sequence[Part]) -> bool:
    return all(law.is_exact for law in _laws(parts)) and not any(isinstance(part, Volume) for part in parts)


def _either(chosen: Sequence[Part], others: Sequence[Part]) -> str:
    first, second = (" and ".join(dict.fromkeys(part.description for part in parts)) for parts in (chosen, others))
    return f"whether the messages are {first} or {second}"
