"""Draws arrays. It is the only importer of matplotlib, and keeps no pyplot state, so any thread may call it."""
