"""Predict how a parallel program scales on a machine, and what holds it back."""

from pamelakit.errors import PamelaError

__all__ = ["PamelaError"]
