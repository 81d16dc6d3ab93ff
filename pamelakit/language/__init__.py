"""PAMELA text to a checked, immutable syntax tree, and the meaning of its numbers."""
