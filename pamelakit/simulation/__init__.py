"""Discrete-event simulation. docs/simulation.md defines the order of events, and `streams` the draws."""
