"""From a tally to a diagnosis: tests, fits, figures, the report and the judge."""
