"""Designed experiments: which factors matter, in a table of runs, a model or a real program."""
