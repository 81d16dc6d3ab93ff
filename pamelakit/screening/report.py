"""Says in words what the runs in an experiment's log show about the program."""

import math
from collections.abc import Iterable, Iterator

import pandas as pd

from pamelakit._util.wording import counted, percent, seconds
from pamelakit.notes import Note, ranked
from pamelakit.screening import placement
from pamelakit.screening.experiment_log import ExperimentLog, Plan
from pamelakit.screening.findings import Findings, spare_name
from pamelakit.screening.note_kinds import ScreeningNote
from pamelakit.screening.placement import Cause
from pamelakit.screening.ranking import Ranking, ranking
from pamelakit.tables.table import listed
from pamelakit.traces.events.places import quoted

# These values are judgements, which trade a missed problem against a needless remark.
_MOST_EXPLAINED = 4  # regions, each of which takes up to five more runs in a block
_MOST_STALLED = 0.08  # of the time in delays
_MUCH_OF_THE_RUN = 0.4
_LEAST_DELIVERED = 0.5  # times the planned delay
_MOST_DELIVERED = 3


def regions_to_explain(plan: Plan, chief: list[str]) -> list[str]:
    """Return the chief regions whose causes are looked for. A serial program has none."""
    if plan.pilot.threads > 1:
        return chief[:_MOST_EXPLAINED]
    return []


def report(log: ExperimentLog, alpha: float, notes: Iterable[Note] = ()) -> Findings:
    """Return the findings of the log. `notes` are those of the call that made its latest runs."""
    plan = log.plan
    ranks = ranking(plan, log.runs, alpha)
    causes = _causes(log, ranks, alpha)
    lines = [*_chief_regions(plan, ranks, causes), *_surprises(plan, ranks), *_scaling_verdicts(plan, ranks)]
    runs_needed = None
    if not ranks.is_conclusive:
        blocks = _blocks_needed(ranks)
        runs_needed = blocks * len(plan.design)
        about = "about" if ranks.blocks > 1 else "at least"
        lines.insert(
            0,
            f"Inconclusive after {len(ranks.coded.response):,} runs: {about} {runs_needed:,} would settle it. "
            f"Resume with repeats={blocks} and log={str(log.path)!r}.",
        )
    elif not lines:
        lines = ["No marked region holds the program back."]

    runs = pd.DataFrame(ranks.coded.levels, columns=ranks.coded.names)
    runs[spare_name("block", ranks.coded.names)] = ranks.coded.blocks
    runs[spare_name("time", ranks.coded.names)] = ranks.coded.response
    of_pilot = [Note(ScreeningNote.PILOT, text) for text in plan.notes]
    all_notes = [*notes, *_disturbances(log), *_coverage_notes(plan, ranks), *of_pilot, *ranks.estimates.notes]
    cause_rows = [(each.cause, each.evidence) for each in causes.values()]
    return Findings(
        summary="\n".join(lines),
        notes=ranked(all_notes),
        runs=runs,
        coded=ranks.coded,
        estimates=ranks.estimates,
        runs_needed=runs_needed,
        log=log.path,
        causes=pd.DataFrame(cause_rows, pd.Index(list(causes), name="region"), ["cause", "evidence"]),
        scaling=ranks.scaling,
    )


def _causes(log: ExperimentLog, ranks: Ranking, alpha: float) -> dict[str, Cause]:
    """Return the causes of the regions whose delays were placed, and of those that need no runs to tell."""
    placed = {run.region for run in log.runs}
    causes = {}
    for region in regions_to_explain(log.plan, ranks.chief):
        if region in placed or not placement.places(log.plan, region):
            causes[region] = placement.cause_of(log.plan, region, log.runs, alpha)
    return causes


def _blocks_needed(ranks: Ranking) -> int:
    """Return how many replicates would be conclusive. A margin falls with the square root of their number."""
    if math.isinf(ranks.relative_margin):
        return 2  # the fewest that show the noise
    return max(math.ceil(ranks.blocks * ranks.relative_margin**2), ranks.blocks + 1)


def _chief_regions(plan: Plan, ranks: Ranking, causes: dict[str, Cause]) -> Iterator[str]:
    """Yield a line for each region that is worth optimising."""
    table = ranks.estimates.table
    opening = "Optimise"
    for name in ranks.chief[:_MOST_EXPLAINED]:
        worth = float(table["worth"][name])
        segment = plan.pilot.segments[name]
        about = "about"
        if segment.ends_in_waiting and not (segment.slowest or segment.longest_visit):
            # All visits got one delay. But if threads take turns to be slow, the longer visits are those that count.
            about = "at least"
        line = (
            f"{opening} {quoted(name)}: it accounts for {about} {seconds(worth, 2)}, or "
            f"{percent(min(worth / plan.pilot.wall_time, 1))} of the run, and a second of delay there costs "
            f"{table['per_second'][name]:.2f} s."
        )
        if name in causes and causes[name].cause in placement.PROBLEMS:
            line += f" The cause is {causes[name].cause}."
        yield line
        opening = "Then"


