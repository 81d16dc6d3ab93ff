"""A module for each tool. Each gives `Counts`."""
