"""Reads McCalpin's STREAM, in C or Fortran, with or without OpenMP and MPI."""

import re
from collections.abc import Iterator

from pamelakit.builders.calibration.formats.rows import FAILED, NUMBER, number_after, sections
from pamelakit.builders.calibration.notes import NoteCollector
from pamelakit.builders.calibration.results import Result, Triad

COPIES = "copies of STREAM that ran side by side without MPI, because they were not synchronised"
_ARRAYS = 3
_PREFIXES = {"M": 1e6, "G": 1e9}


def read(file: str, text: str, notes: NoteCollector) -> Iterator[Result]:
    """Yield the Triad rate of one process in each run that passed its check."""
    for element_bytes, run in sections(r"^(?:This system uses|Assuming) (\d{1,2}) bytes per ", text):
        elements = number_after("Array size =", run)
        unit = re.search(r"^Function (?:Best )?Rate \(?([MG])B/s", run, re.MULTILINE)
        triad = re.search(rf"^Triad ?: ?({NUMBER}) {NUMBER} ", run, re.MULTILINE)
        if not (elements and unit and triad and float(triad[1])):
            notes.ignore("a STREAM run with no array size or no Triad rate", file)
            continue
        if "Failed Validation" in run:
            notes.ignore(FAILED, file)
            continue
        # Both MPI versions print the rate of all ranks. C prints the arrays of all ranks, and Fortran those of one.
        ranks_in_c = number_after("Data is distributed across", run)
        job = max(int(ranks_in_c or number_after("Number of processors =", run) or 1), 1)
        footprint = _ARRAYS * int(element_bytes) * elements
        if ranks_in_c:
            footprint /= job
        rate = float(triad[1]) * _PREFIXES[unit[1]]
        yield Triad(file=file, job=job, threads=_threads(run, job), rate=rate / job, footprint=footprint)


def _threads(run: str, job: int) -> int:
    """Return the threads of each process."""
    if counts := re.findall(r"Number of Threads[\w ]{0,40}= ?([1-9]\d{0,5})\b", run):
        return int(counts[-1])  # Those that were counted follow those that were requested.
    return max(run.count("Printing one line per active thread") // job, 1)  # as old versions do
