"""The Plan tab: how many processors to ask for and what that costs, from a fit or else from the model alone."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import ipywidgets as widgets
import numpy as np
import pandas as pd

from pamelakit._util.wording import listed
from pamelakit.api import plan as plans
from pamelakit.api import what_if as what_ifs
from pamelakit.errors import PamelaError
from pamelakit.fitting import column_names, ranks
from pamelakit.fitting.decisions import sizes
from pamelakit.fitting.decisions.model_alone import without_runs
from pamelakit.fitting.decisions.note_kinds import DecisionNote
from pamelakit.fitting.decisions.plan import PREFERENCES
from pamelakit.fitting.decisions.scaling import STRONG, WEAK, whole_nodes
from pamelakit.notebook import code_export
from pamelakit.notebook.background.tasks import Check, Task
from pamelakit.notebook.controls import parts
from pamelakit.notebook.controls.settings import (
    Settings,
    automatic_or,
    more_button,
    number_in,
    typed_sizes,
    with_remedy,
)
from pamelakit.notebook.panels.domains import Domains
from pamelakit.notebook.panels.targets import Target, share_unknowns
from pamelakit.notebook.state import ExplorerState, Snapshot
from pamelakit.notebook.tabs.answers import Answer, AnswerPane
from pamelakit.notebook.tabs.base import Exhibit, Memory, Tab
from pamelakit.notebook.tabs.fits import CurrentFit, current_fit, fit_code, machine_code
from pamelakit.notes import Note, of_kind

_NO_CHANGE = "nothing changes"
_NO_MACHINE = "This program needs a machine. Choose one in the Curves tab."
_NO_SIZE = "A plan chooses a number of processors, and the model has no parameter for that, such as P."
_NO_VALUES = (
    "A plan needs a value for {}. Upload timings in the Curves tab and press Fit, or give a default in the model."
)
_NO_RUNS_HERE = "This machine has no runs, and the others' fit does not carry over to it. Choose one that has runs."
_NO_FIT = "Press Fit. A plan comes from a fit to the measured runs, which also gives its ranges."
_STALE_FIT = "The sliders or the runs have changed since the fit, so its plan no longer holds. Press Fit again."

# The library's advice names arguments. Here the same advice names their controls.
_PER_NODE = 'Type how many fit on a node in the box "per node".'
_SCALING = 'Under More options, set "scaling" to strong if the problem stays the same, or to weak if it grows in step.'
_REMEDIES = {
    "per_node": _PER_NODE,
    "scaling=": _SCALING,
    "baseline=": 'Under More options, type another size in the box "baseline".',
}
_NOTES = {
    DecisionNote.ASSUMED_NODES: 'The size is taken to count nodes. If it counts ranks, fill in the box "per node".',
    DecisionNote.UNKNOWN_NODES: f"The nodes and their cost are unknown. {_PER_NODE}",
    DecisionNote.ASSUMED_WEAK: f"The times do not fall, so this is taken for weak scaling. {_SCALING}",
}


class _Request(NamedTuple):
    """All that a plan depends on."""

    current: CurrentFit
    fixed: Mapping[str, float]  # the sliders of the runs' other columns, such as the problem size
    typed: Mapping[str, Any]  # what the controls hold


class _ModelRequest(NamedTuple):
    """All that a plan depends on where there are no runs."""

    snapshot: Snapshot
    x: str
    usual_sizes: list[int]
    typed: Mapping[str, Any]


class _Planned(NamedTuple):
    plan: plans.Plan
    answer: Answer


class PlanTab(Tab):
    """With runs, it has a plan only while their fit holds. With none, it plans at the sliders' values."""

    def __init__(self, state: ExplorerState) -> None:
        self._state = state
        self._planning: Task[_Planned] = Task()
        self._what_if: Task[Answer] = Task()
        self._had_a_fit = False
        self._wanted_change = ""  # from an earlier explorer, until there is a fit to offer it
        self.tasks = [self._planning, self._what_if]

        self._settings = Settings(
            state,
            sizes=parts.text_box("sizes", 250, "", "Such as 64, 96, 128 or 64..4096"),
            per_node=parts.text_box("per node", 140, "", "How many ranks fit on a node"),
            efficiency=parts.text_box("least efficiency", 200, "such as 70%"),
            deadline=parts.text_box("deadline", 170, "such as 12h", "Such as 90min, 12h or 2 days"),
            budget=parts.text_box("budget", 170, "node-hours", "Such as 5000 or 5k"),
            prefer=parts.labelled(widgets.Dropdown, "prefer", 170, options=automatic_or(*PREFERENCES)),
            runs=parts.text_box("campaign", 160, "1 run", "How many runs follow each other. Limits are on the total."),
            baseline=parts.text_box("baseline", 190, "the smallest", "The size that efficiency is relative to"),
            scaling=parts.labelled(widgets.Dropdown, "scaling", 170, options=automatic_or(STRONG, WEAK)),
        )
        self._more = more_button()
        self._rare = self._settings.row("prefer", "runs", "baseline", "scaling")
        self._limits = self._settings.row("efficiency", "deadline", "budget")
        self._limits.children += (self._more,)
        self._sizes = self._settings.row("sizes", "per_node")
        self._change = parts.labelled(widgets.Dropdown, "what if", 270, options=[_NO_CHANGE])
        self._factor = parts.text_box("is multiplied by", 180, "2")
        self._changes = parts.row([self._change, self._factor])
        self._pane = AnswerPane()
        self._gain_pane = AnswerPane()
        toolbar = parts.row([state.machine_dropdown, state.fit_button, self._sizes])
        self.children = [toolbar, self._limits, self._rare, self._pane.box, self._changes, self._gain_pane.box]
        for control in (self._more, self._change, self._factor):
            state.on_change(control)

    def _request(self) -> _Request | _ModelRequest | None:
        if not self._has_runs:
            return self._model_request()
        position = self._state.chosen_position
        current = current_fit(self._state, position)
        if current is None:
            return None
        return _Request(current, _fixed_values(current, self._state.sliders.values(position)), self._settings.values)

    @property
    def _has_runs(self) -> bool:
        return any(target.runs is not None for target in self._state.targets)

    @property
    def _target(self) -> Target:
        return self._state.targets[self._state.chosen_position]

    @property
    def _lacks_a_machine(self) -> bool:
        return self._target.program.needs_a_machine and not self._target.program.machine

    def _model_request(self) -> _ModelRequest | None:
        if self._lacks_a_machine:
            return None
        x = _size_in_model(self._target)
        if x is None or _lacking_values(self._target, x):
            return None
        snapshot = self._state.snapshot()
        values = {name: value for name, value in snapshot.values.items() if name != x}
        domain = Domains(self._state.targets).of(x)
        usual_sizes = _doublings(domain.low, domain.high)
        return _ModelRequest(snapshot._replace(values=values), x, usual_sizes, self._settings.values)

    def plan(self, is_open: bool) -> None:
        """Ask for the plan and the what-if, but only while the tab is open."""
        request = self._request()
        if request is None:
            self._planning.forget()
            self._what_if.forget()
            return
        if isinstance(request, _Request):
            self._had_a_fit = True
            self._offer_changes(request.current)
        if not is_open:
            self._planning.cancel()
            self._what_if.cancel()
            return
        self._planning.want(request, partial(_planned, request, self._target))
        planned = self._planning.result
        if planned and isinstance(request, _Request) and self._change.value != _NO_CHANGE:
            question = (request, planned.plan, self._change.value, self._factor.value)
            self._what_if.want(question, partial(_gain_answer, *question))
        else:
            self._what_if.forget()

    def _offer_changes(self, current: CurrentFit) -> None:
        """List the parameters that a what-if can change, with the machine's first."""
        names = []
        if current.machine is None:  # A what-if starts from a machine that has runs.
            target = self._state.targets[current.position]
            own = [name for name in target.parameters if name not in (*target.columns, _size_name(current))]
            names = sorted(own, key=lambda name: not target.belongs_to_machine(name))
        options = (_NO_CHANGE, *names)
        if options != self._change.options:
            chosen = self._wanted_change or self._change.value
            parts.set_options(self._change, options, chosen if chosen in options else _NO_CHANGE)
        self._wanted_change = ""

    def show(self, is_open: bool) -> None:
        """Show the plan, or what it needs."""
        request = self._request()
        can_plan = request is not None
        has_fit = isinstance(request, _Request)
        planned = self._planning.result
        self._sizes.children[0].placeholder = "the runs' and 3 doublings" if has_fit else "doublings along the slider"
        parts.set_visible(self._sizes, can_plan)
        parts.set_visible(self._limits, can_plan)
        parts.set_visible(self._rare, can_plan and self._more.value)
        parts.set_visible(self._changes, has_fit and len(self._change.options) > 1)
        parts.set_visible(self._factor, self._change.value != _NO_CHANGE)
        if not can_plan:
            self._pane.advise(self._advice())
        elif self._planning.pending or not is_open:
            self._pane.fade("Planning…")
        elif planned:
            self._pane.show(planned.answer)
        else:
            self._pane.fail(self._planning.problem)

        if not has_fit or self._change.value == _NO_CHANGE or self._planning.error:
            self._gain_pane.hide()
        elif self._planning.pending or self._what_if.pending or not is_open:
            self._gain_pane.fade("Working out the gain…")
        elif self._what_if.result:
            self._gain_pane.show(self._what_if.result)
        else:
            self._gain_pane.fail(self._what_if.problem)

    def _advice(self) -> str:
        state = self._state
        if self._lacks_a_machine:
            return _NO_MACHINE
        if not self._has_runs:
            x = _size_in_model(self._target)
            if x is None:
                return _NO_SIZE
            return _NO_VALUES.format(listed(_lacking_values(self._target, x)))
        if state.fit_button.disabled:
            return "The plan follows when the fit is done."
        if state.targets[state.chosen_position].runs is None and not share_unknowns(state.targets):
            return _NO_RUNS_HERE
        if self._had_a_fit:
            return _STALE_FIT
        return _NO_FIT

    def table(self) -> pd.DataFrame | None:
        """Return the plan's table."""
        if not self._planning.result:
            return None
        return self._planning.result.plan.table

    def code(self) -> list[str]:
        """Return lines that fit and plan again."""
        request = self._request()
        if request is None or not self._planning.result:
            return ["table = None"]
        statements = self._plan_code(request)
        if self._what_if.result and isinstance(request, _Request):
            statements = self._gain_code(request)
        return [*statements, "table = plan.table", "plan"]

    def _plan_code(self, request: _Request | _ModelRequest) -> list[str]:
        arguments = code_export.keyword_arguments(_arguments(request, self._target))
        if isinstance(request, _ModelRequest):
            return [f"plan = model.plan({arguments})"]
        statement, fit = fit_code(self._state, request.current)
        if request.current.machine:
            arguments = f"machine={machine_code(self._state, request.current.position)}, {arguments}".rstrip(", ")
        return [statement, f"plan = {fit}.plan({arguments})"]

    def _gain_code(self, request: _Request) -> list[str]:
        _, fit = fit_code(self._state, request.current)
        x = _size_name(request.current)
        points = f"{{{x!r}: plan.table[{x!r}]}}"
        if request.fixed:
            points += f" | {dict(request.fixed)!r}"
        changes = _changes(self._change.value, self._factor.value)
        return [*self._plan_code(request), f"gains = {fit}.what_if({changes!r}, **{points})"]

    def exhibits(self) -> list[Exhibit]:
        """Offer the plan, and any what-if."""
        request = self._request()
        if request is None or (self._planning.error and self._planning.key == request):
            return []
        make_plan = partial(_make_plan, request, self._target)
        exhibits = [Exhibit("plan", "plan", make_plan, partial(self._plan_code, request))]
        name = self._change.value
        factor = self._factor.value
        if name != _NO_CHANGE and isinstance(request, _Request):
            code = partial(self._gain_code, request)
            exhibits.append(Exhibit("what-if", "gains", lambda: _gains(request, make_plan(), name, factor), code))
        return exhibits

    def remember(self) -> Memory:
        """Return what the user has typed and chosen."""
        memory = self._settings.changed
        change = self._wanted_change or self._change.value
        if change != _NO_CHANGE:
            memory |= {"change": change, "factor": self._factor.value}
        return memory

    def restore(self, memory: Memory) -> None:
        """Take in what the user had typed and chosen. The plan follows with the next fit."""
        self._settings.restore(memory)
        self._more.value = any(name in memory for name in ("prefer", "runs", "baseline", "scaling"))
        self._wanted_change = memory.get("change", "")
        self._factor.value = memory.get("factor", "")


