"""Names of columns that hold a rate, such as 'ns/day', and the period that the rate is counted over."""

import re
from decimal import Decimal

from pamelakit.tables.units import SECONDS, fold

_PERIODS = SECONDS | {"d": Decimal(86400), "day": Decimal(86400)}
_PER_PERIOD = re.compile(r"(?P<amount>.*?)(?P<per> ?/ ?|[ _-]per[ _-]?)(?P<period>[^\W\d_]+)\.?[)\]]?")
_PER_SECOND = re.compile(r"\b(?:[kmgtp]?flops|[kmg]?lups|[kmg]?teps|[qrtf]ps|iops|[kmg]bps)\b")
# 'solve/s' is a time in seconds, as physicists write it. So before a bare slash, the word must be one that is counted.
_COUNTED = re.compile(r"[kmgtp]?(?:i?b|bit|byte|flop|op|lup)|req|it|iter|msg|img|tok|txn?|step|\w{2,}[^s\W]s")
_WITHOUT_PERIOD = re.compile(r"\b(?:throughput|bandwidth|performance|perf|speed|speed ?up|fom)\b|^rate$")
_WORK = re.compile(
    r"(?:(?:total|completed|n|num) )?(?:requests|ops|operations|transactions|queries|iterations|steps|samples|tokens"
    r"|messages|events|items|frames|completed|processed)(?: (?:done|completed|processed))?"
)


def spaced(name: str) -> str:
    """Return a name as lower-case words, whether it joins them by capitals, underscores or spaces."""
    return " ".join(re.findall(r"[^\W_]+", fold(re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name))))


def period(name: str) -> Decimal | None:
    """Return the seconds that a rate is counted over, or None if the name does not state a rate."""
    name = name[:200]
    match = _PER_PERIOD.fullmatch(fold(re.sub(r"(?<=[a-z])Per(?=[A-Z])", " per ", name)))
    if not match or match["period"] not in _PERIODS:
        return Decimal(1) if _PER_SECOND.search(spaced(name)) and _is_not_an_amount(name) else None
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


def counts_work(name: str) -> bool:
    """Tell whether a name such as 'requests' may count what a run got done."""
    return bool(_WORK.fullmatch(spaced(name)))
