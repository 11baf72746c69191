"""An analysis as titled tables, which the terminal and the report both render."""

from __future__ import annotations

from eyechart.analysis.results import Analysis, Table


def sections(analysis: Analysis) -> list[Table]:
    return []
