"""Limits on the work of one reduction.

Work is counted in steps and not in seconds, so that a model gives the same formulas on every computer. Running out
never makes a formula wrong: a proof that stops says "not proved", and a search that stops keeps its loop as it is.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from pamelakit.errors import DeclinedError
from pamelakit.symbolic.algebra.counterexamples import Counterexamples

# These are judgements. Higher limits find more closed forms, and make the models that have none slower to reduce.
_STEPS_FOR_A_PROOF = 300
_STEPS_FOR_A_LATE_PROOF = 10  # once the steps for all closed forms are spent
_STEPS_FOR_ONE_CLOSED_FORM = 4_000
_STEPS_FOR_ALL_CLOSED_FORMS = 80_000
_STEPS_IN_ALL = 400_000


@dataclass
class Budget:
    """The steps that one analysis has spent, with the other state that all its `Facts` share."""

    steps: int = 0
    proof_ends_at: int | None = None  # None while no proof is under way
    search_ends_at: int = _STEPS_FOR_ALL_CLOSED_FORMS
    variables: int = 0  # the serial of the latest variable
    counterexamples: Counterexamples = field(default_factory=Counterexamples)

    @property
    def search_is_over(self) -> bool:
        """Whether to stop looking for a closed form, and leave the rest to evaluation."""
        return self.steps > self.search_ends_at

    @property
    def proof_is_over(self) -> bool:
        """Whether the proof that is under way has used up its steps."""
        return self.proof_ends_at is not None and self.steps > self.proof_ends_at

    @contextmanager
    def search(self) -> Iterator[None]:
        """Limit the search for one closed form, so that a hard sum cannot use up what the others need."""
        before = self.search_ends_at
        self.search_ends_at = min(before, self.steps + _STEPS_FOR_ONE_CLOSED_FORM)
        try:
            yield
        finally:
            self.search_ends_at = before

    @contextmanager
    def proof(self) -> Iterator[None]:
        """Give a proof steps of its own. If it interrupts another proof, that one is charged for half of them."""
        outer_end = self.proof_ends_at
        start = self.steps
        if start < _STEPS_FOR_ALL_CLOSED_FORMS:
            self.proof_ends_at = start + _STEPS_FOR_A_PROOF
        else:
            self.proof_ends_at = start + _STEPS_FOR_A_LATE_PROOF
        try:
            yield
        finally:
            if outer_end is not None:
                outer_end += (self.steps - start) // 2
            self.proof_ends_at = outer_end

    def spend(self, steps: int = 1) -> None:
        """Count some steps, and decline the model if it has taken too many in all."""
        self.steps += steps
        if self.steps > _STEPS_IN_ALL:
            message = f"The model is too complex to reduce: its algebra exceeded the limit of {_STEPS_IN_ALL:,} steps."
            raise DeclinedError(message, "Write repeated parts as loops, or simulate it.")
