"""Score-P's CUBE profiles, through pycubexr."""

import re
import struct
import tarfile
import zlib
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from xml.etree.ElementTree import ParseError

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pycubexr.classes import CNode, MetricValues
from pycubexr.utils.custom_tarinfo import TarInfoWithoutCheck
from pycubexr.utils.exceptions import CorruptIndexError, MissingMetricError, UnsupportedMetricFormatError

from pamelakit._util import warning_state
from pamelakit._util.wording import counted, some
from pamelakit.errors import DeclinedError, PamelaError
from pamelakit.notes import Note, Notes
from pamelakit.profiles.counts import Counts, standard_from, tabulate
from pamelakit.profiles.formats.cube_archive import Archive, open_anchor
from pamelakit.profiles.note_kinds import ProfileNote

_MOST_CELLS = 20_000_000  # call paths times locations, so that one metric's doubles take 160 MB
_MOST_BYTES_PER_CELL = 16
_LARGEST_ANCHOR = 200 * 10**6
_EVENT_SUMS = {
    "calls": ["visits"],
    "time": ["time"],
    "instructions": ["PAPI_TOT_INS", "instructions"],
    "cycles": ["PAPI_TOT_CYC", "cycles", "cpu-cycles"],
    "l1_accesses": ["PAPI_L1_DCA", "PAPI_LST_INS", "PAPI_LD_INS + PAPI_SR_INS"],
    "l1_misses": ["PAPI_L1_DCM"],
    "llc_accesses": ["PAPI_L3_TCA", "cache-references"],
    "llc_misses": ["PAPI_L3_TCM", "cache-misses"],
    "branches": ["PAPI_BR_INS", "PAPI_BR_CN", "branches", "branch-instructions"],
    "branch_misses": ["PAPI_BR_MSP", "branch-misses"],
    "flops": ["PAPI_DP_OPS + PAPI_SP_OPS", "PAPI_FP_OPS", "PAPI_DP_OPS", "PAPI_SP_OPS"],
    "context_switches": ["ru_nvcsw + ru_nivcsw"],
}
_ADDITIVE = re.compile(r"DOUBLE|FLOAT|[A-Z ]*INT(?:EGER|\d*)")
# This is all that the library lets out on a damaged file: it checks with assert, and trusts the XML's shape.
_DAMAGE = (
    tarfile.TarError,
    ParseError,
    CorruptIndexError,
    UnsupportedMetricFormatError,
    struct.error,
    zlib.error,
    EOFError,
    OSError,
    AssertionError,
    AttributeError,
    LookupError,
    TypeError,
    ValueError,
    OverflowError,
)

Matrix = NDArray[np.float64]  # a row for each call path, and a column for each location


def recognises(head: bytes) -> bool:
    """Return whether this starts a tar archive, by its magic word or by the name of one of CUBE's members."""
    return head[257:262] == b"ustar" or bool(re.match(rb"(?:anchor\.xml|\d+\.(?:data|index))\0", head))


def file_in(folder: Path) -> Path | None:
    """Return the profile in a folder that Score-P wrote, or None if it has none."""
    files = sorted(file for file in folder.glob("*.cubex") if not file.name.startswith("."))
    files = [file for file in files if file.name == "profile.cubex"] or files
    if len(files) > 1:
        message = f"{folder} holds several CUBE profiles: {some(file.name for file in files)}."
        raise PamelaError(message, "Keep or name one.")
    return files[0] if files else None


def read(path: Path) -> Counts:
    """Return the metrics of each region on each thread, added over its call paths."""
    try:
        with warning_state.filtered("ignore", "Detected invalid checksum"):  # CubeWriter 4.8 always writes them so.
            _check_archive(path)
            with Archive(path) as cube:
                return _counts(path, cube)
    except RecursionError:
        raise DeclinedError(f"{path} has call paths that are nested too deeply.", "Filter out the recursion.") from None
    except _DAMAGE as error:
        raise PamelaError(
            f"{path} is truncated, damaged or of a kind that is not read: expected a CUBE 4 archive with anchor.xml, "
            f"one call tree and the metric 'time' ({type(error).__name__}: {str(error)[:100]}).",
            "Use profile.cubex as Score-P wrote it. If it has several call trees, keep one with cube_cut -r.",
        ) from None


def _check_archive(path: Path) -> None:
    """Refuse an archive that is cut short or too large, before the library loads any of it."""
    with tarfile.open(path, tarinfo=TarInfoWithoutCheck) as archive:
        for member in archive:
            if member.size > _MOST_BYTES_PER_CELL * _MOST_CELLS:
                raise _too_large(path)
        # Score-P writes the anchor last. Elsewhere, only the closing block shows that no metric was cut off.
        if archive.getnames()[-1:] != ["anchor.xml"]:
            archive.fileobj.seek(archive.offset)
            if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise EOFError("the archive has no end")
        anchor = open_anchor(archive)
        while anchor.read(2**20):
            if anchor.tell() > _LARGEST_ANCHOR:
                raise _too_large(path)


def _too_large(path: Path) -> DeclinedError:
    return DeclinedError(
        f"{path} is past the limit of {_MOST_CELLS:,} call paths times locations, or of 200 MB of definitions.",
        "Filter out small regions, or keep a part with cube_cut.",
    )


