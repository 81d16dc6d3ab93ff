"""Names of columns that hold a rate, such as 'ns/day', and the period that the rate is counted over."""

import re
from decimal import Decimal

from pamelakit.tables.units import SECONDS, fold

_PERIODS = SECONDS | {"d": Decimal(86400), "day": Decimal(86400)}
_PER_PERIOD = re.compile(r"(?P<amount>.*?)(?P<per> ?/ ?|[ _-]per[ _-]?)(?P<period>[^\W\d_]+)\.?[)\]]?")
_ABBREVIATIONS = {
    "s": re.compile(r"\b(?:[kmgtp]?flops|[kmg]?lups|[kmg]?teps|[qrtf]ps|iops|[kmg]bps)\b"),
    "min": re.compile(r"\b(?:tpmc?|qpm|nopm)\b"),
    "day": re.compile(r"\b(?:s[yd]pd|ns day)\b"),  # simulated years, days and nanoseconds
}
# Where a name may hold no slash, 'ops/s' is written 'ops_s'.
_SLASH_LEFT_OUT = re.compile(r"(?<![a-z])([kmg]?ops|reqs?|requests|tokens|[kmg]i?b)_(s|sec)$")
_STATISTIC = re.compile(r"[ _]\(?(?:mean|median|avg|average|total|overall|aggregate)\)?$")
_PER_WORKER = re.compile(
    r"(?:/ ?|(?<![a-z])per[ _-]?)(?:core|cpu|gpu|device|node|rank|thread|proc|process|worker)(?![a-z])"
)
_NO_PROGRESS = re.compile(r"\b(?:errors?|faults?|misses|failures|switches|cost|price|arrivals?|offered|target|limit)\b")
# 'solve/s' is a time in seconds, as physicists write it. So before a bare slash, the word must be one that is counted.
_COUNTED = re.compile(r"[kmgtp]?(?:i?b|bit|byte|flop|ops?|lup)|req|its?|iter|msg|img|tok|txn?|step|\w{2,}[^s\W]s")
_WITHOUT_PERIOD = re.compile(r"\b(?:throughput|bandwidth|performance|perf|speed|speed ?up|fom|[kmg]ops)\b|^rate$")
_WORK = re.compile(
    r"(?:(?:total|completed|n|num) )?(?:requests|ops|operations|transactions|queries|iterations|steps|samples|tokens"
    r"|messages|events|items|frames|completed|processed)(?: (?:done|completed|processed))?"
    r"|(?:bytes|[kmg]i?b|rows|records) (?:written|read|sent|transferred|processed)|score"
)


def spaced(name: str) -> str:
    """Return a name as lower-case words, whether it joins them by capitals, underscores or spaces."""
    return " ".join(re.findall(r"[^\W_]+", fold(re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name))))


def period(name: str) -> Decimal | None:
    """Return the seconds that a rate is counted over, or None if the name does not state a rate."""
    name = name[:200]
    bare = fold(re.sub(r"(?<=[a-z])Per(?=[A-Z])", " per ", name))
    bare = _PER_WORKER.sub("", _STATISTIC.sub("", bare)).strip(" _-")
    match = _PER_PERIOD.fullmatch(_SLASH_LEFT_OUT.sub(r"\1/\2", bare))
    if not match or match["period"] not in _PERIODS:
        units = [unit for unit, pattern in _ABBREVIATIONS.items() if pattern.search(spaced(name))]
        return _PERIODS[units[0]] if units and _is_not_an_amount(name) else None
    length = _PERIODS[match["period"]]
    last_word = spaced(match["amount"]).rpartition(" ")[2]
    if last_word in _PERIODS:  # 'ns/day' is simulated time in real time, and 'hours/ns' is its inverse
        return length if _PERIODS[last_word] < length else None
    is_in_brackets = bool(re.search(r"[(\[]", match["amount"]))
    if "per" in match["per"] or is_in_brackets or (_COUNTED.fullmatch(last_word) and last_word != "times"):
        return length
    return None


def _is_not_an_amount(name: str) -> bool:
    """Plain 'flops' is as often the number of operations as their rate, and a 'target qps' is a setting."""
    return spaced(name) != "flops" and not re.search(r"\b(?:total|peak|target|offered)\b", spaced(name))


def may_be_a_rate(name: str) -> bool:
    """Tell whether a name such as 'throughput' suggests a rate, with or without its period."""
    return period(name) is not None or bool(_WITHOUT_PERIOD.search(spaced(name)))


def is_per_worker(name: str) -> bool:
    """Tell whether a rate such as 'tokens/s/GPU' is that of one worker, and not of the whole run."""
    return bool(_PER_WORKER.search(fold(re.sub(r"(?<=[a-z])Per(?=[A-Z])", " per ", name))))


def shows_progress(name: str) -> bool:
    """A rate of errors, a price or a load that was offered says nothing of how fast the work was done."""
    return not _NO_PROGRESS.search(spaced(name))


def counts_work(name: str) -> bool:
    """Tell whether a name such as 'requests' may count what a run got done."""
    return bool(_WORK.fullmatch(spaced(name)))
