"""Writes the model of a study that does not show who sent to whom, as one of profiles does.

Its time in MPI is mostly waiting, which no machine could price from counts of calls. So that time stays as it was
measured, with a scale of its own.
"""

from collections.abc import Iterable, Sequence

from pamelakit.builders.from_study.declarations import (
    comments,
    names_beside,
    parameters_of,
    process_name,
    remark_on,
    scale_parameter,
)
from pamelakit.builders.from_study.ranges import range_of
from pamelakit.builders.from_study.work import DIGITS, regions_of
from pamelakit.errors import PamelaError
from pamelakit.language import trees
from pamelakit.language.printer import Comment, Entry, Item, model_text
from pamelakit.studies.forecast import Forecast
from pamelakit.studies.run import Run

_EXPLANATION = (
    "Each process is a rank's mean time in some regions, on the machine of the runs. To carry the model to another, "
    "fit its scales to runs there."
)
_NO_PATTERNS = "Note: The runs do not show who sent to whom, so the time in MPI is fitted, and no machine changes it."


def model_of(runs: Sequence[Run], forecast: Forecast, heading: Iterable[Item]) -> str:
    """Return the text of the model, after a heading."""
    if not forecast.holds("time") and any(run.regions["mpi"].any() and run.messages != 0 for run in runs):
        message = "The runs have neither measured times nor complete records of messages, so MPI cannot be modelled."
        raise PamelaError(
            message, "Record with cpu_time=False on enough cores, or use study.predict for the work alone."
        )
    settings = [run.parameters for run in runs]
    names = names_beside(settings[0])
    parameters = parameters_of(settings)
    heading = [*heading, *comments(_EXPLANATION)]
    paragraphs = []
    for kind, is_mpi in (("work", False), ("mpi", True)):
        regions = regions_of(forecast, list(forecast.is_mpi.index[forecast.is_mpi == is_mpi]))
        if not regions:
            continue
        scale = names.new(f"{kind}_scale")
        parameters.append(scale_parameter(scale, "MPI" if is_mpi else "work"))
        if is_mpi and runs[-1].regions["mpi"].any():
            heading.append(Comment(_NO_PATTERNS))
        entries = []
        for region in regions:
            name = names.new(process_name(region.names, f"other_{kind}"))
            body = trees.delay(trees.multiply(scale, region.law.tree(DIGITS + 1)))
            entries.append(Entry(trees.process(name, (), body), remark_on(region.names, name), aligned=False))
        paragraphs.append(entries)
    steps = [trees.call(entry.declaration.name) for entries in paragraphs for entry in entries]
    main = Entry(trees.process("main", (), trees.sequence(steps)), expanded=True)
    spread = range_of(forecast, forecast.headline, names, [])
    return model_text([*heading, *spread.note], parameters, *paragraphs, [main], spread.outputs)
