"""Mistakes that show only once a model has values. Reduction and simulation report them in the same words."""

from dataclasses import dataclass
from enum import Enum
from fractions import Fraction

from pamelakit.errors import PamelaError, Span
from pamelakit.language.limits import RECURSION_DEPTH


@dataclass(frozen=True)
class RequirementSpan(Span):
    """The text of a `numeric required` declaration. The engines meet one that fails as a fault at this place."""

    def error(self) -> PamelaError:
        """Return the error for values that do not meet the requirement."""
        declared, _, condition = self.text.partition("=")
        message = f"The model requires {declared.split()[-1]}: {' '.join(condition.split())}."
        return PamelaError(message, "Choose parameter values that meet this requirement.", self)


class Fault(Enum):
    """A message and a remedy."""

    DIVISION = "Division by zero.", "Guard it with an 'if', or change the values so that the divisor is not 0."
    NEGATIVE_TIME = "Negative time.", "A time must be 0 or more. Correct it, or write max(0, …)."
    NEGATIVE_AMOUNT = (
        "Negative amount of work.",
        "Flops, bytes and lengths must be 0 or more. Check that every fraction is at most 1 (5% is 0.05), or write "
        "max(0, …).",
    )
    NEGATIVE_ON_AVERAGE = (
        "Negative time or amount of work, even with each random value at its mean.",
        "It must be 0 or more on average. Correct it, or write max(0, …).",
    )
    SERVERS = (
        "This resource has zero servers, or another impossible number of them.",
        "Give fcfs a whole number from 1 up, and ps any number above 0.",
    )
    SERVER_CONFLICT = (
        "One resource is given two different numbers of servers.",
        "Uses with the same index refer to the same resource, so write the number of servers in terms of the index.",
    )
    LOGARITHM = (
        "This takes the logarithm of a number that is 0 or negative.",
        "Guard it with an 'if', or write max(1, …).",
    )
    ROOT = "This takes a root of a negative number.", "Guard it with an 'if', or use abs(…) or max(0, …)."
    GCD = "This takes the gcd of a number that is not whole.", "Round with floor(…) or ceil(…)."
    GRID = (
        "This number is not valid for a process grid.",
        "The sides of a halo, and a collective's stride and groups, must be whole numbers of at least 1. dims(P, n, "
        "i) needs whole numbers too: P from 1 to 2^31 - 1, n from 1 to 8, and i from 0 to n - 1.",
    )
    TOO_LARGE = "A number here is too large: the limit is 1e300.", "Check the units and the exponents."
    NEGATIVE_SHAPE = "This distribution has a negative mean or spread.", "Make it 0 or more, or write max(0, …)."
    LOGNORMAL = (
        "A lognormal value is never negative, so with a mean of 0 it cannot vary.",
        "lognormal(mean, sd) takes the mean and standard deviation of the value, not of its logarithm. "
        "If you have those of the logarithm, write exp(normal(mu, sigma)).",
    )
    UNIFORM = "The upper end of uniform(a, b) is below its lower end.", "Swap the two arguments."
    PROBABILITY = "This is not a probability.", "bernoulli(p) needs p from 0 to 1."
    STAGES = "This is not a valid number of stages.", "erlang(k, mean) needs a whole k from 1 up."
    RECURSION = (
        f"Endless recursion: this call repeats itself, or is more than {RECURSION_DEPTH:,} calls deep.",
        "Add an 'if' that ends the recursion, and make each call's arguments move towards that case. Or use a loop.",
    )

    def error(self, span: Span | None, value: float | Fraction | None = None) -> PamelaError:
        if isinstance(span, RequirementSpan):
            return span.error()
        message, remedy = self.value
        return PamelaError(message if value is None else f"{message} The value is {float(value):.10g}.", remedy, span)


class UndefinedError(Exception):
    """Raised where the place in the model is not known; whoever knows it calls `at`."""

    def __init__(self, fault: Fault, value: float | Fraction | None = None) -> None:
        self.fault = fault
        self.value = value
        self.span: Span | None = None  # An evaluator sets this to the operation at fault.

    def at(self, span: Span | None) -> PamelaError:
        return self.fault.error(span, self.value)
