"""Finds a model for runs that have none. docs/discovery.md gives the method.

`variables` decides what the time depends on. `hypotheses` searches the sums of the terms in `mechanisms`, and
`importance_sampling` draws a `posterior` of curves from them, under any level of `noise`. `trend` adds curves that
start from the largest run. `summary` picks one short sum for that posterior, `regimes` divides a series that no one sum
follows, and `source` writes the result as PAMELA. In two parameters, `changes` and `drift` take the place of `regimes`
and `trend`.
"""

from pamelakit.builders.discovery.discover import discover_models

__all__ = ["discover_models"]
