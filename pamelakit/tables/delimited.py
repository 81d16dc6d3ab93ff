"""CSV, TSV, Markdown tables and columns of text."""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple

from bs4.dammit import UnicodeDammit

from pamelakit.errors import PamelaError
from pamelakit.tables.headers import HEADER_WITHIN, Row, find_header, is_comment
from pamelakit.tables.layout import find_table
from pamelakit.tables.names import QUALIFIER, names_a_time
from pamelakit.tables.table import Table
from pamelakit.tables.units import UNIT

_SEPARATORS = "\t;|,"  # Of two that fit equally well the earlier wins, and the comma is also a decimal mark.
_DECLARED_SEPARATOR = re.compile(r'"?sep=(.)"?[;,\s]*', re.IGNORECASE)  # Excel's own hint
_RULE = re.compile(r"(?=.*(?:--|==|\|:?-))[-=+:|\s]+|```\w*\s*")  # or a Markdown fence
_COLUMN_LIMIT = 1000
_LINE_LIMIT = 100_000
# Spaces both separate cells and occur in them, so there are three ways to see a cell in a column of text.
_SPACED = {
    "wide gaps": re.compile(r'"[^"]*"|\S+(?:(?:(?<!\d) | (?![-+.\d]))[^\s"]+)*'),
    "words with units": re.compile(
        rf'"[^"]*"|(?:(?:{QUALIFIER}) (?=time|clock))*\S+'
        rf"(?: [(\[][^()\[\]]{{0,40}}[)\]]|(?<=\w) (?:/ |in )?(?:{UNIT})(?!\S))?",
        re.IGNORECASE,
    ),
    "words": re.compile(r'"[^"]*"|\S+'),
}


class _Fit(NamedTuple):
    """How well a separator explains the top of a file. The fields are compared in this order, and the greater wins."""

    names_a_time: bool
    has_several_columns: bool
    has_rows: bool  # A stray separator in the last row would otherwise make that a header, with nothing ragged below.
    minus_ragged_rows: int


def decoded(data: bytes) -> str:
    """Return a file's text, with one kind of line break."""
    if not data:
        return ""
    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252", "latin-1"]).unicode_markup
    return re.sub(r"\r\n?", "\n", text or "")


def table(source: str, text: str, columns: Mapping[str, str], may_be_empty: bool = False) -> Table:
    """Return the table in a text. `columns` helps to find the header, where it calls one of its names "time"."""
    lines = text.split("\n")
    for number, line in enumerate(lines, 1):
        if len(line) > _LINE_LIMIT:
            message = f"{source}, line {number} has more than {_LINE_LIMIT:,} characters."
            raise PamelaError(message, "Give each run a line.")
    if declared := _DECLARED_SEPARATOR.fullmatch(lines[0]):
        lines[0] = ""
        separator = declared[1]
    else:
        separator = _best_separator(source, lines, columns)
    rows = _with_row_names(list(_rows(source, lines, separator)), lines, separator)
    return find_table(source, "line", rows, columns, separator, may_be_empty)


def possible_headers(text: str) -> Iterator[list[str]]:
    """Yield the cells of each line near the top of a text, once for each way in which `table` might split that line."""
    lines = filter(str.strip, text.split("\n", 2 * HEADER_WITHIN)[: 2 * HEADER_WITHIN])
    for line in lines:
        separators = [separator for separator in _SEPARATORS if separator in line]
        if " " in line:
            separators += _SPACED
        for separator in separators:
            with suppress(PamelaError):
                yield from (row.names for row in _rows("", [line[:_LINE_LIMIT]], separator))


def _best_separator(source: str, lines: list[str], columns: Mapping[str, str]) -> str:
    """Return the separator, or the key of _SPACED, under which the top of the file is most like a table.

    `csv.Sniffer` cannot do this: a title, a ragged row or a decimal comma defeats it.
    """
    top = "".join(islice(filter(str.strip, lines), HEADER_WITHIN))
    candidates = [separator for separator in _SEPARATORS if separator in top]
    return max([*candidates, *_SPACED], key=lambda separator: _fit(source, lines, separator, columns))


