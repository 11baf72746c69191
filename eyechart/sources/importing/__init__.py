"""Turning vlm-perception's results or judgments into a sealed study, marked as imported."""
