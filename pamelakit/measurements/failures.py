"""The ways in which a table says that a run failed. Such a run has a time, but not the program's."""

import re
import warnings
from collections.abc import Callable, Mapping

from pamelakit.tables import hints
from pamelakit.tables.table import GAPS, OptionError, Options, Table, quote
from pamelakit.tables.units import spaced

# These match the names of columns, as lower-case words.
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
_NAMES = (_STATUS, _EXIT_CODE, _PERHAPS_EXIT_CODE, _SUCCESS, _FAILURE, _ERROR_TEXT, _NOTES, _REASON, _FAILURE_COUNT)

# These match cells, in lower case.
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
_CLEAN_EXITS = {"0", "0:0"}
# `rc` may be a cut-off radius. With no 0 in the column, only the codes of errors, timeouts and signals show otherwise.
_USUAL_CODE = re.compile(r"1|2|12[4-9]|13\d|14[0-3]|255|-\d\d?")
_HTTP_SUCCESS = re.compile(r"2\d\d")

_MOST_PLACES_NAMED = 9

_FailureTest = Callable[[str], object]  # Its result is true for a cell that marks a failure.


def finished_rows(table: Table, targets: Mapping[int, str], options: Options) -> list[int]:
    """Return the rows that are not marked as failed. One that is gives an error, unless the caller skips them."""
    column_of_mark: dict[int, int] = {}
    for index, name in enumerate(table.header):
        without_brackets = re.sub(r"(?<=\w) ?\([^()]*\)$", "", targets.get(index, name))
        for row in _marked_rows(table, index, spaced(without_brackets), is_experiment=bool(options.response)):
            column_of_mark.setdefault(row, index)
    kept = [row for row in range(len(table.rows)) if row not in column_of_mark]
    failed = sorted(column_of_mark)
    if not failed:
        return kept
    first = failed[0]
    name = quote(table.header[column_of_mark[first]])
    mark = table.rows[first][column_of_mark[first]]
    message = f"this run did not finish: its {name} is {'blank' if mark == '' else quote(mark)}."
    if not kept:
        remedy = f"No run here finished, so time them again. If {name} means something else, rename that column."
        raise table.error(first, message, remedy)
    if not options.skips_failed:
        remedy = f"Remove the runs that failed, or pass failed='skip'. If {name} means something else, rename it."
        raise OptionError(f"{table.place(first)}: {message}", remedy, hint=hints.FAILED)
    places = [table.places[row] for row in failed[:_MOST_PLACES_NAMED]]
    if len(failed) > len(places):
        places.append("...")
    message = f"{table.source}: runs that failed or have not ended are left out: {', '.join(places)}."
    warnings.warn(message, stacklevel=6)
    return kept


def is_bad_status(text: str) -> bool:
    """Return whether a status starts with a known word for a run that failed or has not ended."""
    return bool(_BAD_STATUS.match(text.lower()))


def is_bad_exit_code(text: str) -> bool:
    """Return whether this is an exit code, with or without Slurm's signal, and is not all zeros."""
    return bool(_CODE.fullmatch(text) and text.strip("0:"))


def _marked_rows(table: Table, index: int, name: str, is_experiment: bool) -> list[int]:
    """Return the rows that one column marks as failed. `name` is its name as lower-case words."""
    if not any(pattern.fullmatch(name) for pattern in _NAMES):
        return []
    cells = [str(cell).lower().removesuffix(".0") for cell in table.column(index)]
    if name == "status" and set(cells) - _NOTHING == {"0", "1"}:
        raise table.error(
            cells.index("1"),
            f"a {quote(table.header[index])} of 1 could mean that the run failed, or that it succeeded.",
            "Rename that column to 'exit code' for the first, or to 'success' for the second.",
        )
    has_failed = _failure_test(name, set(cells), is_experiment)
    return [row for row, cell in enumerate(cells) if has_failed(cell)]