def _size_name(current: CurrentFit) -> str | None:
    return sizes.count_of_processors(current.found.own, {})


def _size_in_model(target: Target) -> str | None:
    """Return the parameter that counts processors, going by the model alone."""
    alone = without_runs(target.program, target.parameters).first
    own = [name for name in target.parameters if not target.belongs_to_machine(name)]
    like_hardware = {name: np.ones(1) for name in own if column_names.counts_parallelism(name)}
    return sizes.count_of_processors(alone, {}) or sizes.count_of_processors(alone, like_hardware)


def _lacking_values(target: Target, x: str) -> list[str]:
    """Return the parameters that the model gives no value. Their sliders start at a mere guess."""
    return [name for name, parameter in target.parameters.items() if parameter.setting is None and name != x]


def _doublings(low: float, high: float) -> list[int]:
    """Return the first whole size of a range, and its doublings within the range."""
    found = [max(math.ceil(low), 1)]
    while 2 * found[-1] <= high:
        found.append(2 * found[-1])
    return found


def _fixed_values(current: CurrentFit, sliders: Mapping[str, float]) -> dict[str, float]:
    """Return the sliders of the runs' other columns. One that follows the size in the runs goes on doing so."""
    own = current.found.own
    x = _size_name(current)
    moving = [x, *sizes.followers(own, x)] if x else []
    fixed = {}
    for name, measured in own.observed.settings.items():
        if name in sliders and name not in moving and (measured != sliders[name]).any():
            fixed[name] = sliders[name]
    return fixed