def _fit(source: str, lines: list[str], separator: str, columns: Mapping[str, str]) -> _Fit:
    """Split the top of the file by one separator, and rate the result."""
    rows: list[Row] = []
    with suppress(PamelaError):  # It is reported later, if this separator wins.
        rows.extend(islice(_rows(source, lines, separator), 2 * HEADER_WITHIN))
    rows = _with_row_names(rows, lines, separator)
    start = find_header(rows, columns)
    if start is None or (separator in _SPACED and re.search("[;|,]", "".join(rows[start].names))):
        return _Fit(False, False, False, -len(lines))
    header = rows[start]
    below = [row for row in rows[start + 1 :] if not row.comment]
    ragged = [row for row in below if not row.fits(header)]
    return _Fit(names_a_time(header.names, columns), header.width > 1, bool(below), -len(ragged))


def _with_row_names(rows: list[Row], lines: list[str], separator: str) -> list[Row]:
    """Return the rows, with an empty cell put in the header above a column of row names.

    R's write.table, and the tables that R and pandas print, have no cell there. A header that has merely lost a name
    is as short, so the quotes or the indent must show which it is.
    """
    first_run = next((i for i, row in enumerate(rows) if row.has_quantity and not row.comment), 0)
    if first_run == 0:
        return rows
    header = rows[first_run - 1]
    runs = [row for row in rows[first_run:] if not row.comment]
    if any(len(row.cells) != len(header.cells) + 1 for row in runs):
        return rows
    top = lines[header.number - 1]
    below = [lines[row.number - 1] for row in runs]
    # R quotes the names of rows, and no numbers. A program that quotes everything shows nothing by it.
    quotes_of_a_whole_run = 2 * (len(header.cells) + 1)
    is_quoted = all(line.startswith('"') and line.count('"') < quotes_of_a_whole_run for line in [top, *below])
    indent = len(top) - len(top.lstrip(" "))
    is_indented = separator in _SPACED and all(line[0] != " " and " " in line[:indent] for line in below)
    if not (is_quoted or is_indented):
        return rows
    return [*rows[: first_run - 1], Row(header.number, ["", *header.cells], header.comment), *rows[first_run:]]


def _rows(source: str, lines: list[str], separator: str) -> Iterator[Row]:
    """Yield the cells of each line that is neither empty nor a rule."""
    numbered = enumerate(lines, 1)
    for number, line in numbered:
        if not line.strip() or _RULE.fullmatch(line):
            continue
        line = line.lstrip("\ufeff")  # Each of several joined files may bring its byte-order mark.
        comment = is_comment(line)
        if comment:
            line = line.lstrip().lstrip("#")
        if separator in _SPACED:
            cells = [cell.strip('"') for cell in _SPACED[separator].findall(line)]
        else:
            record: Iterable[str] = [line + "\n"]
            if not comment:  # A quoted cell may run on over the next lines, but a stray quote in a comment must not.
                record = chain(record, (following + "\n" for _, following in numbered))
            cells = _split(f"{source}, line {number}", record, separator)
        cells = [cell.strip() for cell in cells]
        if any(cells[_COLUMN_LIMIT:]):
            message = f"{source}, line {number} has more than {_COLUMN_LIMIT:,} cells."
            raise PamelaError(message, "Give each run a line.")
        if any(cells):
            yield Row(number, cells[:_COLUMN_LIMIT], comment)


def _split(place: str, lines: Iterable[str], separator: str) -> list[str]:
    """Return the cells of the first record in these lines. Refuse a quoted cell that holds what look like runs."""
    try:
        cells = next(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    except (csv.Error, ValueError) as error:
        raise PamelaError(
            f"{place} cannot be split into cells: {error}.", "Look for a quotation mark that is never closed."
        ) from None
    swallowed = (line for cell in cells for line in cell.split("\n")[1:])
    if any(line.count(separator) >= max(1, len(cells) - 1) and re.search(r"\d", line) for line in swallowed):
        remedy = "Close the quotation mark on the same line, or remove it."
        raise PamelaError(f"{place}: an open quotation mark makes the rows below it part of one cell.", remedy)
    return cells
