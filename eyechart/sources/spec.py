"""Says what a study asks for, before anything is drawn or read. Flags, study files and Python all make these.

An example is `StudySpec((ProbeSource(Counting(), n=200),), seed=1)`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from eyechart.core.records import Prompt
from eyechart.probes.base import Probe

MOST_CASES = 1_000_000  # of one source


@dataclass(frozen=True, kw_only=True)
class SourceSpec:
    """Says where cases come from. Each source becomes one key of the registration's `sources`."""

    name: str | None = None  # that key, if not the source's own name
    prompts: tuple[str, ...] = ()  # in place of the study's
    wordings: Mapping[str, Prompt] = field(default_factory=dict)  # further prompts to choose from, by id


@dataclass(frozen=True)
class ProbeSource(SourceSpec):
    probe: Probe | type[Probe] | str
    n: int | None = None
    options: Mapping[str, Any] = field(default_factory=dict)  # for a probe that is given by name or class
    base: Path | None = None  # the folder that `file.py:Class` is relative to


@dataclass(frozen=True, kw_only=True)
class RowsSpec(SourceSpec):
    """Says how the rows of a table or a dataset become cases."""

    columns: Mapping[str, str] = field(default_factory=dict)  # by role, its header
    keep_columns: Sequence[str] = ()  # of free text, which would otherwise be left out
    encoding: str | None = None
    image_root: Path | None = None
    max_side: int | None = None
    kind: str | None = None  # of every row that states none
    question: str | None = None  # likewise
    options: str | None = None  # likewise, with | between them
    box_format: str | None = None  # likewise; None is "xyxy"
    harder: str | None = None  # of the column that has the role `difficulty`; None is "higher"


@dataclass(frozen=True)
class TableSource(RowsSpec):
    path: Path
    n: int | None = None
    sheet: str | None = None
    to_label: bool = False  # whether a row may lack its answer although others have one


@dataclass(frozen=True)
class DatasetSource(RowsSpec):
    dataset: str
    n: int | None = None
    revision: str | None = None
    path: Path | None = None  # a copy of the dataset's repository, in place of the Hub
    config: str | None = None
    split: str | None = None


@dataclass(frozen=True)
class StudySpec:
    sources: tuple[ProbeSource | TableSource | DatasetSource, ...]
    name: str | None = None  # by default, the names of the sources
    seed: int = 0
    n: int | None = None  # for each source that has none of its own
    reps: int = 1
    limit: int | None = None
    control: str | None = None
    prompts: tuple[str, ...] = ()  # the ids to register; by default, each source's first
    wordings: Mapping[str, Prompt] = field(default_factory=dict)
    hypotheses: tuple[dict[str, str], ...] = ()
    system: str | None = None  # in place of the system prompt of every registered prompt
    degrade: Sequence[str] = ()
    circular: bool = False
    adaptive: bool = False
    first_line: bool = False
    training: int | None = None  # cases to set aside beside those of a habit; None sets none aside at all

    def adapts(self, difficulty: str | None) -> bool:
        """Returns whether a source's own levels are chosen adaptively. Under `degrade`, its copies' are."""
        return self.adaptive and not self.degrade and bool(difficulty)
