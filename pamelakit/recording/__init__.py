"""Running real programs. What a traced program imports from here needs only the standard library."""
