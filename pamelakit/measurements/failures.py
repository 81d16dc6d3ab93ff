"""The ways in which a table says that a run failed. Such a run has a time, but not the program's."""

import re
import warnings
from collections.abc import Iterator, Mapping

from pamelakit.tables.rates import spaced
from pamelakit.tables.table import GAPS, Options, Table, quote

_STATUS = re.compile(r"(?:\w+ )?(?:status|state|outcome|verification|validation|verdict)|result|st|check|pass fail")
_SUBJECT = r"(?:(?:is|has|was|run|job|task|test|check|app|program|process|benchmark|solver|slurm|pbs|srun|mpirun) )?"
_EXIT_CODE = re.compile(
    rf"(?:\w+ ?)?exit ?(?:code|status)s?"
    rf"|{_SUBJECT}(?:(?:exit|return|ret|err|error) ?(?:code|status|val|value)s?|exit|errno)"
)
_PERHAPS_EXIT_CODE = re.compile(r"rc|ret|signal|status")
_SUCCESS = re.compile(
    rf"{_SUBJECT}(?:success|successful|succeeded|ok|pass|passed|valid|verified|correct|completed?|finished|converged)"
)
_FAILURE = re.compile(
    rf"{_SUBJECT}(?:fail|failed|failure|error|error occurred|timed? ?out|crashed|killed|aborted|cancell?ed|oom|skipped)"
)
_ERROR_TEXT = re.compile(r"error|(?:error|err|failure) (?:message|msg|reason)|exception")
_NOTES = re.compile(r"notes?|comments?|remarks?|reason|message|stderr")
_REASON = re.compile(r"termination|(?:(?:termination|stop|exit|end|kill) ?)?reason")
_FAILURE_COUNT = re.compile(
    r"(?:(?:n|num|number of|total) ?)?(?:errors|failures|fails|failed|timeouts|crashes)"
    r"|(?:error|failure|fail|timeout) count"
)

_PLAIN_FAILURE = re.compile(
    r"(?:(?:job|run) )?(?:failed|failure|crashed|crash|killed|aborted|cancell?ed|timed[ _-]?out|timeout$|oom"
    r"|seg(?:mentation)? ?fault|out[ _-]of[ _-]memory|did not finish|dnf)\b"
)
# BenchExec names the limit at which it stopped a run.
_LIMIT = re.compile(r"(?:cpu|wall)[ _-]?time|memory|files-(?:count|size)|(?:time|mem)[ _-]?limit")
# sacct lists jobs that have not ended, cuts states at 9 letters, and has a short code for each.
_BAD_STATUS = re.compile(
    r"fail|err|time[d _-]*out|cancel|kill|crash|abort|oom|out.of.me|(?:node|boot).fail|deadline|preempt|requeue|revoked"
    r"|running|pending|suspended|stopped|resizing|queued|special.exit|unsuccessful|invalid|incomplete|unfinished|diverged"
    r"|interrupt|terminated|seg(?:mentation)? ?fault|memout"
    r"|sig(?:segv|kill|term|abrt)|skip|wrong|dnf|(?:did )?not[ _](?!performed)"
    r"|(?:f|to|ca|nf|bf|dl|pr|pd|rq|no|nok|false|bad)$"
)
# There is no end to the words for failure. So beside one of these, any other status is taken for one.
_GOOD_STATUS = re.compile(
    r"(?:ok|okay|success\w*|succeeded|pass|passed|completed?|done|finished|converged|valid|verified|correct|good|normal"
    r"|optimal|solved|true|yes|cd|not performed)(?![a-z])|(?:p|0)$|[✓✔✅]"
)
# Spreadsheets save TRUE and FALSE in their own language.
_YES = {"true", "yes", "y", "t", "1", "x", "✓", "✔", "✅", "wahr", "vrai", "verdadero", "vero"}
_NO = {"false", "no", "n", "f", "0", "✗", "✘", "❌", "falsch", "faux", "falso"}
_NOTHING = {"", "-", "na", "n/a", "nan", "null", "none", "ok", "success"}
_CODE = re.compile(r"-?\d{1,9}(?::\d{1,3})?")  # Slurm adds the signal after a colon
# `rc` may be a cut-off radius. With no 0 in the column, only the codes of errors, timeouts and signals show otherwise.
_USUAL_CODE = re.compile(r"1|2|12[4-9]|13\d|14[0-3]|255|-\d\d?")
_HTTP_SUCCESS = re.compile(r"2\d\d")


