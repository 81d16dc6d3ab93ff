"""CSV, TSV, Markdown tables and columns of text."""

import csv
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice

from bs4.dammit import UnicodeDammit

from pamelakit.errors import PamelaError
from pamelakit.tables.durations import is_quantity
from pamelakit.tables.layout import HEADER_WITHIN, Row, find_header, find_table, is_comment
from pamelakit.tables.names import QUALIFIER, names_a_time
from pamelakit.tables.table import Table
from pamelakit.tables.units import UNIT

_SEPARATORS = "\t;|,"  # the comma comes last, because it is also a decimal mark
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


def decoded(data: bytes) -> str:
    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252", "latin-1"]).unicode_markup if data else ""
    return re.sub(r"\r\n?", "\n", text or "")


def table(source: str, text: str, columns: Mapping[str, str], may_be_empty: bool = False) -> Table:
    """`columns` helps to find the header, where it calls one of its names "time"."""
    lines = text.split("\n")
    if long := next((number for number, line in enumerate(lines, 1) if len(line) > _LINE_LIMIT), None):
        raise PamelaError(f"{source}, line {long} has more than {_LINE_LIMIT:,} characters.", "Give each run a line.")
    if declared := re.fullmatch(r'"?sep=(.)"?[;,\s]*', lines[0], re.IGNORECASE):  # Excel's own hint
        lines[0], separator = "", declared[1]
    else:
        separator = max([*_sniff(lines), *_SPACED], key=lambda each: _merit(source, lines, each, columns))
    rows = _with_row_names(list(_rows(source, lines, separator)), lines, separator)
    return find_table(source, "line", rows, columns, separator, may_be_empty)


def _sniff(lines: list[str]) -> list[str]:
    """The separators of single lines. A title or a ragged row defeats a sniffer that sees them all at once."""
    sniffer, found = csv.Sniffer(), set()
    sniffer.preferred = list(_SEPARATORS)
    for line in islice(filter(str.strip, lines), HEADER_WITHIN):
        with suppress(csv.Error):
            found.add(sniffer.sniff(line[:500], _SEPARATORS).delimiter)
    return [separator for separator in _SEPARATORS if separator in found]


def _merit(source: str, lines: list[str], separator: str, columns: Mapping[str, str]) -> tuple[bool, bool, int]:
    """How well a separator explains the top of the file."""
    rows: list[Row] = []
    with suppress(PamelaError):  # reported later, if this separator wins
        rows.extend(islice(_rows(source, lines, separator), 2 * HEADER_WITHIN))
    rows = _with_row_names(rows, lines, separator)
    start = find_header(rows, columns)
    if start is None or (separator in _SPACED and re.search("[;|,]", "".join(rows[start].names))):
        return False, False, -len(lines)
    header = rows[start]
    ragged = sum(not row.comment and not row.fits(header) for row in rows[start:])
    return names_a_time(header.names, columns), header.width > 1, -ragged


def _with_row_names(rows: list[Row], lines: list[str], separator: str) -> list[Row]:
    """R's write.table, and the tables that R and pandas print, have no cell in the header above the rows' names.

    A header that has merely lost a name is as short, so the quotes or the indent must show which it is.
    """
    start = next((i for i, row in enumerate(rows) if any(map(is_quantity, row.cells)) and not row.comment), 0) - 1
    if start < 0:
        return rows
    header, body = rows[start], [row for row in rows[start + 1 :] if not row.comment]
    if any(len(row.cells) != len(header.cells) + 1 for row in body):
        return rows
    top, below = lines[header.number - 1], [lines[row.number - 1] for row in body]
    # R quotes the names of rows, and no numbers. A program that quotes everything shows nothing by it.
    is_quoted = all(line.startswith('"') and line.count('"') < 2 * len(header.cells) + 2 for line in [top, *below])
    indent = len(top) - len(top.lstrip(" "))
    is_indented = separator in _SPACED and all(line[0] != " " and " " in line[:indent] for line in below)
    if not (is_quoted or is_indented):
        return rows
    return [*rows[:start], Row(header.number, ["", *header.cells], header.comment), *rows[start + 1 :]]


def _rows(source: str, lines: list[str], separator: str) -> Iterator[Row]:
    numbered = enumerate(lines, 1)
    for number, line in numbered:
        if not line.strip() or _RULE.fullmatch(line):
            continue
        line = line.lstrip("\ufeff")  # each of several joined files may bring its byte-order mark
        if comment := is_comment(line):
            line = line.lstrip().lstrip("#")
        if separator in _SPACED:
            cells = [cell.strip('"') for cell in _SPACED[separator].findall(line)]
        else:
            # A quoted cell may run on over the next lines, but a stray quote in a comment must not.
            more = () if comment else (following + "\n" for _, following in numbered)
            cells = _split(f"{source}, line {number}", chain([line + "\n"], more), separator)
        cells = [cell.strip() for cell in cells]
        if any(cells[_COLUMN_LIMIT:]):
            message = f"{source}, line {number} has more than {_COLUMN_LIMIT:,} cells."
            raise PamelaError(message, "Give each run a line.")
        if any(cells):
            yield Row(number, cells[:_COLUMN_LIMIT], comment)


def _split(place: str, lines: Iterator[str], separator: str) -> list[str]:
    remedy = "Close the quotation mark on the same line, or remove it."
    try:
        cells = next(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    except (csv.Error, ValueError) as error:
        raise PamelaError(f"{place} cannot be split into cells: {error}.", "Look for an open quotation mark.") from None
    swallowed = (line for cell in cells for line in cell.split("\n")[1:])
    if any(line.count(separator) >= max(1, len(cells) - 1) and re.search(r"\d", line) for line in swallowed):
        raise PamelaError(f"{place}: an open quotation mark takes in the rows below it.", remedy)
    return cells
