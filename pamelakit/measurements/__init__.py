"""The table of timed runs, from the files that people keep them in."""

from pamelakit.measurements.reading import as_runs, read_measurements

__all__ = ["as_runs", "read_measurements"]