def finished_rows(table: Table, targets: Mapping[int, str], options: Options) -> list[int]:
    """Return the rows that are not marked as failed. One that is gives an error, unless the caller skips them."""
    marks: dict[int, int] = {}
    for index, name in enumerate(table.header):
        without_brackets = re.sub(r"(?<=\w) ?\([^()]*\)$", "", targets.get(index, name))
        for row in _marked(table, index, spaced(without_brackets), options):
            marks.setdefault(row, index)
    kept = [row for row in range(len(table.rows)) if row not in marks]
    if not marks:
        return kept
    first = min(marks)
    name, mark = quote(table.header[marks[first]]), quote(table.rows[first][marks[first]])
    message = f"this run did not finish: its {name} is {mark}."
    if not kept:
        remedy = f"No run here finished, so time them again. If {name} means something else, rename that column."
        raise table.error(first, message, remedy)
    if not options.skips_failed:
        remedy = f"Remove the runs that failed, or pass failed='skip'. If {name} means something else, rename it."
        raise table.error(first, message, remedy)
    places = ", ".join(table.places[row] for row in sorted(marks)[:9]) + (", ..." if len(marks) > 9 else "")
    warnings.warn(f"{table.source}: runs that failed or have not ended are left out: {places}.", stacklevel=5)
    return kept


def is_bad_status(text: str) -> bool:
    return bool(_BAD_STATUS.match(text.lower()))


def is_bad_exit_code(text: str) -> bool:
    return bool(_CODE.fullmatch(text) and text.strip("0:"))


def _marked(table: Table, index: int, name: str, options: Options) -> Iterator[int]:
    """Yield the rows that one column marks as failed."""
    patterns = _STATUS, _EXIT_CODE, _PERHAPS_EXIT_CODE, _SUCCESS, _FAILURE, _ERROR_TEXT, _NOTES
    if not any(pattern.fullmatch(name) for pattern in (*patterns, _REASON, _FAILURE_COUNT)):
        return
    cells = [str(cell).lower().removesuffix(".0") for cell in table.column(index)]
    values = set(cells) - _NOTHING
    # An experiment may well have a factor called `timeout`, whose levels are yes and no.
    is_a_flag = values <= _YES | _NO and not options.response
    if name == "status" and values == {"0", "1"}:
        raise table.error(
            cells.index("1"),
            f"a {quote(table.header[index])} of 1 could mean that the run failed, or that it succeeded.",
            "Rename that column to 'exit code' for the first, or to 'success' for the second.",
        )
    has_codes = bool(_EXIT_CODE.fullmatch(name) or (_PERHAPS_EXIT_CODE.fullmatch(name) and values & {"0", "0:0"}))
    if name in ("rc", "ret") and not options.response and all(map(_USUAL_CODE.fullmatch, values)):
        has_codes = True
    has_counts = _FAILURE_COUNT.fullmatch(name) and all(map(str.isdecimal, values)) and not options.response
    has_success = any(cell in _YES for cell in cells)
    has_http_codes = name == "status" and any(map(_HTTP_SUCCESS.fullmatch, values))
    if name == "check" and values <= _YES | _NO:  # That says whether the result was checked.
        return
    may_be_a_setting = name.endswith(" state") or options.response  # as 'power state', with 'normal' and 'turbo'
    has_good_status = not may_be_a_setting and any(_GOOD_STATUS.match(cell) for cell in cells if cell != "0")
    has_short_codes = name in ("status", "state", "st") and all(len(x) == 1 or is_bad_status(x) for x in values)
    for row, cell in enumerate(cells):
        if has_codes:
            has_failed = is_bad_exit_code(cell) or is_bad_status(cell)
        elif has_http_codes:
            has_failed = not _HTTP_SUCCESS.fullmatch(cell)
        elif _STATUS.fullmatch(name) and has_good_status:
            has_failed = cell not in _NOTHING and not _GOOD_STATUS.match(cell)
        elif _STATUS.fullmatch(name):
            has_failed = is_bad_status(cell) and (len(cell) > 2 or has_short_codes)
        elif is_a_flag and _SUCCESS.fullmatch(name):
            has_failed = cell in _NO or (has_success and cell in GAPS)
        elif has_counts:
            has_failed = is_bad_exit_code(cell)
        elif _REASON.fullmatch(name):
            has_failed = bool(_LIMIT.match(cell) or _PLAIN_FAILURE.match(cell))
        elif is_a_flag and _FAILURE.fullmatch(name):
            has_failed = cell in _YES
        elif name == "failed" and _CODE.match(cell):  # Grid Engine's code of what went wrong
            has_failed = not cell.startswith("0")
        elif _ERROR_TEXT.fullmatch(name):  # A number there is the error of the result.
            has_failed = cell not in _NOTHING | _NO and bool(re.search(r"[^\W\d_]{3}", cell))
        else:
            has_failed = bool(_PLAIN_FAILURE.match(cell)) or (bool(_SUCCESS.fullmatch(name)) and is_bad_status(cell))
        if has_failed:
            yield row
