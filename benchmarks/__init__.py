"""eyechart beside its alternatives, each timed as a whole process. See docs/performance.md."""
