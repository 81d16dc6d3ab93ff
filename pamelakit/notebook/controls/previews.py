"""A file's first rows beside what they are read as, so that the user can check an answer."""

import html
import io
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import openpyxl
import pandas as pd

from pamelakit._util import markup, warning_state
from pamelakit.measurements.reading import ZIP_MAGIC
from pamelakit.tables import delimited
from pamelakit.traces.formats.files import contents

# These are judgements of how much it takes to recognise a file, without pushing the plot out of sight.
_ROWS = 6
_COLUMNS = 8
_LINE_LENGTH = 120
_CELL_LENGTH = 24
_MOST_PARTS = 3  # files or sheets
_ROWS_SEARCHED = 100  # of a sheet, for some that are not empty


def first_rows(files: Sequence[Path], sheet: str | None = None) -> str:
    """Return HTML of the top of each file. Of a workbook it shows the chosen sheet, or else the first few."""
    blocks = []
    for file in files[:_MOST_PARTS]:
        data = bytes(contents(file)[0])
        if data.startswith(ZIP_MAGIC):
            blocks += _sheets(data, sheet)
        else:
            lines = (line.rstrip() for line in io.StringIO(delimited.decoded(data)) if line.strip())
            blocks.append(_lines(f"The top of {file.name}", list(islice(lines, _ROWS + 1))))
    return "".join(blocks)


def _sheets(data: bytes, chosen: str | None) -> list[str]:
    with warning_state.filtered("ignore"):  # about styles and extensions that saving would lose
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        blocks = []
        for sheet in book.worksheets:
            cells = sheet.iter_rows(max_row=_ROWS_SEARCHED, max_col=_ROWS_SEARCHED, values_only=True)
            table = pd.DataFrame(cells, dtype=object).dropna(how="all").dropna(how="all", axis="columns")
            if len(table) and chosen in (None, sheet.title):
                rows = [[_cell(value) for value in row] for row in table.iloc[: _ROWS + 1, :_COLUMNS].to_numpy()]
                blocks.append(_lines(f"The top of the sheet {sheet.title!r}", markup.columns(rows)))
    return blocks[:_MOST_PARTS]


def _lines(title: str, lines: Sequence[str]) -> str:
    text = html.escape("\n".join(_shortened(line, _LINE_LENGTH) for line in lines))
    return _block(title, f'<pre class="mathjax_ignore tex2jax_ignore">{text}</pre>')


def as_read(title: str, table: pd.DataFrame, times: Sequence[str]) -> str:
    """Return HTML of a table's first rows. The columns in `times` are always shown, and are labelled as seconds."""
    others = [name for name in table if name not in times][:_COLUMNS]
    top = table[[*others, *times]].head(_ROWS).astype(object)
    header = [*map(_cell, others), *(f"{name} (s)" for name in times)]
    return _block(title, markup.table(header, [[_cell(value) for value in row] for row in top.to_numpy()]))


def side_by_side(blocks: str, is_open: bool) -> str:
    """Return the blocks in a fold."""
    state = " open" if is_open else ""
    return f'<details{state}><summary>Preview</summary><div class="pamelakit-preview">{blocks}</div></details>'


def _block(title: str, body: str) -> str:
    return f"<div>{markup.text(title, 'font-size: 90%; font-weight: bold')}{body}</div>"


def _cell(value: object) -> str:
    if isinstance(value, float) and not pd.isna(value):
        return f"{value:.10g}"
    if value is None or isinstance(value, float):
        return ""
    return _shortened(markup.one_line(str(value), " "), _CELL_LENGTH)


def _shortened(text: str, length: int) -> str:
    if len(text) <= length:
        return text
    return text[: length - 1] + "…"
