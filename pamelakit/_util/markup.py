"""Figures for display, and HTML in which users' text stays text: escaped, and hidden from MathJax's '$'."""

import base64
import html
import re
from collections.abc import Iterable, Sequence
from typing import Any

Titled = tuple[str, list[str], list[list[str]]]  # a table's title, header and rows

_FORMULA = re.compile(r"'*[-=+@\t\r]")  # with the text's own apostrophes, so that reading it back keeps them
_PLAIN = 'class="mathjax_ignore tex2jax_ignore"'


def rounded(value: float, digits: int = 3) -> str:
    """Return a number such as 1230 or 0.0123, with an exponent only where people could not read it at a glance."""
    return f"{float(f'{float(value):.{digits}g}'):g}".replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")


def one_line(words: str, stand_in: str) -> str:
    """Replace line breaks and other unprintable characters, which in a comment would make code of the rest."""
    return "".join(character if character.isprintable() else stand_in for character in words)


def columns(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return the lines of a table in plain text."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def for_spreadsheet(cell: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def from_spreadsheet(cell: str) -> str:
    """Undo `for_spreadsheet`."""
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def text(words: str, style: str = "") -> str:
    """Return words as a block of HTML."""
    return f'<div {_PLAIN} style="{style}">{html.escape(words)}</div>'


def remarks(lines: Iterable[str]) -> str:
    """Return lines as small print."""
    return "".join(text(line, "font-size: 90%; line-height: 1.5; opacity: 0.85") for line in lines)


def problem(error: object) -> str:
    """Return an error's text in fixed width, so that a caret stays under its column."""
    bar = "padding: 4px 8px; border-left: 4px solid #d55e00"
    return text(str(error), f"white-space: pre-wrap; font-family: monospace; line-height: 1.4; {bar}")


def image(picture: Any, description: str) -> str:
    """Return a picture as an HTML image that needs no file."""
    data = base64.b64encode(picture.png()).decode()
    return f'<img alt="{description}" width="{picture.screen_width}" src="data:image/png;base64,{data}">'


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Return an HTML table, or nothing if it has no rows."""

    def line(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    body = "".join(line("td", row) for row in rows)
    return f"<table {_PLAIN}><thead>{line('th', header)}</thead><tbody>{body}</tbody></table>" if rows else ""


def sentences(lines: Sequence[str]) -> str:
    """Return an answer as HTML. The first line leads, and names in backticks are set as code."""
    blocks = (text(lines[0], "font-weight: bold"), *map(text, lines[1:]))
    return "".join(re.sub("`([^`]+)`", r"<code>\1</code>", block) for block in blocks)


def titled_tables(tables: Iterable[Titled]) -> str:
    """Return each table under its title."""
    return "".join(text(title, "margin-top: 8px") + table(header, rows) for title, header, rows in tables)


def report(lines: Sequence[str], notes_html: str, picture: Any, description: str, tables: Iterable[Titled]) -> str:
    """Return a result as HTML: its answer, its notes, a picture and its tables."""
    return sentences(lines) + notes_html + image(picture, description) + titled_tables(tables)
