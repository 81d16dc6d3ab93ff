"""Checks the values at which a formula is called."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from pamelakit.errors import PamelaError
from pamelakit.language import arithmetic
from pamelakit.language.arithmetic import Exact
from pamelakit.language.parameters import Parameter, checked_value, require_known
from pamelakit.symbolic.evaluation.points import Array

_CHECKED_AT_ONCE = 1 << 14  # Checking in parts saves making a large array.
_SURELY_IN_RANGE = 1e299  # A float from 0 to this is a valid value of any parameter.
_INT64_LIMIT = 2**63

_exact = lru_cache(maxsize=1024)(arithmetic.exact)  # Sliders and searches pass the same floats again and again.


class Column(NamedTuple):
    """An array of one parameter's values, with the least and the greatest of them."""

    values: Array
    low: float
    high: float

    def flat(self, shape: tuple[int, ...]) -> "Column":
        """Return the column broadcast to this shape, and then made flat."""
        values = self.values
        if values.shape != shape:
            values = np.broadcast_to(values, shape)
        return Column(values.reshape(-1), self.low, self.high)

    def is_whole(self) -> bool:
        """Return whether every value of a flat column is a whole number."""
        values = self.values
        if values.dtype.kind != "f":
            return values.dtype.kind in "iu" or not (values % 1).any()
        parts = (values[start : start + _CHECKED_AT_ONCE] for start in range(0, values.size, _CHECKED_AT_ONCE))
        return not any(np.count_nonzero(part != np.floor(part)) for part in parts)


def checked_inputs(
    parameters: Mapping[str, Parameter], given: Mapping[str, Any]
) -> tuple[dict[str, Exact], dict[str, Column], tuple[int, ...]]:
    """Return the single values together with the defaults, the arrays made flat, and their broadcast shape."""
    require_known(given, parameters)
    constants = {name: p.default for name, p in parameters.items() if p.default is not None and name not in given}
    arrays = {}
    for name, value in given.items():
        parameter = parameters[name]
        if isinstance(value, np.ndarray) or (np.iterable(value) and not isinstance(value, str | bytes | Mapping)):
            arrays[name] = _checked_array(parameter, value)
        elif type(value) is float and 0 <= value <= _SURELY_IN_RANGE:
            constants[name] = _exact(value)
        else:
            constants[name] = checked_value(parameter, value)
        if parameter.value is None:
            continue
        offered = arrays[name].values if name in arrays else constants[name]
        if np.any(np.asarray(offered, float) != float(parameter.value)):
            message = f"'{name}' was bound to {float(parameter.value):.10g} before the model was reduced."
            raise PamelaError(
                message,
                f"Reduce the model without binding it, or bind the new value and reduce again: model.bind({name}=…).",
            )
    try:
        shape = np.broadcast_shapes(*(array.values.shape for array in arrays.values()))
    except ValueError:
        shapes = ", ".join(f"{name} {array.values.shape}" for name, array in arrays.items())
        raise PamelaError(
            f"The arrays' shapes do not match: {shapes}.", "For every combination, use model.sweep."
        ) from None
    return constants, {name: array.flat(shape) for name, array in arrays.items()}, shape


def _checked_array(parameter: Parameter, values: Any) -> Column:
    """Return an array or an iterable as a column, or raise the error that a single bad value would."""
    if not hasattr(values, "__array__"):
        values = _as_array(list(values))
    if isinstance(values, np.ndarray) and np.any(getattr(values, "mask", False)):
        message = f"The parameter '{parameter.name}' needs a number at every point, and some are masked."
        raise PamelaError(message, "Leave those points out.", parameter.span)
    array = np.asarray(values)
    if array.dtype.kind not in "iu" and array.dtype != np.float64:
        exact = [checked_value(parameter, value) for value in array.flat]
        fits = all(isinstance(value, int) and value < _INT64_LIMIT for value in exact)
        array = np.array(exact, np.int64 if fits else object).reshape(array.shape)
    if not array.size:
        return Column(array, 1.0, 1.0)
    # If both extremes are valid, so is every value. A NaN anywhere makes both of them NaN.
    low = checked_value(parameter, array.min())
    high = checked_value(parameter, array.max())
    return Column(array, float(low), float(high))


def _as_array(values: list[Any]) -> Array:
    """Return a list as an array. Unless all are floats or all are small integers, NumPy must not convert them."""
    kinds = set(map(type, values))
    if kinds == {float} or (kinds == {int} and min(values) > -_INT64_LIMIT and max(values) < _INT64_LIMIT):
        return np.array(values)
    try:
        return np.array(values, dtype=object)
    except ValueError:  # Its rows differ in shape.
        return np.fromiter(values, object)
