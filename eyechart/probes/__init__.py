"""The probes: one file an experiment, on the shared `kit`. `registry` finds them by name."""