def _failure_test(name: str, cells: set[str], is_experiment: bool) -> _FailureTest:
    """Return the test for one cell, by what the column's name and all its cells show it to be.

    In an experiment a column may be a factor, such as `timeout` with the levels yes and no. So there, flags and
    counts mark no failure.
    """
    values = cells - _NOTHING
    is_yes_or_no = values <= _YES | _NO
    is_a_flag = is_yes_or_no and not is_experiment
    if name == "check" and is_yes_or_no:  # That says whether the result was checked.
        return lambda cell: False
    if _holds_exit_codes(name, values, is_experiment):
        # A run that died left no code. A `signal`, though, is blank for a run that got none.
        blanks = GAPS if values & _CLEAN_EXITS and name != "signal" else set()
        return lambda cell: cell in blanks or is_bad_exit_code(cell) or is_bad_status(cell)
    if _STATUS.fullmatch(name):
        return _status_test(name, cells, is_experiment)
    if is_a_flag and _SUCCESS.fullmatch(name):
        marks = _NO | GAPS if cells & _YES else _NO
        return lambda cell: cell in marks
    if _FAILURE_COUNT.fullmatch(name) and all(map(str.isdecimal, values)) and not is_experiment:
        return is_bad_exit_code
    if _REASON.fullmatch(name):
        return lambda cell: _LIMIT.match(cell) or _PLAIN_FAILURE.match(cell)
    if is_a_flag and _FAILURE.fullmatch(name):
        return lambda cell: cell in _YES
    if name == "failed":
        return _is_grid_engine_failure
    if _ERROR_TEXT.fullmatch(name):
        return _is_an_error_message
    if _SUCCESS.fullmatch(name):
        return lambda cell: _PLAIN_FAILURE.match(cell) or is_bad_status(cell)
    return _PLAIN_FAILURE.match


def _holds_exit_codes(name: str, values: set[str], is_experiment: bool) -> bool:
    """Return whether a column holds exit codes. Under a name that may mean something else, its values must show it."""
    if _EXIT_CODE.fullmatch(name):
        return True
    if _PERHAPS_EXIT_CODE.fullmatch(name) and values & _CLEAN_EXITS:
        return True
    return name in ("rc", "ret") and not is_experiment and all(map(_USUAL_CODE.fullmatch, values))


def _status_test(name: str, cells: set[str], is_experiment: bool) -> _FailureTest:
    """Return the test for a column such as `status` or `result`, which holds words or HTTP's codes."""
    values = cells - _NOTHING
    if name == "status" and any(map(_HTTP_SUCCESS.fullmatch, values)):
        return lambda cell: not _HTTP_SUCCESS.fullmatch(cell)
    # A 'power state' may be 'normal' or 'turbo', and neither says how the run ended.
    states_success = not name.endswith(" state") and any(map(_GOOD_STATUS.match, cells - {"0"}))
    if states_success and not is_experiment:
        return lambda cell: not _GOOD_STATUS.match(cell)
    # A run that died left no status, so beside one that says ok a blank is no level of a factor either.
    blanks = GAPS if states_success else set()
    # CA is Slurm's code for a cancelled job, but beside TX it is a place.
    has_short_codes = name in ("status", "state", "st") and all(
        len(each) == 1 or is_bad_status(each) for each in values
    )
    return lambda cell: cell in blanks or (is_bad_status(cell) and (len(cell) > 2 or has_short_codes))


def _is_grid_engine_failure(cell: str) -> bool:
    """Return whether a cell under `failed` marks a failure. Grid Engine starts it with a code of what went wrong."""
    if _CODE.match(cell):
        return not cell.startswith("0")
    return bool(_PLAIN_FAILURE.match(cell))


def _is_an_error_message(cell: str) -> bool:
    """Return whether a cell under `error` has words. A number there is the error of the result."""
    return cell not in _NOTHING | _NO and bool(re.search(r"[^\W\d_]{3}", cell))
