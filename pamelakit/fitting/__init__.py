"""Finds a model's unknown parameters from measured runs. docs/fitting.md gives the method."""
