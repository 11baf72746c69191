"""Labelling reasoning traces: a rubric, the registration of a judgment, and the counting of its labels."""
