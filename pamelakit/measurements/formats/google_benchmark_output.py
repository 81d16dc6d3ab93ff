"""The three forms of Google Benchmark's output: JSON, CSV, and the table that it prints."""

import csv
import re
from collections.abc import Iterator
from typing import Literal

import msgspec

from pamelakit.errors import PamelaError
from pamelakit.measurements.formats import benchmarks

_CSV_HEADER = re.compile(r"^name,iterations,real_time,cpu_time,time_unit\b.*", re.MULTILINE)
_CSV_ROW = re.compile(r'"|[^,]+,\d*,[\d.e+-]*,')
_CSV_COLUMNS = 9  # up to error_occurred
_CONSOLE_HEADER = re.compile(r"^Benchmark +Time +CPU +Iterations\b.*", re.MULTILINE)
_TIME = r"(\d+(?:\.\d+)?(?:e[-+]\d+)?) (ns|us|ms|s)"
_CONSOLE_ROW = re.compile(rf"(\S.*?) +{_TIME} +{_TIME} +(\d{{1,18}})(?: .*)?")
_CONSOLE_FAILURE = re.compile(r"(\S.*?) +(?:ERROR OCCURRED|SKIPPED): .*")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_LONGEST_LINE = 5000


class Benchmark(msgspec.Struct):
    """One result. A user's counter may bear any of these names, and is then a float that follows the library's."""

    name: str
    run_name: str = ""
    run_type: str = ""
    aggregate_name: str | float = ""
    threads: int | float | None = None
    repetitions: int | float | None = None
    iterations: int | float | None = None
    real_time: float | None = None
    cpu_time: float | None = None
    time_unit: Literal["ns", "us", "ms", "s"] = "ns"
    error_occurred: bool | float = False
    skipped: bool | float = False

    @property
    def has_failed(self) -> bool:
        """Whether it reported an error, or was skipped."""
        return self.error_occurred is True or self.skipped is True


class Output(msgspec.Struct):
    """The results, and the description of the machine and of the library."""

    benchmarks: list[Benchmark]
    context: dict[str, object] = {}


def is_json(text: str) -> bool:
    """Return whether the text starts as the library's JSON does."""
    return bool(re.match(r'\s*\{\s*"(?:context"\s*:\s*\{|benchmarks"\s*:\s*\[)', text))


def recognises(text: str) -> bool:
    """Return whether the text is in any of the three forms."""
    return is_json(text) or bool(_CSV_HEADER.search(text) or _CONSOLE_HEADER.search(text))


def parse(source: str, text: str) -> Output:
    """Return the results in a text that `recognises` accepts."""
    if is_json(text):
        return benchmarks.document(source, text, Output, "Google Benchmark", keep_first=True)
    try:
        results = _in_csv(text) if _CSV_HEADER.search(text) else _on_console(_COLOUR.sub("", text))
        return msgspec.convert({"benchmarks": list(results)}, Output, strict=False)
    except (msgspec.ValidationError, csv.Error) as error:
        message = f"{source} does not have the format that Google Benchmark writes: {error}."
        raise PamelaError(message, "Run it again, with --benchmark_out=runs.json.") from None


def _in_csv(text: str) -> Iterator[dict[str, object]]:
    """Yield each row's fields as JSON would name them, without the aggregates that are no times."""
    _, *sections = _CSV_HEADER.split(text)
    # The library quotes each name, so lines that start otherwise describe the machine, or are the program's own.
    lines = [line for section in sections for line in section.split("\n") if _CSV_ROW.match(line)]
    for row in csv.reader(lines):
        padded = row + [""] * _CSV_COLUMNS
        name, iterations, real, cpu, unit, _bytes, _items, _label, error_occurred = padded[:_CSV_COLUMNS]
        if name.endswith(("_BigO", "_RMS", "_cv")):
            continue
        if not real or error_occurred == "true":
            yield {"name": name, "error_occurred": True}
        else:
            yield {"name": name, "iterations": iterations, "real_time": real, "cpu_time": cpu, "time_unit": unit}


def _on_console(text: str) -> Iterator[dict[str, object]]:
    """Yield the fields of each printed row, as JSON would name them."""
    for line in text.split("\n"):
        line = re.sub(" +", " ", line.strip())[:_LONGEST_LINE]
        if failure := _CONSOLE_FAILURE.fullmatch(line):
            yield {"name": failure[1], "error_occurred": True}
        elif row := _CONSOLE_ROW.fullmatch(line):
            name, real, unit, cpu, _, iterations = row.groups()
            yield {"name": name, "iterations": iterations, "real_time": real, "cpu_time": cpu, "time_unit": unit}
