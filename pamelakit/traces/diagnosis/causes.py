"""Names the region, and the location, that each group of waits is owed to."""

import numpy as np
import pandas as pd

from pamelakit.traces.diagnosis.waits import Waits
from pamelakit.traces.log import Array
from pamelakit.traces.paths import Paths
from pamelakit.traces.places import SMALL_REGIONS

_CANDIDATES = 32


def causes(paths: Paths, waits: Waits, group: Array) -> tuple[Array, Array, Array]:
    """For each group: a label, a location, and the share of the waiting that points to that location.

    The label is that of the region whose speeding up would shorten those waits the most.
    """
    if not len(group):
        return np.zeros(0, int), np.zeros(0, int), np.zeros(0)
    time = paths.log.time
    spent = pd.Series(paths.own).groupby([paths.label, paths.log.location]).sum()
    candidates = spent.groupby(level=0).max().nlargest(_CANDIDATES).index.to_numpy()
    choices = [*(paths.label == label for label in candidates), ~np.isin(paths.label, candidates)]
    counted = waits.time / (time[waits.until] - time[waits.since])
    blame = [np.bincount(group, counted * excess) for excess in paths.excesses(waits.until, waits.since, choices)]
    label = np.append(candidates, SMALL_REGIONS)[np.argmax(blame, axis=0)]
    votes = pd.Series(waits.time).groupby([group, paths.longest_stays(waits.until, waits.since, label[group])]).sum()
    chief = votes.sort_values(ascending=False, kind="stable").groupby(level=0).head(1).sort_index()
    return label, chief.index.get_level_values(1).to_numpy(), chief.to_numpy() / np.bincount(group, waits.time)
