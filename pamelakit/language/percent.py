"""Catches a '%' that was meant as a percentage. It starts a comment, so `5%` would silently be 5."""

import re
from decimal import Decimal

from pamelakit.errors import PamelaError, Span

_PLAIN_NUMERAL = re.compile(r"[0-9.]{1,40}([eE][+-]?[0-9]{1,3})?")
# What follows a spaced '%' when it is a percent sign: nothing, a closing mark, a parameter's range, or the real
# comment. In "% # of cores", the '#' stands for a word.
_AFTER_A_PERCENT_SIGN = re.compile(r"%(\s*$|\s*[),;}]|\s*in\s[^#%]*\w\s*%?\s*\.\.(?!\.)|\s+%\s|\s+#\s(?!of\b))")


def refuse_percentage(numeral: Span, comment: Span) -> None:
    """Raise if the '%' comment that follows this numeral touches it, or reads as its percent sign."""
    gap = numeral.source[numeral.end : comment.start]
    if not gap:
        raise percentage_error(numeral, comment)
    if "\n" not in gap and is_plain(numeral.text) and _AFTER_A_PERCENT_SIGN.match(comment.text):
        raise percentage_error(numeral, comment)


def is_plain(numeral: str) -> bool:
    """Return whether the numeral has no unit, so that it could be a percentage."""
    return _PLAIN_NUMERAL.fullmatch(numeral) is not None


def percentage_error(numeral: Span, comment: Span) -> PamelaError:
    """Return the error for a numeral and the '%' after it, with the fraction to write in their place."""
    remedy = "For a remainder write 'mod'. If a comment was meant, start it with '#'."
    if is_plain(numeral.text):
        fraction = float(Decimal(numeral.text) / 100)
        remedy = f"For {numeral.text} per cent write {fraction:.15g}. {remedy}"
    message = f"'%' starts a comment, so this would be read as {numeral.text[:40]}."
    return PamelaError(message, remedy, Span(comment.source, comment.start, comment.start + 1, comment.origin))
