"""Units of time, and how a header or a title states one."""

import re
import unicodedata
from decimal import Decimal

_SPELLINGS = {
    "1e-9": "ns nsec nsecs nanosecond nanoseconds nanos",
    "1e-6": "us μs usec usecs μsec microsec microsecond microseconds micros",
    "1e-3": "ms msec msecs millisec millisecond milliseconds millis",
    "1": "s sec secs second seconds",
    "60": "min mins minute minutes",
    "3600": "h hr hrs hour hours",
}
SECONDS = {name: Decimal(size) for size, names in _SPELLINGS.items() for name in names.split()}
# The seconds in the last field of a clock reading: that is what 1:30 does not say by itself.
CLOCKS = {"m:ss": 1, "mm:ss": 1, "h:mm": 60, "hh:mm": 60, "h:mm:ss": 1, "hh:mm:ss": 1}
UNIT = "|".join(sorted([*SECONDS, *CLOCKS], key=len, reverse=True))
KNOWN_UNITS = "ns, us, ms, s, min, h, m:ss and h:mm"

_SUFFIX = re.compile(rf"(.*?) ?(?:[(\[] ?(?:in )?([^()\[\]]*?)\.? ?[)\]]|/ ?([^/]+)|[ _.-](?:in[ _])?({UNIT}))")
_MENTION = re.compile(
    rf"(?:\bin |[(\[]|\bunits? ?[:=]? ?)({UNIT})(?![\w=-])"
    r"|(?<!\d )\b((?:milli|micro|nano)seconds|[mμ]s|[mμun]secs?)\b"  # but '500 ms' is a remark on something else
)


def fold(text: str) -> str:
    """The spelling in which names are compared: one letter case, one kind of space and one letter mu."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def is_unit(text: str) -> bool:
    return text in SECONDS or text in CLOCKS


def split_unit(name: str) -> tuple[str, str]:
    """'Time (ms)' as 'time' and 'ms'. What stands in brackets or after a slash need not be a unit of time."""
    name = fold(name)
    match = _SUFFIX.fullmatch(name) if len(name) < 200 else None
    return (match[1].rstrip(" _,"), match[2] or match[3] or match[4] or "") if match else (name, "")


def unit_within(name: str) -> str:
    """A unit other than seconds anywhere in a name, as in 'ms_per_step' or 'solveMs'."""
    words = re.findall(r"[^\W\d_]+", fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))
    return next((word for word in words if SECONDS.get(word, 1) != 1), "")


def unit_mentioned(prose: str) -> str:
    """A unit other than seconds that a title seems to give, as in 'all times in ms'."""
    mentions = (match[1] or match[2] for match in _MENTION.finditer(fold(prose)))
    return next((unit for unit in mentions if SECONDS.get(unit, 1) != 1), "")
