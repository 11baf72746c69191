"""Figures fit for a paper. They draw what the analysis found, and work out no statistic of their own."""
