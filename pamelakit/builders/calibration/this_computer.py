"""Runs the probe on this computer, and makes results of its samples."""

import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence

from tqdm.auto import tqdm

from pamelakit._util import system_limits
from pamelakit.builders.calibration import memory, probe
from pamelakit.builders.calibration.notes import THIS_COMPUTER, NoteCollector
from pamelakit.builders.calibration.probe import Sample
from pamelakit.builders.calibration.results import Flops, Messages, Result, Triad
from pamelakit.builders.calibration.values import ParameterValue
from pamelakit.errors import PamelaError

SAMPLE_SECONDS = 0.5  # several of the periods over which a container's quota is counted
_TIMES_CACHE = 4  # STREAM's own rule for the size of its arrays
# These values are judgements.
FOOTPRINT = 1e9  # bytes, the least for STREAM's arrays if there is room
_SHARE_OF_FREE_MEMORY = 1 / 3  # which leaves room for the user's other work
_FAIR_SHARE = 0.85  # of the cores' time. With less, other work was in the way.
_SPARE_MATRICES = 4  # beyond the product of each core: the two operands, and BLAS's buffers

_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


def measure(cores: int | None, with_messages: bool, notes: NoteCollector) -> tuple[list[Result], ParameterValue]:
    """Return the results on so many cores, or on all that this process may use, and the number of those cores."""
    node_size = _node_size(cores)
    cores = int(node_size.value)
    sizes = probe.SIZES if with_messages else ()
    footprint = _footprint(cores)
    total = probe.sample_count(cores, sizes)
    repeats: dict[tuple[str, int], list[Sample]] = defaultdict(list)
    for row in tqdm(_samples(cores, footprint, sizes), "Measuring this computer", total, leave=False):
        sample = Sample(*row)
        repeats[sample.kind, sample.setting].append(sample)

    # Other work only ever slows a sample, so the best of each kind counts.
    results: list[Result] = []
    if sizes:
        times = tuple(min(repeats.pop((probe.MESSAGE, size))).value for size in sizes)
        results.append(Messages(file=THIS_COMPUTER, sizes=sizes, times=times, local=True))
        notes.add(
            "Messages were timed through pipes between Python processes. MPI's shared memory is often ten times "
            "faster, so for an MPI program, calibrate from osu_latency."
        )
    notes.add(f"Above P = {cores}, processes run on further computers like this one, over an assumed network.")
    best_rates = [max(samples) for samples in repeats.values()]
    results += [_rate_as_result(sample, footprint) for sample in best_rates]
    share = min(sample.core_share for sample in best_rates)
    if share < _FAIR_SHARE:
        notes.add(
            f"The measurement got only {share:.0%} of its cores' time, so the rates are too low. Repeat it when the "
            "computer is idle."
        )
    return results, node_size


def _node_size(cores: int | None) -> ParameterValue:
    allowed = system_limits.cores()
    if not cores:
        return ParameterValue(allowed, "from the cores that the measuring process could use")
    if cores > allowed:
        remedy = f"Leave out cores. For a larger computer, bind cores_per_node={cores} on the result."
        raise PamelaError(f"Cannot measure {cores} cores, as this process may use only {allowed}.", remedy)
    return ParameterValue(cores, "given")


def _footprint(cores: int) -> int:
    """Return the bytes of STREAM's arrays. Refuse if there is no room even for the matrices."""
    room = system_limits.free_memory() * _SHARE_OF_FREE_MEMORY
    if room < probe.MATRIX_BYTES * (cores + _SPARE_MATRICES):
        raise PamelaError(
            "Too little memory is free to measure this computer.", "Free some memory, or give fewer cores."
        )
    wanted = max(FOOTPRINT, _TIMES_CACHE * memory.CACHE_BYTES_PER_CORE * cores)
    return int(min(wanted, room))


def _rate_as_result(sample: Sample, footprint: int) -> Flops | Triad:
    threads = sample.setting
    if sample.kind == probe.FLOPS:
        return Flops(
            file=THIS_COMPUTER, job=1, threads=threads, threads_known=True, rate=sample.value, order=probe.ORDER
        )
    return Triad(file=THIS_COMPUTER, job=1, threads=threads, rate=sample.value, footprint=footprint)


def _samples(cores: int, footprint: int, sizes: Sequence[int]) -> Iterator[tuple[str, int, float, float]]:
    """Run the probe, and yield the fields of each sample as it is made."""
    # -P keeps the probe's neighbours, whose names are common ones, off its path.
    command = [sys.executable, "-P", probe.__file__, json.dumps([cores, footprint, sizes, SAMPLE_SECONDS])]
    environment = os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    with (
        tempfile.TemporaryFile("w+", errors="replace") as errors,
        subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors
        ) as run,
    ):
        try:
            yield from map(json.loads, run.stdout or ())
            run.wait()
        finally:
            run.kill()  # This matters after an interrupt. The echoing process ends with its pipe.
        if run.returncode:
            errors.seek(0)
            lines = errors.read().splitlines() or [f"it ended with status {run.returncode}"]
            raise PamelaError(
                f"Measuring this computer failed: {lines[-1]}.",
                "Try fewer cores, or calibrate from the output of benchmarks.",
            )
