"""Where a profile meets a model."""

from pamelakit.workload.roofs import Roof, roofline
from pamelakit.workload.source import to_model

__all__ = ["Roof", "roofline", "to_model"]