def _arguments(request: _Request | _ModelRequest, target: Target) -> dict[str, Any]:
    """Return the arguments of `Model.plan`, or those of `Fit.plan` but for the machine."""
    if isinstance(request, _ModelRequest):
        return {request.x: request.usual_sizes} | _typed_arguments(request.typed, request.x)
    x = _size_name(request.current)
    arguments = dict(request.fixed) | _typed_arguments(request.typed, x)
    if x and "per_node" not in arguments and (per_node := _per_node_in_runs(target, x, request.fixed)):
        arguments["per_node"] = per_node
    return arguments


def _typed_arguments(typed: Mapping[str, Any], x: str | None) -> dict[str, Any]:
    arguments: dict[str, Any] = {}
    if x and typed["sizes"]:
        arguments[x] = typed_sizes(typed["sizes"], "sizes")
    numbers = {"efficiency": "least efficiency", "per_node": "per node", "runs": "campaign", "baseline": "baseline"}
    for name, label in numbers.items():
        if typed[name]:
            arguments[name] = number_in(typed[name], label)
    for name in ("deadline", "budget", "prefer", "scaling"):
        if typed[name]:
            arguments[name] = typed[name]
    return arguments


def _nodes_in_runs(target: Target, x: str) -> "pd.Series[float] | None":
    """Return the nodes of each run, if only a column that the explorer's fit leaves out tells them."""
    if target.table is None or target.runs is None or x not in target.table:
        return None
    if ranks.nodes_used(target.runs) is not None or column_names.matches(column_names.THREADS, x):
        return None
    return ranks.nodes_used(target.table)


