"""Asking: the plan, the journal, and the calls to hosted and local models."""
