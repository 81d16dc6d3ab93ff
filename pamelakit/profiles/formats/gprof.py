"""The text of gprof's report: its flat profile, its call graph, or both."""

import math
import re
from collections import defaultdict

from pamelakit.errors import PamelaError
from pamelakit.profiles.counts import Counts, by_region, decimal, truncated
from pamelakit.tables.table import quote

_NUMBER = r"\d{1,15}[.,]\d{1,9}"
_FLAT_HEADER = re.compile(r"^[ \t]*time[ \t]+seconds[ \t]+seconds[ \t]+calls\b.*name.*$", re.M | re.I)
_GRAPH_HEADER = re.compile(r"^[ \t]*index[ \t]+% ?time[ \t]+self[ \t]+(?:children|descendants)\b.*$", re.M | re.I)
_FLAT_ROW = re.compile(
    rf"\s*(?P<percent>{_NUMBER})\s+(?P<so_far>{_NUMBER})\s+(?P<own>{_NUMBER})\s+"
    rf"(?:(?P<calls>\d{{1,20}})\s+(?:{_NUMBER}\s+{_NUMBER}\s+)?)?(?P<name>[^\d\s].*)"
)
_GRAPH_ROW = re.compile(
    rf"^\[\d+\][ \t]+{_NUMBER}[ \t]+(?P<own>{_NUMBER})[ \t]+(?P<children>{_NUMBER})[ \t]+"
    r"(?:(?P<calls>\d{1,20})(?:\+\d+)?[ \t]+)?(?P<name>[^\d\s].*) \[\d+\][ \t]*$",
    re.M,
)
_TAGS = re.compile(r"(?: <cycle \d+>)?(?: \[\d+\])?$")
_SAMPLE = re.compile(rf"Each sample counts as ({_NUMBER}) seconds", re.I)
_FEW_SAMPLES = 100
_ROUNDING = 0.005

Rows = dict[str, dict[str, float]]


def recognises(text: str) -> bool:
    return bool(_FLAT_HEADER.search(text) or _GRAPH_HEADER.search(text) or text.lstrip().startswith("Flat profile:"))


def read(source: str, text: str) -> Counts:
    flat, graph = _FLAT_HEADER.search(text), _GRAPH_HEADER.search(text)
    if not flat and not graph:
        raise truncated(source, "the columns of gprof's flat profile")
    if flat and _FLAT_HEADER.search(text, flat.end()):
        raise PamelaError(f"{source} holds several of gprof's reports.", "Give each a file, and pass the list.")
    rows = _flat(source, text, flat.end()) if flat else {}
    if graph or re.search(r"^[ \t]*Call graph\b", text, re.M):
        if not graph or "index by function name" not in text[graph.end() :].lower():
            raise truncated(source, "gprof's call graph to end with 'Index by function name'")
        for name, row in _graph(text[graph.end() :]).items():
            rows[name] = row | rows.get(name, {})
    if not rows:
        raise PamelaError(f"{source} lists no functions.", "Compile and link with -pg, and let the program exit.")
    notes = ["Gprof samples CPU time outside shared libraries, so it sees no waiting and may miss other threads."]
    period = decimal(sample[1]) if (sample := _SAMPLE.search(text)) else 0.01
    if period and (samples := sum(row["time"] for row in rows.values()) / period) < _FEW_SAMPLES:
        notes.append(f"The times rest on {samples:.0f} samples, so they are rough. Profile a longer run.")
    return Counts("gprof", by_region(rows), tuple(notes))


def _add(rows: Rows, match: re.Match[str], **more: float) -> None:
    """Static functions of one name, in different files, become one region."""
    row = rows[_TAGS.sub("", match["name"].strip(), count=1)]
    figures = {"time": decimal(match["own"]), "calls": float(match["calls"] or math.nan), **more}
    row.update({name: row.get(name, 0) + value for name, value in figures.items()})


def _flat(source: str, text: str, start: int) -> Rows:
    rows: Rows = defaultdict(dict)
    percentages, so_far = [], 0.0
    lines = text[start:].split("\n")
    for offset, line in enumerate(lines):
        if match := _FLAT_ROW.fullmatch(line):
            if abs(so_far + decimal(match["own"]) - (so_far := decimal(match["so_far"]))) > 3.1 * _ROUNDING:
                raise truncated(
                    source, f"the cumulative seconds to add up, but rows are missing above {quote(match['name'])}"
                )
            percentages.append(decimal(match["percent"]))
            _add(rows, match)
        elif re.match(r"\s*\d", line):
            number = text.count("\n", 0, start) + offset + 1
            raise PamelaError(
                f"{source}, line {number}: expected a row of gprof's flat profile, not {quote(line.strip())}.",
                "The file is truncated or was edited. Save gprof's whole output.",
            )
        elif line.strip():
            break
    if so_far and sum(percentages) < 99 - _ROUNDING * len(percentages):
        raise truncated(source, f"gprof's percentages to add up to 100, not {sum(percentages):.1f}")
    return dict(rows)


def _graph(text: str) -> Rows:
    rows: Rows = defaultdict(dict)
    for match in _GRAPH_ROW.finditer(text):
        if not match["name"].startswith("<cycle"):
            # Gprof knows only what a whole cycle costs, and not what each member does with its callees.
            inclusive = math.nan if " <cycle " in match["name"] else decimal(match["own"]) + decimal(match["children"])
            _add(rows, match, inclusive=inclusive)
    return dict(rows)
