"""Serialization analysis: from a syntax tree to formulas. docs/architecture.md maps the modules."""
