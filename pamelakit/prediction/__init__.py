"""Predicts run times, by whichever of the bound, the estimate and simulation is right at the least cost."""