def _per_node_in_runs(target: Target, x: str, fixed: Mapping[str, float]) -> float | None:
    """Return how many of x the runs had on a node, or None if they do not show where a node ends."""
    nodes = _nodes_in_runs(target, x)
    if nodes is None or target.table is None:
        return None
    runs = target.table
    is_alike = np.ones(len(runs), bool)
    for name, value in fixed.items():
        if column_names.names_hardware(name) and (runs[name] == value).any():
            is_alike &= (runs[name] == value).to_numpy()
    counts = runs[x].to_numpy(float)[is_alike]
    used = nodes.to_numpy(float)[is_alike]
    if np.isnan(used).any() or used.max() <= 1:
        return None
    fullest = float((counts / used).max())
    if not np.array_equal(whole_nodes(counts / fullest), used):
        raise PamelaError(f"The runs have different numbers of {x} on a node, so the cost is unclear.", _PER_NODE)
    return fullest


def _make_plan(request: _Request | _ModelRequest, target: Target) -> plans.Plan:
    arguments = _arguments(request, target)
    try:
        if isinstance(request, _ModelRequest):
            return request.snapshot.model.plan(**arguments)
        current = request.current
        if current.machine:
            arguments["machine"] = current.machine
        plan = current.fit.plan(**arguments)
    except PamelaError as error:
        raise with_remedy(error, _REMEDIES) from None
    x = _size_name(current)
    if x and of_kind(plan.notes, DecisionNote.ASSUMED_NODES) and _nodes_in_runs(target, x) is not None:
        raise PamelaError(f"The runs show that {x} does not count nodes, but not how large a node is.", _PER_NODE)
    return plan


