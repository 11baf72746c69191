"""All that `score` prints beside the outcomes: tallies, intervals and baselines. Standard library only."""
