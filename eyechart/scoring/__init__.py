"""From a verified study to its tally. Standard library only; runs no code that came with the evidence."""