def _counts(path: Path, cube: Archive) -> Counts:
    """Decode each metric that can be added up. Only `time` is needed, so any other that fails is left out."""
    nodes = cube.all_cnodes()
    locations = _location_names(cube)
    if len(nodes) * len(locations) > _MOST_CELLS:
        raise _too_large(path)
    tree = _CallTree(nodes)
    is_thread = [name is not None for name in locations]
    columns = {}
    inclusive = None
    not_additive = []
    undecoded = []
    for metric in cube.all_metrics():
        if not _ADDITIVE.fullmatch(metric.data_type):
            if metric.name not in ("min_time", "max_time"):  # Every profile has these two.
                not_additive.append(metric.name)
            continue
        try:
            values = tree.exclusive(cube.get_metric_values(metric, cache=False))[:, is_thread]
        except MissingMetricError:
            continue
        except _DAMAGE:
            if metric.name == "time":
                raise
            undecoded.append(metric.name)
            continue
        columns[metric.name] = tree.by_region(values)
        if metric.name == "time":
            inclusive = tree.by_region(tree.outermost_inclusive(values))
    if inclusive is None:
        raise ValueError("no values of the metric 'time'")
    index = pd.MultiIndex.from_product([tree.regions, [name for name in locations if name]])
    events = pd.DataFrame(columns, index)
    standard = standard_from(events, _EVENT_SUMS) | {"inclusive": pd.Series(inclusive, index)}
    notes = _left_out_notes(not_additive, undecoded, cube.derived) + _coverage_notes(columns, is_thread.count(False))
    return Counts("CUBE", tabulate(events, standard), notes)


def _left_out_notes(not_additive: list[str], undecoded: list[str], derived: list[str]) -> Notes:
    """Return a note for each kind of metric that the file has and the table lacks."""
    reasons = {
        "Metrics that cannot be added up were left out": not_additive,
        "Metrics whose values could not be decoded were left out": undecoded,
        "Derived metrics were left out": derived,
    }
    return tuple(
        Note(ProfileNote.NOT_MEASURED, f"{reason}: {some(names)}.", about=names)
        for reason, names in reasons.items()
        if names
    )


def _coverage_notes(metrics: Collection[str], other_locations: int) -> Notes:
    """Return the notes on locations and on flops that the totals lack."""
    notes = []
    if other_locations:
        text = f"{counted(other_locations, 'location', 'is', 'are')} left out, because only CPU threads are read."
        notes.append(Note(ProfileNote.PARTIAL_COVERAGE, text, amount=other_locations))
    if "PAPI_FP_OPS" not in metrics and ("PAPI_DP_OPS" in metrics) != ("PAPI_SP_OPS" in metrics):
        text = "Only one precision of floating-point operations was counted, so the flops may be too low."
        notes.append(Note(ProfileNote.PARTIAL_FLOPS, text, about=["flops"]))
    return tuple(notes)


def _location_names(cube: Archive) -> list[str | None]:
    """Return a name for each location, in the order of the data. A GPU's stream or a holder of metrics has None."""
    name_of_id: dict[int, str | None] = {}
    for process in cube.processes():
        name_of_id |= dict.fromkeys(location.id for location in process.all_locations())
        threads = [each for each in process.all_locations() if "thread" in (each.type or "thread").lower()]
        for thread in threads:
            label = f"rank {process.rank}"
            if len(threads) > 1:
                label += f" thread {thread.rank}"
            name_of_id[thread.id] = label
    uses = Counter(name_of_id.values())
    names = []
    for number, name in sorted(name_of_id.items()):
        if name and uses[name] > 1:
            name += f" ({number})"
        names.append(name)
    return names


class _CallTree:
    """The call paths of a profile. Each has a row in a matrix, and a parent's row comes before its children's."""

    def __init__(self, nodes: list[CNode]) -> None:
        self.row = {node.id: row for row, node in enumerate(nodes)}
        self.edges = [(self.row[node.id], self.row[node.parent.id]) for node in nodes if node.parent]
        self.codes, self.regions = pd.factorize(pd.Series([node.region.name or "???" for node in nodes]))
        callers: list[frozenset[int]] = [frozenset()] * len(nodes)
        for child, parent in self.edges:
            callers[child] = callers[parent] | {self.codes[parent]}
        self.is_outermost = np.array([code not in above for code, above in zip(self.codes, callers, strict=True)])

    def exclusive(self, stored: MetricValues) -> Matrix:
        """Return a metric's values without those of callees. A call path that the file leaves out has the value 0."""
        matrix = np.zeros((len(self.row), stored.num_locations()))
        matrix[[self.row[node] for node in stored.cnode_indices]] = np.reshape(stored.values, (-1, matrix.shape[1]))
        if not np.isfinite(matrix).all():
            raise ValueError(f"{stored.metric.name} is not finite")
        if stored.metric.metric_type != "INCLUSIVE":
            return matrix
        for child, parent in self.edges:  # In this order a child still holds its inclusive value when it is subtracted.
            matrix[parent] -= matrix[child]
        return np.maximum(matrix, 0)  # Rounding, or counters that were read a moment apart, can leave less.

    def outermost_inclusive(self, exclusive: Matrix) -> Matrix:
        """Return the values with those of callees. They are 0 within a recursion, which would otherwise count twice."""
        matrix = exclusive.copy()
        for child, parent in reversed(self.edges):
            matrix[parent] += matrix[child]
        return np.where(self.is_outermost[:, None], matrix, 0)

    def by_region(self, matrix: Matrix) -> Matrix:
        """Add up each region's call paths, and return a flat array in order of region and then of location."""
        totals = np.zeros((len(self.regions), matrix.shape[1]))
        np.add.at(totals, self.codes, matrix)
        return totals.ravel()