def _planned(request: _Request | _ModelRequest, target: Target, check: Check) -> _Planned:
    plan = _make_plan(request, target)
    check()
    sentences = plan.summary.split("\n")
    if not plan.request.limits.phrases():
        sentences.append("To rule out sizes that are wasteful, too slow or too costly, type a limit above.")
    notes = _own_notes(plan.notes, request)
    return _Planned(plan, Answer(sentences, plans.chart(plan), plans.short_tables(plan), notes))


def _own_notes(notes: tuple[Note, ...], request: _Request | _ModelRequest) -> list[Note]:
    """Return the notes without those on the fit and the machine, which are under the sliders."""
    if isinstance(request, _ModelRequest):
        elsewhere = tuple(request.snapshot.program.machine_notes)
    else:
        elsewhere = (*request.current.fit.notes, *request.current.found.own.unfitted.machine_notes)
    own = [note for note in notes if note not in elsewhere]
    return [note.reworded(_NOTES.get(note.kind, note)) for note in own]  # type: ignore[call-overload]


def _changes(name: str, factor: str) -> dict[str, float]:
    return {name: number_in(factor.strip() or "2", "is multiplied by")}


def _gains(request: _Request, plan: plans.Plan, name: str, factor: str) -> what_ifs.WhatIf:
    """Return the gain at each of the plan's sizes."""
    x = str(_size_name(request.current))
    points = {x: plan.table[x], **request.fixed}
    gains = request.current.fit.what_if(_changes(name, factor), **points)  # type: ignore[arg-type]
    assert isinstance(gains, what_ifs.WhatIf)
    return gains


def _gain_answer(request: _Request, plan: plans.Plan, name: str, factor: str, _check: Check) -> Answer:
    gains = _gains(request, plan, name, factor)
    notes = [note for note in _own_notes(gains.notes, request) if note not in plan.notes]
    return Answer(gains.summary.split("\n"), None, what_ifs.short_tables(gains), notes)
