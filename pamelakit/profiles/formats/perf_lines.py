"""The three ways in which `perf stat` prints a count: as text, with -x and with -j."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from pamelakit.errors import PamelaError
from pamelakit.profiles.counts import WHOLE_RUN, decimal, truncated
from pamelakit.tables.table import quote

_LONGEST = 2000  # a longer line is the program's own
_SEPARATORS = ",;\t|: "
_ABSENT = r"<not (?:supported|counted)>"
_DECIMAL = r"\d{1,30}(?:[.,]\d{1,30})?"
_STAMP = r"\d{1,12}[.,]\d{9}"
_GROUP_OF_CPUS = r"[SN]\d+(?:-[A-Z]+\d+)*"
_TITLE = re.compile(r"Performance counter stats for (.*?)(?: \(\d+ runs\))?:?\s*$", re.IGNORECASE)
_INTERVAL_TITLE = re.compile(r"#\s+time\s.*\bcounts\s.*events")
_FOOTER = re.compile(rf"\s*({_DECIMAL})(?: \+- {_DECIMAL})?\s+seconds\s+(time elapsed|user|sys)\b", re.IGNORECASE)
_TEXT_ROW = re.compile(
    rf"\s*+(?:(?P<interval>{_STAMP})\s++)?"
    rf"(?:(?P<cpu>CPU\d+)\s++|(?P<cpus>{_GROUP_OF_CPUS})\s++\d+\s++|(?P<thread>\S.{{0,30}}?-\d+)\s++)??"
    rf"(?P<value>{_ABSENT}|\d{{1,30}}(?:(?:[.,'’]|\s(?=\d{{3}}))\d{{1,30}}){{0,9}})\s++"
    r"(?:(?P<unit>[mun]?sec|[mun]s|Joules|[KMG]i?B|[Bb]ytes|C|'C|rpm|mWatts)\s++)?"
    r"(?P<event>[A-Za-z_]\S*+)(?: \((?P<old_unit>msec)\))?(?:\s++(?P<cgroup>[^\s#(\[]\S*+))?\s*+(?P<rest>[#(\[].*)?"
)
_SHARE = re.compile(rf"[(\[]\s*({_DECIMAL})%[)\]]\s*$")
_SPREAD = re.compile(rf"\+-\s*({_DECIMAL})%")
_JSON_FIELD = re.compile(r'"([\w-]+)"\s*:\s*(?:"((?:[^"\\]|\\.)*+)"|([^\s,}]+(?:,\d+)?))')
_RATE = re.compile(rf"(?<![\d.])({_DECIMAL})[\s,;|:]*(?:%|instructions)\s+(\w+_miss_rate|insn_per_cycle)\b")
_STARTED = re.compile(r"# started on \w+ (\w{3}) +(\d+) (\d\d):(\d\d):(\d\d) (\d{4})")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")  # in any locale
_JSON_PLACES = ("thread", "cpu", "core", "cache", "cluster", "die", "socket", "node")


@dataclass
class Count:
    event: str
    value: float  # NaN if perf could not count it
    unit: str = ""
    place: str = ""
    is_thread: bool = False
    interval: float | None = None
    share: float = 100.0  # the percentage of the time for which it had a hardware counter
    spread: float = 0.0  # of repeats, as a percentage
    is_whole: bool = True  # as it was printed
    utilised: str = ""  # perf's "CPUs utilized", with its digits
    rate: tuple[str, float] | None = None  # the name and value of a ratio that perf printed beside it


@dataclass
class Report:
    title: str = WHOLE_RUN
    counts: list[Count] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)  # the footer
    started: datetime | None = None  # to the second; perf writes it only with -o


def recognises(text: str) -> bool:
    lines = _lines(text)
    return _is_text(lines) or '"counter-value"' in text or bool(_separator(lines))


def reports(source: str, text: str) -> list[Report]:
    lines = _lines(text)
    if _is_text(lines):
        return _from_text(source, lines)
    found = [Report()]
    for count in _from_json(source, lines) if '"counter-value"' in text else _from_cells(source, lines):
        if isinstance(count, Count):
            found[-1].counts.append(count)
        else:
            found.append(count)
    return [part for report in found if report.counts for part in _separated(report)]


def _separated(report: Report) -> list[Report]:
    """On standard error, -x and -j put nothing between reports. They show as every count coming equally often.

    The lines of ranks that end together may be mixed, so the n-th of each count goes to the n-th report.
    """
    alike: dict[tuple[str, str, float | None], list[Count]] = defaultdict(list)
    for count in report.counts:
        alike[count.event, count.place, count.interval].append(count)
    repeats = {len(counts) for counts in alike.values()}
    if len(repeats) > 1 or repeats == {1}:
        return [report]
    return [Report(counts=list(counts)) for counts in zip(*alike.values(), strict=True)]


def _start_time(line: str) -> datetime | None:
    if found := _STARTED.match(line):
        month, day, hour, minute, second, year = found.groups()
        with suppress(ValueError):
            return datetime(int(year), _MONTHS.index(month) + 1, int(day), int(hour), int(minute), int(second))
    return None


def _rate_in(text: str) -> tuple[str, float] | None:
    found = _RATE.search(text)
    return (found[2], decimal(found[1])) if found else None


def _lines(text: str) -> list[str]:
    lines = unicodedata.normalize("NFKC", text).split("\n")  # one kind of space, whatever the locale
    return [line if len(line) < _LONGEST else line[:_LONGEST] + "…" for line in lines]


def _bare(line: str) -> str:
    """Without the quotes and padding that a spreadsheet or an editor adds."""
    return re.sub(r" *([,;\t|]) *", r"\1", line.replace('"', ""))


def _is_text(lines: list[str]) -> bool:
    return any(_TITLE.search(line) or _INTERVAL_TITLE.match(line) for line in lines)


def _grouped(text: str) -> float:
    """Perf prints 0, 2 or 6 decimals, so a mark before exactly three digits is one of thousands, in any locale."""
    if text.startswith("<"):
        return math.nan
    *groups, last = re.split(r"\D", text)
    return float("".join(groups) + "." * (len(last) != 3 and bool(groups)) + last)


def _unreadable(source: str, number: int, line: str) -> PamelaError:
    return PamelaError(
        f"{source}, line {number}: expected a count and its event, not {quote(line.strip())}.",
        "Keep the program's own output out of the report, with perf stat -o FILE.",
    )


def _from_text(source: str, lines: list[str]) -> list[Report]:
    found: list[Report] = []
    in_intervals = False
    started = None
    for number, line in enumerate(lines, 1):
        if title := _TITLE.search(line):
            if in_intervals:  # --summary adds them up itself
                started = found.pop().started
            found.append(Report(title[1].removeprefix("'").removesuffix("'"), started=started))
            in_intervals, started = False, None
        elif _INTERVAL_TITLE.match(line):
            found += [] if in_intervals else [Report(started=started)]
            in_intervals, started = True, None
        elif line.startswith("# started on"):
            in_intervals, started = False, _start_time(line)
        elif found and (footer := _FOOTER.match(line)):
            found[-1].seconds[footer[2].lower()] = decimal(footer[1])
        elif found and not found[-1].seconds:
            _add_text_line(found[-1], line, in_intervals, source, number)
    if in_intervals and lines[-1].strip():
        raise truncated(source, "the last interval's line to end")
    if any("time elapsed" not in each.seconds and not any(c.interval for c in each.counts) for each in found):
        raise truncated(source, "perf's line 'seconds time elapsed' after the counts")
    return found


def _add_text_line(report: Report, line: str, in_intervals: bool, source: str, number: int) -> None:
    row = _TEXT_ROW.fullmatch(line)
    if row and bool(row["interval"]) == in_intervals:
        place = row["cpu"] or row["cpus"] or row["thread"] or ""
        count = Count(row["event"], _grouped(row["value"]), row["unit"] or row["old_unit"] or "", place)
        if unit := re.match(r"\[([a-z]\w*)\]", row["rest"] or ""):
            count.event = f"{unit[1]}/{count.event}/"
        count.event += f" {row['cgroup']}" if row["cgroup"] else ""
        count.is_thread, count.interval = bool(row["thread"]), decimal(row["interval"]) if in_intervals else None
        count.is_whole = not re.search(r"[.,]\d{6}$", row["value"])
        count.rate = _rate_in(row["rest"] or "")
        report.counts.append(count)
    elif not in_intervals and re.match(r"\s*(?:<not|\d(?![\d.,]* \([-+]))", line):  # but not a row of --table
        raise _unreadable(source, number, line)
    elif not re.match(rf"\s*(?:{_STAMP}\s+)?#.*(?:stalled|\+-)", line):  # a second metric takes the row's ending
        return
    if report.counts and (share := _SHARE.search(line)):
        report.counts[-1].share = decimal(share[1])
    if report.counts and (spread := _SPREAD.search(line)):
        report.counts[-1].spread = decimal(spread[1])


def _cells_pattern(separator: str) -> re.Pattern[str]:
    """Splitting would fail: a decimal comma is not quoted, and nor is a comma in a raw event.

    Perf never prints three decimals, so such a count had its thousands marked by some other program.
    """
    s = re.escape(separator)
    return re.compile(
        rf" *+(?:(?:(?P<interval>{_STAMP})|summary){s})?"
        rf"(?:(?P<cpu>CPU\d+){s}|(?P<cpus>{_GROUP_OF_CPUS}){s}\d+{s}|(?P<thread>[^{s}]{{1,30}}-\d+){s})?"
        rf"(?P<value>{_ABSENT}|(?!\d+[.,]\d{{3}}{s}){_DECIMAL}){s}(?P<unit>[A-Za-z]*){s}"
        rf"(?P<event>[\w.-]+/[^/]*/\w*|[A-Za-z_][^{s}]*(?::[a-zA-Z]\w*)?)(?:{s}(?P<cgroup>[A-Za-z/][^{s}]*))?"
        rf"(?:{s}(?P<spread>{_DECIMAL})%)?{s}\d+{s}(?P<share>(?:100|[1-9]?\d)(?:[.,]\d\d|\.\d)?)"
        rf"(?:{s}(?P<late_spread>{_DECIMAL})%)?(?:{s}(?P<utilised>{_DECIMAL}){s}CPUs +(?:CPUs_)?utilized.*|{s}.*| *)"
    )


def _separator(lines: list[str]) -> str:
    ends = list(map(_bare, lines[:200] + lines[-200:]))
    matches = {each: sum(map(bool, map(_cells_pattern(each).fullmatch, ends))) for each in _SEPARATORS}
    return max(matches, key=matches.__getitem__) if any(matches.values()) else ""


def _from_cells(source: str, lines: list[str]) -> Iterator[Count | Report]:
    """Yield the counts, and an empty report wherever another starts."""
    separator = _separator(lines)
    pattern, s = _cells_pattern(separator), re.escape(separator)
    like_a_row = re.compile(rf"[^{s}]{s}[^{s}\d]*{s}[A-Za-z][^{s}]*{s}(?:[\d.,]+%{s})?\d+{s}\d+[.,]\d\d")
    for number, line in enumerate(lines, 1):
        if line.startswith("# started on"):
            yield Report(started=_start_time(line))
        elif row := pattern.fullmatch(line := _bare(line)):
            if number == len(lines) and row.end("share") == row.end() and len(row["share"]) < 5:
                raise truncated(source, f"line {number} to give the share of the time that was counted")
            yield Count(
                " ".join(filter(None, (row["event"], row["cgroup"]))),
                math.nan if row["value"].startswith("<") else decimal(row["value"]),
                row["unit"],
                row["cpu"] or row["cpus"] or row["thread"] or "",
                bool(row["thread"]),
                decimal(row["interval"]) if row["interval"] else None,
                decimal(row["share"]),
                decimal(row["spread"] or row["late_spread"] or "0"),
                row["value"].isdecimal(),
                row["utilised"] or "",
                _rate_in(line[row.end("share") :]),
            )
        elif number == len(lines) and re.match(r"\s*(?:[\d<]|CPU|[SN]\d)", line):
            raise truncated(source, f"line {number} to have a count, its unit, its event and its running time")
        elif like_a_row.search(line) or re.match(rf"(?:{_ABSENT}|{_DECIMAL}){s}(?:msec|ns)?{s}[A-Za-z]", line):
            raise _unreadable(source, number, line)


def _from_json(source: str, lines: list[str]) -> Iterator[Count | Report]:
    """Perf's JSON is not always valid: some versions write decimal commas, or leave an object open."""
    for number, line in enumerate(lines, 1):
        if line.startswith("# started on"):
            yield Report(started=_start_time(line))
        elif number == len(lines) and line.startswith("{") and not line.rstrip().endswith("}"):
            raise truncated(source, f"the object on line {number} to close")
        elif (counts := line.count('"counter-value"')) > 1 or (counts and "{" not in line):
            raise PamelaError(
                f"{source}, line {number}: expected one object on each line, as perf stat -j writes them.",
                "Give the file as perf wrote it, and not as an array or indented.",
            )
        elif counts:
            try:
                yield _json_count({key: text.strip() or bare for key, text, bare in _JSON_FIELD.findall(line)})
            except (KeyError, ValueError):
                raise _unreadable(source, number, line) from None


def _json_count(fields: dict[str, str]) -> Count:
    value = fields["counter-value"]
    count = Count(
        " ".join(filter(None, (fields["event"], fields.get("cgroup")))),
        math.nan if value.startswith("<") else _amount(value),
        fields.get("unit", ""),
        next((f"{key} {fields[key]}" for key in _JSON_PLACES if key in fields), ""),
        "thread" in fields,
        _amount(fields["interval"]) if "interval" in fields else None,
        # Perf itself may print nan for these, where it counted nothing.
        decimal(fields.get("pcnt-running", "100")),
        decimal(fields.get("variance", "0")),
        not re.search(r"[.,]0*[1-9]", value),
    )
    count.rate = _rate_in(f"{fields.get('metric-value')} {fields.get('metric-unit')}")
    if re.search("CPUs.utilized", fields.get("metric-unit", "")):
        with suppress(KeyError, ValueError):  # perf's metrics can be nan, inf or "none"
            _amount(fields["metric-value"])
            count.utilised = fields["metric-value"]
    return count


def _amount(text: str) -> float:
    if not 0 <= (value := decimal(text)) < math.inf:
        raise ValueError
    return value
