"""Traces: one set of tables for every tracer, and the analyses on them. docs/traces.md describes the tables."""
