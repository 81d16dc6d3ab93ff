"""Other tools' profiles: one table of regions, its metrics, and the bottlenecks that it shows."""
