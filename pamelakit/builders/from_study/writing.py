"""Writes a study's structure as a model that a person can read and edit."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from pamelakit._util.wording import some
from pamelakit.builders.from_study.declarations import (
    comments,
    names_beside,
    parameters_of,
    process_name,
    remark_on,
    scale_parameter,
)
from pamelakit.builders.from_study.grids import SIDES
from pamelakit.builders.from_study.groups import WORLD
from pamelakit.builders.from_study.laws import Law, are_whole, number_tree
from pamelakit.builders.from_study.parts import Collective, Part, PipelineFill
from pamelakit.builders.from_study.ranges import Range, range_of
from pamelakit.builders.from_study.structure import Structure
from pamelakit.builders.from_study.work import DIGITS, combined
from pamelakit.builders.from_trace.support import declarations_for
from pamelakit.language import parser, trees
from pamelakit.language import syntax as ast
from pamelakit.language.evaluation import ArrayEvaluator
from pamelakit.language.printer import Comment, Entry, Item, expression_text, model_text
from pamelakit.profiles.counts import NO_REGION
from pamelakit.studies import laws
from pamelakit.studies.run import RANKS

_SIDE_NAMES = ("px", "py", "pz", "pt")  # patterns.pam knows the first three by these names.
_RANGE_OF_STEPS = 1000  # times as many as were recorded
_LONGEST_UNNAMED_SIZE = 20  # characters
_CARRYING = (
    "Note: Cores are assumed to be as fast as when the work was recorded. "
    'For another machine, fit the scale to one run there: fit(run, free=["{scale}"]).'
)
_HELPERS = (
    "The patterns of messages. A line of the grid has `side` ranks, which are `stride` apart. It wraps round if "
    "`periodic` is 1, or if that is 2 and the line is longer than 2."
)


@cache
def helpers() -> ast.Program:
    """Return the declarations of patterns.pam."""
    return parser.parse((files(__package__) / "patterns.pam").read_text("utf-8"), "patterns.pam")


def model_of(structure: Structure, heading: Iterable[Item]) -> str:
    """Return the text of the model, after a heading."""
    return _Writer(structure).text(heading)


class _Call(NamedTuple):
    """A part, and the process that does it as often as one step, or the rest of the run, does."""

    part: Part
    process: ast.Node


class _Writer:
    """Writes one model. Each kind of declaration is collected in a paragraph of its own."""

    def __init__(self, structure: Structure) -> None:
        self._structure = structure
        self._loop = structure.loop
        self._parts = _with_small_collectives_merged(structure)
        self._has_overlap = any(part.overlap for part in self._parts)

        # The study's parameters keep their names, and all else gives way to them.
        self._names = names_beside(structure.settings[0])
        self._helper_names = {name: self._names.new(name) for name in (*helpers(), "pt") if name != RANKS}
        self._scale = self._names.new("work_scale")
        self._rank = self._names.new("p")
        self._share = self._names.new("share")
        self._index = self._names.new("times")

        self._parameters = parameters_of(structure.settings)
        self._numbers: list[Item] = []
        self._work_factors: list[trees.Operand] = [self._scale]
        self._work_items: list[Item] = []
        self._part_items: list[Item] = []
        self._steps = self._declared_steps()

    def text(self, heading: Iterable[Item]) -> str:
        """Return the model's text."""
        self._parameters.append(scale_parameter(self._scale, "work"))
        work_in_loop, work_outside = self._declared_work()
        in_loop, outside = self._declared_parts()
        if self._loop is None:
            steps = self._body(work_outside, outside)
        else:
            first = min(part.start for part in self._loop.rhythms)
            before = [call for call in outside if call.part.start <= first]
            after = [call for call in outside if call.part.start > first]
            loop = trees.loop(
                "seq", self._names.new("step"), 1, self._steps, trees.sequence(self._body(work_in_loop, in_loop))
            )
            steps = [*self._body(work_outside, before), loop, *self._body([], after)]
        main = trees.process("main", (), trees.sequence(steps))

        paragraphs: list[list[Item]] = [self._numbers, self._work_items, self._part_items, [Entry(main, expanded=True)]]
        used = _used_helpers(paragraphs)
        paragraphs[0] = [*self._sides(used), *self._numbers]
        named = [[self._named_item(item) for item in items] for items in paragraphs]
        library = [ast.renamed(each, self._helper_names) for each in used if not isinstance(each, ast.Parameter)]
        spread = self._range()
        heading = [*heading, *spread.note, Comment(_CARRYING.format(scale=self._scale))]
        helping = [*comments(_HELPERS), *library] if library else []
        return model_text(heading, self._parameters, *named, spread.outputs, helping)

    # Names

    def _named_item(self, item: Item) -> Item:
        if isinstance(item, Comment):
            return item
        if isinstance(item, Entry):
            return item._replace(declaration=ast.map_children(item.declaration, self._named))
        return ast.map_children(item, self._named)

    def _named(self, node: ast.Node) -> ast.Node:
        """Give the sides and the helpers their names in this model. A helper has arguments, unlike a parameter."""
        node = ast.map_children(node, self._named)
        if isinstance(node, ast.Reference) and node.name in SIDES:
            return replace(node, name=self._helper_names[_SIDE_NAMES[SIDES.index(node.name)]])
        if isinstance(node, ast.Reference) and node.arguments and node.name in self._helper_names:
            return replace(node, name=self._helper_names[node.name])
        return node

    # Numbers

    def _sides(self, used: Sequence[ast.Declaration]) -> list[Item]:
        """Declare the grid. A helper may need sides that it lacks, which are 1."""
        sides = dict(zip(_SIDE_NAMES, self._structure.communication.grid.sides, strict=False))
        for declaration in used:
            if declaration.name in _SIDE_NAMES:
                sides.setdefault(declaration.name, trees.node(1))
        items: list[Item] = [trees.numeric(self._helper_names[name], (), side) for name, side in sides.items()]
        if items:
            items.insert(0, Comment("The grid of ranks, which are numbered with x fastest."))
        return items

    def _declared_steps(self) -> ast.Node:
        """Return the number of steps. If it never changed it becomes a parameter, for forecasts of longer runs."""
        if self._loop is None:
            return trees.node(1)
        law = self._loop.steps.tree
        if isinstance(law, ast.Reference):
            return law
        name = self._names.new("steps")
        if isinstance(law, ast.Number):
            self._parameters.append(trees.parameter(name, law, (1, _RANGE_OF_STEPS * law.value)))
        else:
            self._numbers.append(trees.numeric(name, (), trees.operation("max", 1, law)))
        return trees.node(name)

    @property
    def _recorded_steps(self) -> int | None:
        """The number of steps, if it was the same in every run."""
        if self._loop is not None and isinstance(self._loop.steps.tree, ast.Number):
            return max(1, int(self._loop.steps.tree.value))
        return None

    # Work

    def _declared_work(self) -> tuple[list[str], list[str]]:
        """Declare the work, and return the processes of one step's and those of the rest."""
        work = self._structure.work
        self._work_items.append(Comment("Work, in the seconds that a rank took on average when it was recorded."))
        if work.imbalance is not None:
            name = self._names.new("imbalance")
            law = work.imbalance
            self._work_items.append(
                Entry(trees.numeric(name, (), law), "the slowest ranks' work, divided by the mean", aligned=False)
            )
            self._work_factors.append(name)

        in_loop = []
        rest = []
        for region in work.regions:
            inside = 0 if self._loop is None else self._loop.share_inside(region.names)
            name = process_name(region.names, "other_work" if len(work.regions) > 1 else "computation")
            if self._loop is None or inside:
                in_loop.append(
                    self._declared_region(name, self._of_one_step(region.law, inside), remark_on(region.names, name))
                )
            if self._loop is not None and inside < 1:
                rest.append(region.law.scaled(1 - inside))
        outside = []
        if combined(rest).terms:
            outside.append(self._declared_region("set_up", combined(rest).tree(DIGITS), "all that is outside the loop"))
        if self._loop is None:
            in_loop, outside = outside, in_loop
        if work.serial is not None:
            self._declare_serial(work.serial.law, work.serial.names, in_loop, outside)
        return in_loop, outside

    def _range(self) -> Range:
        """Return the range of the work. If the steps are a parameter, it grows with them as the model's work does."""
        factors = [trees.node(self._scale)]
        if self._loop is not None and self._recorded_steps:
            regions = [name for region in self._structure.work.regions for name in region.names]
            factors.append(self._growth_with_steps(self._loop.share_inside(regions), self._recorded_steps))
        return range_of(self._structure.forecast, "work", self._names, factors)

    def _of_one_step(self, law: laws.Law, share: float) -> ast.Node:
        """Return a share of a whole run's seconds, for one step. With no loop, the whole run is the one step."""
        if self._loop is None:
            return law.tree(DIGITS)
        scaled = law.scaled(share / (self._recorded_steps or 1))
        if self._recorded_steps:
            return scaled.tree(DIGITS)
        return trees.divide(scaled.tree(DIGITS), self._steps)

    def _declared_region(self, wanted: str, seconds: ast.Node, remark: str, alone: bool = False) -> str:
        """Declare a process that works for so long. If any messages overlap with work, it takes a share of that."""
        name = self._names.new(wanted)
        formals = []
        if self._has_overlap:
            formals.append(self._share)
            seconds = trees.multiply(self._share, seconds)
        # Each region has a delay of its own, because a breakdown gives the time to the innermost process.
        delay = trees.delay(trees.multiply(*self._work_factors, seconds))
        body: ast.Node = trees.loop("par", self._rank, 0, trees.subtract(RANKS, 1), delay)
        if alone:
            body = trees.delay(trees.multiply(seconds, trees.subtract(1, trees.divide(1, RANKS)), self._scale))
        self._work_items.append(Entry(trees.process(name, formals, body), remark, aligned=False))
        return name

    def _declare_serial(self, law: laws.Law, regions: Sequence[str], in_loop: list[str], outside: list[str]) -> None:
        remark = "the wait for one rank that works alone"
        if regions[0] != NO_REGION:
            remark += f", chiefly in {some(regions[:1])}"
        if self._loop is not None and self._loop.has_serial_work:
            in_loop.append(self._declared_region("serial", self._of_one_step(law, 1), remark, alone=True))
        else:
            outside.append(self._declared_region("serial", law.tree(DIGITS), remark, alone=True))

    # Communication

    def _declared_parts(self) -> tuple[list[_Call], list[_Call]]:
        """Declare a process for each part, and return the calls of one step and those of the rest of the run."""
        in_loop = []
        outside = []
        for part in self._parts:
            name = self._declared_part(part)
            each_step, extra = self._counts(part)
            if each_step is not None:
                in_loop.append(_Call(part, self._repeated(part, name, each_step)))
            if extra is not None:
                outside.append(_Call(part, self._repeated(part, name, extra)))
        return in_loop, outside

    def _declared_part(self, part: Part) -> str:
        name = self._names.new(_wanted_name(part))
        site = "" if part.stream[0] == NO_REGION else f"in {some(part.stream[:1])}: "
        sentence = site + part.description
        self._part_items.append(Comment(f"{sentence[0].upper()}{sentence[1:]}."))
        sizes = self._sizes(part, name)
        if isinstance(part, PipelineFill):
            part = replace(part, stage=trees.multiply(part.stage, self._scale))
        formals = [] if part.is_repeatable else [self._index]
        self._part_items.append(trees.process(name, formals, part.process([*map(trees.node, formals), *sizes])))
        return name

    def _repeated(self, part: Part, process: str, count: ast.Node) -> ast.Node:
        if not part.is_repeatable:
            return trees.call(process, count)
        if count == trees.node(1):
            return trees.call(process)
        return trees.loop("seq", self._index, 1, count, trees.call(process))

    def _counts(self, part: Part) -> tuple[ast.Node | None, ast.Node | None]:
        """Return how often a part is done in each step, and how often besides. None stands for never."""
        if self._loop is not None and part in self._loop.rhythms:
            rhythm = self._loop.rhythms[part]
            return rhythm.times(rhythm.each_step), rhythm.times(rhythm.extra) if rhythm.extra else None
        count = part.count.tree
        if self._loop is not None and self._recorded_steps and part in self._loop.occasional:
            count = self._for_more_steps(count, self._loop.occasional[part], self._recorded_steps)
        # A loop would drop a fraction, and with it all of a count that falls below 1 on many ranks.
        falls = any(term.in_grid[0].below for term in part.count.terms)
        if part.is_repeatable and (falls or not are_whole(part.counts)):
            count = trees.operation("ceil", count)
        return None, count

    def _for_more_steps(self, count: ast.Node, share: float, recorded: int) -> ast.Node:
        """Return a count of which a share grows with the steps."""
        if isinstance(count, ast.Number) and count.value % 1 == 0:
            inside = round(count.value * share)
            in_loop = trees.divide(trees.multiply(inside, self._steps), recorded)
            return in_loop if inside == count.value else trees.add(count.value - inside, in_loop)
        return trees.multiply(count, self._growth_with_steps(share, recorded))

    def _growth_with_steps(self, share: float, recorded: int) -> ast.Node:
        """Return the factor by which the steps change a recorded amount, of which a share lies in the loop."""
        growth = trees.divide(self._steps, recorded)
        if share < 1:
            growth = trees.add(1, trees.multiply(number_tree(share, 2), trees.subtract(growth, 1)))
        return growth

    def _sizes(self, part: Part, process: str) -> list[ast.Node]:
        """Return the sizes of a part's messages. A long one gets a name, and an unknown one becomes a parameter."""
        if part.size is None:
            name = self._names.new(f"{process}_bytes")
            self._parameters.append(Entry(trees.parameter(name), "not recorded", aligned=False))
            return [trees.node(name)] * len(part.size_labels)
        names: dict[ast.Node, ast.Node] = {}
        for size, label in zip(part.size.expressions, part.size_labels, strict=True):
            if size not in names and len(expression_text(self._named(size))) > _LONGEST_UNNAMED_SIZE:
                name = self._names.new("_".join(filter(None, [process, label, "bytes"])))
                self._part_items.append(trees.numeric(name, (), size))
                names[size] = trees.node(name)
        return [names.get(size, size) for size in part.size.expressions]

    # The order of it all

    def _body(self, work: Sequence[str], calls: Sequence[_Call]) -> list[ast.Node]:
        """Return the work and then the communication, of which some may overlap with a share of the work."""

        def share_of_work(share: float) -> list[ast.Node]:
            arguments = [number_tree(share, 2)] if self._has_overlap else []
            return [trees.call(name, *arguments) for name in work if share]

        hidden = [call for call in calls if call.part.overlap and work]
        others = [call.process for call in calls if not (call.part.overlap and work)]
        if not hidden:
            return [*share_of_work(1), *others]
        share = round(max(call.part.overlap for call in hidden), 2)
        both = trees.parallel([trees.sequence(share_of_work(share)), trees.sequence(call.process for call in hidden)])
        return [both, *share_of_work(1 - share), *others]


