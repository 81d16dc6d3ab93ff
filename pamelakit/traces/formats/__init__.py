"""A module for each format. Each has `recognises(path, head)` and `read(paths)`, which gives a Draft."""
