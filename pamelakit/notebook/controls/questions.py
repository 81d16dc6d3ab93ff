"""What the explorer asks about a table of runs that it cannot show as it stands."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import pandas as pd

from pamelakit import library
from pamelakit.errors import PamelaError
from pamelakit.fitting import column_names, observations, ranks, series
from pamelakit.notebook.controls.question_list import Asked
from pamelakit.notebook.state import ExplorerState, Inputs, Matched

Answer = Callable[[], pd.DataFrame]

ERRORS_WITH_QUESTIONS = (series.MixedRunsError, ranks.CountError)

_MOST_VALUES = 200  # in a dropdown. It is a judgement of how far anyone would scroll.


@dataclass(frozen=True)
class _Question:
    """A question with a dropdown of answers, each of which gives the runs that replace those that it is about."""

    text: str
    label: str  # of the dropdown. It also tells whether an earlier answer was to this question.
    answers: Mapping[str, Answer]


@dataclass(frozen=True, eq=False)
class Settled:
    """How far the answers take a table."""

    answers: tuple[tuple[str, str], ...] = ()  # each question's label, and its answer
    asked: tuple[Asked, ...] = ()
    runs: pd.DataFrame | None = None  # under the answers
    problem: str = ""

    def with_answer(self, position: int, answer: str) -> "Settled":
        """Return it with this answer, and without the later questions, which may no longer arise."""
        asked = (*self.asked[:position], self.asked[position]._replace(answer=answer))
        return Settled((*self.answers[:position], (asked[-1].label, answer)), asked, self.runs)

    def without_outcome(self, problem: str = "") -> "Settled":
        """Return only the answers, which will be tried again when there are runs."""
        return Settled(self.answers, problem=problem)


def settle(
    state: ExplorerState, inputs: Inputs, file: str, x: str | None, answers: Sequence[tuple[str, str]]
) -> tuple[Settled, Matched | None]:
    """Put the answers to the questions that the runs raise, in turn, and return the panels unless one is left open.

    The question of a column for `x` may stay open, since the runs can be drawn along another axis. A problem that no
    answer has led to is raised.
    """
    asked: list[Asked] = []
    problem = ""
    while True:
        try:
            matched, question = _next_question(state, inputs, file, x)
        except PamelaError as error:
            if not asked:
                raise
            matched = None
            problem = f"{error} You can also change an answer below."
            break
        if question is None:
            break
        label, answer = answers[len(asked)] if len(asked) < len(answers) else ("", "")
        is_answered = label == question.label and answer in question.answers
        asked.append(Asked(question.label, question.text, tuple(question.answers), answer if is_answered else None))
        if not is_answered:
            break
        inputs = inputs._replace(runs=question.answers[answer]())
    return Settled(tuple(answers), tuple(asked), inputs.runs, problem), matched


def _next_question(
    state: ExplorerState, inputs: Inputs, file: str, x: str | None
) -> tuple[Matched | None, _Question | None]:
    """Return the panels if the runs can be shown as they are, and the first question about them if there is one."""
    about_x = None
    if inputs.runs is not None and x:
        inputs = inputs._replace(runs=observations.aligned(inputs.runs, state.parameters))
        assert inputs.runs is not None
        if x not in inputs.runs:
            about_x = _which_column(state, inputs, file, x)
        if about_x and not observations.columns_of(inputs.runs, state.parameters):
            return None, about_x
    try:
        return state.match(inputs), about_x
    except series.MixedRunsError as error:
        return None, about_x or _about_mixed_runs(inputs, error)
    except ranks.CountError as error:
        if error.evidence:
            return None, _about_counts(state, inputs, error)
        question = _which_column(state, inputs, file, error.parameter)
        if question is None:
            raise PamelaError(error.message, f"Add a column {error.parameter} that counts the processes.") from None
        return None, question


def _which_column(state: ExplorerState, inputs: Inputs, file: str, x: str) -> _Question | None:
    """Ask which column is the parameter `x`, with the likeliest first. Return None if no column could be."""
    runs = inputs.runs
    if runs is None:
        return None
    spare = _spare_columns(runs, state.parameters)
    if not spare:
        return None
    text = f"No column of {file} is named {x}. Which one is {x}?"
    counts = []
    if x == ranks.process_parameter(state.model.program):
        counts = ranks.process_counts(runs[spare], _node_sizes(state, runs, inputs.added))
        if counts:
            text += f" It counts processes, so it is probably {counts[0].label}."
    elif column_names.counts_parallelism(x):
        counts = ranks.process_counts(runs[spare])
    answers: dict[str, Answer] = {count.label: partial(runs.assign, **{x: count.values}) for count in counts}
    for name in observations.likeliest_first(runs, spare):
        answers[name] = partial(_renamed, runs, name, x)
    return _Question(text, f"column for {x}", answers)


def _about_counts(state: ExplorerState, inputs: Inputs, error: ranks.CountError) -> _Question:
    """Ask what counts the processes, where their own column seems to count nodes."""
    runs = inputs.runs
    assert runs is not None
    name = error.parameter
    columns = [name, *_spare_columns(runs, state.parameters)]
    answers: dict[str, Answer] = {}
    for count in ranks.process_counts(runs[columns], _node_sizes(state, runs, inputs.added), nodes=name):
        if count.label == name:
            break  # Those that follow are less likely than the column itself.
        answers[count.label] = partial(runs.drop(columns=error.units).assign, **{name: count.values})
    text = f"{error.message} Which one is {name}?"
    if answers:
        text += f" It is probably {next(iter(answers))}."
    else:
        text += " To convert nodes to processes, add the machine on which the runs were made."
    answers[f"{name} as it is"] = partial(runs.drop, columns=error.evidence)
    return _Question(text, f"column for {name}", answers)


def _about_mixed_runs(inputs: Inputs, error: series.MixedRunsError) -> _Question:
    """Ask what to do about a column that cannot simply have a panel for each value."""
    runs = inputs.runs
    assert runs is not None
    column = error.columns[0]
    answers: dict[str, Answer] = {}
    if error.parameter:
        answers[f"{column} is {error.parameter}"] = partial(_renamed, runs, column, error.parameter)
    if error.example:
        for label, part in list(series.split(runs, [column], named=True).items())[:_MOST_VALUES]:
            answers[f"only {label}"] = part.copy
    if not error.apart:  # Where the values would make sound series, their average is never wanted.
        answers[f"{column} makes no difference"] = partial(runs.drop, columns=error.dropped)
    return _Question(f"{error.message} Which runs should be shown?", "runs", answers)


def _spare_columns(runs: pd.DataFrame, parameters: Collection[str]) -> list[str]:
    """Return the columns of numbers that are neither the time nor a parameter."""
    return [str(name) for name in runs.select_dtypes("number") if name != "time" and name not in parameters]


def _renamed(runs: pd.DataFrame, old: Hashable, new: str) -> pd.DataFrame:
    return runs.rename(columns={old: new})


def _node_sizes(state: ExplorerState, runs: pd.DataFrame, added: Sequence[str]) -> "pd.Series[float] | None":
    """Return the cores in a node of each run's machine, or None if no machine has a known size."""
    unnamed = ""
    if added and not state.targets[0].model.machine:  # Runs that name no machine will be the first added one's.
        unnamed = added[0]
    labels = runs["machine"] if "machine" in runs else pd.Series(unnamed, index=runs.index)
    sizes = {label: _node_size(state, label, runs) for label in labels.unique()}
    if not any(sizes.values()):
        return None
    return labels.map({label: size or 1 for label, size in sizes.items()})


def _node_size(state: ExplorerState, label: str, runs: pd.DataFrame) -> int | None:
    """Return the cores in a node of the machine that has this name in the runs, if that is known."""
    for target in state.targets:
        if not label or target.machine_name.casefold() == label.casefold():
            return ranks.counted_per_node(target.program, runs)
    model = state.model
    if not model.machine and library.machine_called(label):
        model = model.on(label)
    return ranks.counted_per_node(model.program, runs)
