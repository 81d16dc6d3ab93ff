"""How the remedy of an `OptionError` writes the arguments of `read_measurements`.

The command rewrites them as its own options.
"""

ARGUMENT_NAMES = ("columns", "unit", "decimal", "sheet", "metric", "rate", "across", "failed", "window")

_STRING = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
# A pattern for an argument's value, which is the repr of a string or of a dict of strings.
LITERAL = rf"(?:{_STRING}|\{{(?:{_STRING}: {_STRING}(?:, )?)*\}})"
