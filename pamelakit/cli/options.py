"""The options and the output that several commands share."""

import argparse
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from pamelakit._util import markup
from pamelakit.errors import PamelaError

if TYPE_CHECKING:
    from argparse import _SubParsersAction  # argparse has no public name for this type.

    import pandas as pd

    from pamelakit.plots.types import Axes, Picture

Commands: TypeAlias = "_SubParsersAction[argparse.ArgumentParser]"


def add_command(commands: Commands, name: str, summary: str, details: str = "") -> argparse.ArgumentParser:
    """Add a subcommand. The list of commands shows its summary, and its own help shows the details too."""
    return commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}. {details}".strip())


def add_repeatable(
    command: argparse.ArgumentParser, option: str, convert: Callable[[str], object], metavar: str, purpose: str
) -> None:
    """Add an option that may be given any number of times. Its value is a list."""
    command.add_argument(
        option, type=convert, action="append", default=[], metavar=metavar, help=f"{purpose} (repeatable)"
    )


def name_and_text(word: str) -> tuple[str, str]:
    """Return the two sides of NAME=VALUE."""
    name, sign, value = word.partition("=")
    if not sign:
        raise argparse.ArgumentTypeError(f"'{word}' is not of the form NAME=VALUE")
    return name, value


def any_name_and_text(word: str) -> tuple[str, str]:
    """Do as `name_and_text` does, for a name that may itself hold '=', as a column or a C++ operator may."""
    name_and_text(word)
    name, _, value = word.rpartition("=")
    return name, value


def name_and_number(word: str) -> tuple[str, float]:
    """Return the name and the number in NAME=VALUE."""
    name, value = name_and_text(word)
    return name, number(value)


def name_and_list(word: str) -> tuple[str, list[str]]:
    """Return the name and the values in NAME=1,2. They stay as typed, so that 3.10 does not become 3.1."""
    name, values = name_and_text(word)
    return name, values.split(",")


def number(text: str) -> float:
    """Return a number. A whole one stays an int, which is exact at any size."""
    try:
        if text.isdecimal():
            return int(text)
        return float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"'{text}' is not a number") from None


def require_new(*paths: Path | None) -> None:
    """Refuse an output that exists, before any long work is done."""
    for path in paths:
        if path and os.path.lexists(path):
            raise PamelaError(f"'{path}' exists already.", "Choose another name, or remove that file.")


def write_new(path: Path, data: bytes) -> None:
    """Write a file that does not exist yet."""
    try:
        with path.open("xb") as file:
            file.write(data)
    except OSError as error:
        raise PamelaError(f"Cannot write '{path}': {error.strerror}.", "Choose another name.") from None


def write_picture(path: Path, picture: "Picture | Axes") -> None:
    """Write a new PNG file of what a plotting call returns when it is given no axes."""
    from pamelakit.plots.picture import Picture

    assert isinstance(picture, Picture)
    write_new(path, picture.png())


def print_warning(message: Warning | str, *_: object, **__: object) -> None:
    """Print a warning with no place in the source. It stands in for `warnings.showwarning`."""
    print(f"pamelakit: {message}", file=sys.stderr)


def print_csv(table: "pd.DataFrame") -> None:
    """Print a table in which a spreadsheet will take no cell for a formula."""
    print(table.map(markup.for_spreadsheet).to_csv(index=False), end="")


def print_table(header: list[str], rows: list[list[str]]) -> None:
    """Print a table in aligned columns."""
    print(*markup.columns([header, *rows]), sep="\n")


def print_report(result: object, tables: list[markup.Titled]) -> None:
    """Print a result, and then each table under its title."""
    print(result)
    for title, header, rows in tables:
        print(f"\n{title}")
        print_table(header, rows)
