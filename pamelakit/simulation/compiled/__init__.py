"""The compiled engine: one Numba interpreter for every model, which makes the same runs as the SimPy engine."""
