"""Studies on disk: writing them, the journal, and the layouts that `core` does not read. Standard library."""
