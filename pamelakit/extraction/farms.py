"""Finds task farms, whose master serves its workers in whatever order they ask.

That order never repeats, so it does not fold into loops. The workers can share the master's channels instead.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace

import numpy as np

from pamelakit.extraction.actions import Action
from pamelakit.extraction.folding import Block, Leaf, Tree, trees
from pamelakit.extraction.steps import Step, Steps
from pamelakit.traces.arrays import combined

TO_MASTER, FROM_MASTER = "_to", "_from"  # end the names of the shared channels
_LONG = 100  # lines, from which a run is worth shortening
_SHORTER = 3  # times, for the farm to be preferred


def farms(steps: Steps) -> Iterator[tuple[Steps, list[Tree]]]:
    """Yield the run as a farm with each location's tree, if that is much shorter, and then with even workers."""
    _, first, use = np.unique(combined(steps.location, steps.kind), return_index=True, return_inverse=True)
    uses = list(zip(steps.location[first].tolist(), steps.kind[first].tolist(), strict=True))
    master_of = _masters(steps, uses)
    if not master_of:
        return
    kinds: dict[Step, int] = {}
    renumbered = []
    for own, number in uses:
        step = steps.kinds[number]
        actions = tuple(_shared(action, own, master_of) for action in step.actions)
        renumbered.append(kinds.setdefault(step._replace(actions=actions), len(kinds)))
    new = np.array(renumbered)[use]
    farm = replace(steps, kinds=list(kinds), kind=new, symbol=new)
    folded = trees(farm)
    if _lines(trees(steps)) > max(_LONG, _SHORTER * _lines(folded)):
        yield farm, folded
        yield farm, _evened(folded, master_of)


def _evened(folded: list[Tree], master_of: dict[int, int]) -> list[Tree]:
    """Give workers that loop over the same steps equal shares of the tasks, as a busy master's queue does."""
    teams: dict[Hashable, list[tuple[int, int, Block]]] = defaultdict(list)
    for worker, master in master_of.items():
        for place, node in enumerate(folded[worker]):
            if isinstance(node, Block) and node.word == "seq" and all(isinstance(part, Leaf) for part in node.body):
                body = tuple(part.step for part in node.body if isinstance(part, Leaf))
                teams[master, place, body].append((worker, place, node))
    evened = [list(tree) for tree in folded]
    for team in teams.values():
        columns = zip(*(loop.body for _, _, loop in team), strict=True)
        pooled = tuple(_pooled([leaf for leaf in column if isinstance(leaf, Leaf)]) for column in columns)
        rounds, spare = divmod(sum(loop.number for _, _, loop in team), len(team))
        for number, (worker, place, _) in enumerate(team):
            evened[worker][place] = Block("seq", rounds + (number < spare), pooled)
    return [tuple(tree) for tree in evened]


def _pooled(leaves: list[Leaf]) -> Leaf:
    means, deviations, visits = np.array([leaf[1:] for leaf in leaves]).T
    mean = np.average(means, weights=visits)
    variance = np.average(deviations**2 + (means - mean) ** 2, weights=visits)
    return Leaf(leaves[0].step, float(mean), float(np.sqrt(variance)), round(visits.mean()))


def _masters(steps: Steps, uses: list[tuple[int, int]]) -> dict[int, int]:
    """Return each worker's master. A worker has no other peer, and a master has several workers."""
    peers: dict[int, set[int]] = defaultdict(set)
    for location, kind in uses:
        peers[location].update(action.values[0] for action in steps.kinds[kind].actions if action.channel)
    workers: dict[int, list[int]] = defaultdict(list)
    for location, others in peers.items():
        if len(others) == 1:
            workers[min(others)].append(location)
    return {worker: master for master, team in workers.items() if len(team) > 1 for worker in team}


def _shared(action: Action, location: int, master_of: dict[int, int]) -> Action:
    if not action.channel:
        return action
    if location in master_of:
        master, is_inward = master_of[location], action.verb == "send"
    elif action.values[0] in master_of:
        master, is_inward = location, action.verb == "recv"
    else:
        return action
    return Action(action.verb, action.channel + (TO_MASTER if is_inward else FROM_MASTER), (master, 0))


def _lines(folded: list[Tree]) -> int:
    """Return the steps that the longest tree takes to write."""

    def size(nodes: Tree) -> int:
        return sum(size(node.body) if isinstance(node, Block) else 1 for node in nodes)

    return max(map(size, folded))