def _surprises(plan: Plan, ranks: Ranking) -> Iterator[str]:
    """Yield a line if a region takes much time and yet accounts for little."""
    if not ranks.is_conclusive:
        return
    table = ranks.estimates.table
    if ranks.waits_inside:
        yield (
            f"{quoted(ranks.waits_inside)} takes much of the run, but its delays do not explain that time. It probably "
            "waits inside, perhaps for a lock. Mark a region inside the lock."
        )
    elif ranks.chief:
        name = str(table["time"].idxmax())
        longest = table.loc[name]
        if longest["worth"] < table["worth"][ranks.chief[0]] / 2:
            gross_worth = longest["per_second"] * longest["time"]
            if gross_worth > 0 and longest["worth"] < gross_worth / 2:
                reason = "it mostly waits for other threads"
            else:
                reason = f"a second of delay there costs {longest['per_second']:.2f} s"
            yield f"A profile would put {quoted(name)} first, but {reason}."


def _scaling_verdicts(plan: Plan, ranks: Ranking) -> Iterator[str]:
    """Yield what a scaling test shows about the chief regions."""
    if not plan.setting or not ranks.blocks:
        return
    span = f"from {plan.setting} = {plan.sizes[0]:g} to {plan.sizes[1]:g}"
    stops = [quoted(name) for name in ranks.chief if ranks.scaling["stops_scaling"][name]]
    unclear = [quoted(name) for name in ranks.chief if not ranks.scaling["clear"][name]]
    if stops:
        yield f"What stops the scaling {span}: {', '.join(stops)}."
    if unclear:
        yield f"More runs would tell whether these regions scale {span}: {', '.join(unclear)}."
    if not stops and not unclear:
        yield f"None of the main regions stops the scaling {span}."


def _disturbances(log: ExperimentLog) -> Iterator[Note]:
    """Yield notes on the signs of other work on the computer."""
    runs = log.runs
    if discarded := len([run for run in runs if run.discarded is not None]):
        text = f"{counted(discarded, 'run', 'was', 'were')} repeated, because the first try was far too slow."
        yield Note(ScreeningNote.SLOW_RUNS, text, amount=discarded)
    stalled = sum(run.stalled for run in runs)
    in_delays = stalled + sum(sum(run.injected) for run in runs)
    if stalled > _MOST_STALLED * in_delays:
        awaited = "a core"
        if log.plan.pilot.python_threads:
            awaited += ", or for Python's global lock"
        text = (
            f"Threads spent {percent(stalled / in_delays)} of their delays waiting for {awaited}. That makes "
            "parallel work look serial, so use a quiet machine with a core for each thread."
        )
        yield Note(ScreeningNote.STALLED_DELAYS, text)


def _coverage_notes(plan: Plan, ranks: Ranking) -> Iterator[Note]:
    """Yield notes on the parts of the program that the delays did not reach as planned."""
    if unseen := [name for name in plan.asked or () if name not in plan.delays]:
        text = f"{listed(unseen)} never ran in the pilot, and so could not be screened."
        yield Note(ScreeningNote.NEVER_RAN, text, about=unseen)
    if plan.pilot.duration < _MUCH_OF_THE_RUN * plan.pilot.wall_time:
        text = f"The marked regions span only {percent(plan.pilot.duration / plan.pilot.wall_time)} of the run."
        yield Note(ScreeningNote.MOSTLY_UNMARKED, text)
    if not ranks.blocks:
        return
    delivered = {name: ranks.estimates.table["delay"][name] / planned for name, planned in plan.delays.items()}
    if astray := [name for name, share in delivered.items() if 0 < share < _LEAST_DELIVERED or share > _MOST_DELIVERED]:
        text = f"The delays in {listed(astray)} were far from those planned, so the runs differ from the pilot."
        yield Note(ScreeningNote.UNLIKE_PILOT, text, about=astray)
    if unreached := [name for name, share in delivered.items() if not share > 0]:
        text = f"{listed(unreached)} ran in the pilot, but never in the experiment."
        yield Note(ScreeningNote.UNLIKE_PILOT, text, about=unreached)
