"""Findings, figures, the report and the judge, from one flat table of calls (`table`)."""