def _wanted_name(part: Part) -> str:
    """Return a name such as allreduce_all, or border_halo for one in the function `border`."""
    if isinstance(part, Collective):
        return f"{part.name}_{part.among}"
    site = process_name(part.stream[:1], "in_main")
    if site == "in_main":
        return "exchange" if part.name == "halo" else part.name
    return f"{site}_{part.name}"


def _used_helpers(paragraphs: Sequence[Sequence[Item]]) -> list[ast.Declaration]:
    declarations = [item.declaration if isinstance(item, Entry) else item for items in paragraphs for item in items]
    uses = [use for each in declarations if not isinstance(each, Comment) for use in ast.references(each)]
    return declarations_for((use.name for use in uses if use.arguments), helpers())


def _with_small_collectives_merged(structure: Structure) -> list[Part]:
    """Return the parts with one for all the calls of a collective that are outside the loop and alike in every run.

    A real program makes dozens of those as it starts.
    """
    looped = [] if structure.loop is None else [*structure.loop.rhythms, *structure.loop.occasional]
    alike: dict[object, list[Part]] = defaultdict(list)
    for part in structure.communication.parts:
        is_constant = all(law and isinstance(law.tree, ast.Number) for law in (part.count, part.size))
        if isinstance(part, Collective) and part.axes == WORLD and part not in looped and is_constant:
            alike[part.name].append(part)
        else:
            alike[part].append(part)
    return [parts[0] if len(parts) == 1 else _merged(parts) for parts in alike.values()]


def _merged(parts: Sequence[Part]) -> Part:
    evaluator = ArrayEvaluator({}, {})
    counts = [evaluator.value(part.count.tree) for part in parts]
    sizes = [evaluator.value(part.size.tree) for part in parts if part.size]
    count = Law((number_tree(sum(counts)),))
    size = Law((number_tree(float(np.average(sizes, weights=counts))),))
    return replace(parts[0], stream=(NO_REGION, parts[0].name), count=count, size=size)
