"""Makes a machine from benchmarks."""

from collections.abc import Mapping
from typing import Literal

from pamelakit._util.paths import PathNames
from pamelakit.api.model import Model, parse
from pamelakit.builders.calibration import options
from pamelakit.builders.calibration.machine import calibrated_text


def calibrate(
    *files: PathNames,
    cores: int | None = None,
    ranks: int | Mapping[str, int] | None = None,
    ranks_per_node: int | Mapping[str, int] | None = None,
    threads: int | Mapping[str, int] | None = None,
    within_node: PathNames = (),
    between_nodes: PathNames = (),
    figures: Mapping[str, float | tuple[float, str]] | None = None,
    family: Literal["cluster", "gpu_cluster"] | None = None,
    name: str | None = None,
) -> Model:
    """Make a cluster from the output of OSU, IMB, STREAM, HPCC, HPL, nccl-tests and rccl-tests, or from this computer.

    The keywords say how the benchmarks were run. An error asks for one if the result depends on it. `ranks`,
    `ranks_per_node` and `threads` take one number for all files, or one for each name or pattern, as in {"*np64*": 64}.

    Parameters
    ----------
    *files : str, path, or list of them
        Files, folders or patterns. A file is recognised by its content. With none, this computer is measured.
    cores : int, optional
        The cores of one node, or its GPUs if the runs timed those. By default they are the most that a run shows.
    ranks : int or dict, optional
        The ranks of OSU's collectives, which it does not print.
    ranks_per_node : int or dict, optional
        The ranks on each node of a job. By default they come from its command or its file's name, or fill the node.
    threads : int or dict, optional
        The threads of each rank of HPL, or of HPCC's DGEMM.
    within_node, between_nodes : str or list of str, optional
        The names or patterns of the files whose ping-pongs ran on one node, and on two.
    figures : dict, optional
        Figures that are known from elsewhere, such as {"latency": 2e-6}. A pair (value, "source") keeps its source.
    family : {"cluster", "gpu_cluster"}, optional
        Whether to describe the hosts or their GPUs. By default it is the GPUs if NCCL ran, or if all runs timed them.
    name : str, optional
        The machine's name in messages and plots.

    Returns
    -------
    Model
        A machine for `Model.on`. Its `notes` say what was assumed, what was ignored and what fits poorly, and its
        `source` gives the origin of each figure.

    Raises
    ------
    PamelaError
        If the files hold no usable results, if they contradict each other, or if a keyword is needed.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("job.out").write_text('''
    ... # OSU MPI Latency Test v7.4
    ... # Size       Avg Latency(us)
    ... 8                       2.00
    ... 4194304               425.43
    ... ''')
    >>> machine = pk.calibrate("job.out", cores=64, between_nodes="job.out")
    >>> round(pk.parse("process main = move(0, 64, 1GB)").on(machine).reduce().time(), 3)
    0.1
    """
    stated = options.checked_statements(ranks, ranks_per_node, threads, within_node, between_nodes)
    fixed = options.checked_figures(figures)
    if cores is not None:
        cores = options.checked_count("cores", cores)
    default_name = "calibrated" if files else "this computer"
    text = calibrated_text(files, cores, stated, fixed, options.checked_family(family))
    return parse(text, name=str(name or default_name))
