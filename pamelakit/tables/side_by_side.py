"""Tables of one form that stand side by side on a page, which are read as one."""

from collections.abc import Sequence

from pamelakit.errors import PamelaError
from pamelakit.tables.table import Table, listed
from pamelakit.tables.units import fold, split_unit

CAPTION = "table"  # the column that says which of the tables a run was in


def blocks(names: Sequence[str]) -> list[list[int]]:
    """Return the columns of each table, if the header is the same two or more names over again. Otherwise none."""
    named = [i for i, name in enumerate(names) if name]
    stems = [split_unit(names[i])[0] for i in named]
    width = len(set(stems))
    if width < 2 or len(stems) == width:
        return []
    copies = len(stems) // width
    if stems != stems[:width] * copies:
        return []
    return [named[first : first + width] for first in range(0, len(named), width)]


def stacked(table: Table, columns: list[list[int]], above: Sequence[str]) -> Table:
    """Put the tables one below the other. `above` is the row over the header, which may give each a caption."""
    header = [table.header[i] for i in columns[0]]
    for block in columns[1:]:
        if [fold(table.header[i]) for i in block] != [fold(name) for name in header]:
            names = [table.header[i] for i in block]
            message = (
                f"{table.source} has tables side by side, in different units: {listed(header)} and {listed(names)}."
            )
            raise PamelaError(message, "Give them the same units, or save each in a file of its own.")
    captions = [" ".join(filter(None, above[block[0] : block[-1] + 1])) for block in columns]
    # Text over the first table alone is the title of the page.
    has_captions = any(captions[1:]) and len(set(captions)) > 1
    rows = []
    places = []
    for number, (block, caption) in enumerate(zip(columns, captions, strict=True), 1):
        for row, place in zip(table.rows, table.places, strict=True):
            cells = [row[i] for i in block]
            if all(cell == "" for cell in cells):  # One table may be shorter than another.
                continue
            if has_captions:
                cells.append(caption)
            rows.append(cells)
            places.append(f"{place} of table {number}")
    if has_captions:
        header.append(CAPTION)
    return Table(table.source, header, rows, places, table.remarks, table.point_is_decimal)
