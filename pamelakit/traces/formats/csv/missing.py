"""What the tables of a CSV trace say about ranks that they do not hold."""

import numpy as np

from pamelakit._util.wording import counted
from pamelakit.notes import Note
from pamelakit.traces.events.calls import ALL_TO_ONE, ONE_TO_ALL, mpi_name
from pamelakit.traces.events.note_kinds import TraceNote
from pamelakit.traces.events.table import Array
from pamelakit.traces.formats import stated_ranks
from pamelakit.traces.formats.csv.columns import Sheet
from pamelakit.traces.formats.csv.places import Places


def notes_on_missing_ranks(sheets: list[Sheet], places: Places, calls_mpi: bool) -> list[Note]:
    """Return a note on ranks that have no regions, and one if comments or columns show more ranks than there are."""
    notes = []
    without_regions = len(places.ranks_named - places.ranks_with_regions)
    if without_regions and calls_mpi:
        text = f"{counted(without_regions, 'rank', 'has', 'have')} records but no regions."
        notes.append(Note(TraceNote.RANKS_WITHOUT_REGIONS, text, amount=without_regions))
    sizes = {stated_ranks.size_in_text(sheet.table.remarks) for sheet in sheets}
    peers: set[int] = set()
    for sheet in sheets:
        for index, name in enumerate(sheet.table.header):
            if stated_ranks.names_a_size(name):
                sizes |= stated_ranks.whole_numbers(set(sheet.table.column(index)))
            elif stated_ranks.names_a_peer(name):
                peers |= stated_ranks.whole_numbers(_cells_of_calls(sheet, index))
    return notes + stated_ranks.notes_on_ranks(len(places.ranks_named), places.ranks_named, sizes, peers)


def notes_on_missing_roots(sheet: Sheet, location: Array, operation: Array, is_root: Array) -> list[Note]:
    """Return a note if some member makes more calls that need a root than the table has roots."""
    if "isroot" not in sheet:
        return []
    is_stated = np.array(list(map(bool, sheet.text("isroot"))), bool)
    has_root = np.isin(operation, (*ONE_TO_ALL, *ALL_TO_ONE))
    if not is_stated[has_root].all() or np.bincount(location[has_root]).max(initial=0) <= is_root[has_root].sum():
        return []
    text = "Some collectives that need a root have none. A rank may be missing from the trace."
    return [Note(TraceNote.ABSENT_PARTNER, text)]


def _cells_of_calls(sheet: Sheet, index: int) -> set[object]:
    """Return a column's cells in the rows of MPI calls. Elsewhere a name such as "source" may mean anything."""
    cells = sheet.table.column(index)
    if sheet.kind == "collectives":
        return set(cells)
    if "region" not in sheet:
        return set()
    return {cell for region, cell in set(zip(sheet.text("region"), cells, strict=True)) if mpi_name(region)}
