"""A study as Python users hold it: verified, scored when a figure is asked for, and shown as tables."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Union

from eyechart.core.score import require_tally
from eyechart.core.verify import Study
from eyechart.errors import InputError, require_extra
from eyechart.hub.pins import Location
from eyechart.summary.caveats import study_caveats
from eyechart.summary.gates import Gate, gate
from eyechart.summary.score import Score
from eyechart.summary.scorecard import as_html, heading, verdict

if TYPE_CHECKING:
    from pandas import DataFrame

    from eyechart.analysis.analyse import Analysis
    from eyechart.sources.redraw import Redrawn

PathLike = Union[str, "os.PathLike[str]"]


class ScoredStudy:
    """A study whose evidence holds. It is scored when a figure is first asked for. Tables need pandas."""

    def __init__(
        self, verified: Study, location: Location, code: Any = (), gradings: Sequence[Study] = ()
    ) -> None:
        self.location, self.name, self.path = location, location.name, location.folder.resolve()
        self.verified, self.gradings = verified, gradings
        self.code = code_copies(code)

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def id(self) -> str | None:
        return self.verified.id

    @cached_property
    def score(self) -> Score:
        """Returns the score. Raises EvidenceError unless it has the pinned tally."""
        score = Score(self.verified, self.name, self.code, gradings=self.gradings)
        if self.location.tally and not score.failure:
            require_tally(score.by_rules, self.location.tally, self.name)
        return score

    @property
    def caveats(self) -> list[str]:
        """Returns what must be said wherever one of its figures is shown."""
        return self.score.caveats if self.verified.calls else study_caveats(self.verified)

    def reread(self) -> Score:
        """Returns its score by this release's rules, in place of the registered ones."""
        return Score(self.verified, self.score.name, self.code, reread=True, gradings=self.gradings)

    def redraw(self) -> Redrawn:
        """Draw its built-in probes' cases again. Raises EvidenceError if an answer or a pixel differs."""
        from eyechart.sources.redraw import check_redrawn

        return check_redrawn(self.verified.registration)

    def calls(self) -> DataFrame:
        """Returns a row for each planned call."""
        return _tables().calls_frame([self.score])

    def summary(self) -> DataFrame:
        """Returns a row for each model, probe and prompt."""
        return _tables().summary_frame([self.score])

    def ranking(self) -> DataFrame:
        """Returns a row for each model and prompt, the best first, with its cost and latency."""
        return _tables().ranking_frame([self.score])

    def choices(self) -> DataFrame:
        """Returns a row for each model, prompt and size of image, with its accuracy and cost."""
        return _tables().choices_frame([self.score])

    def cheapest(self) -> dict[str, Any] | None:
        """Returns the cheapest choice not shown to be worse than the best, or None if costs are unknown."""
        return self._analysis.cheapest[0]

    def gate(
        self,
        min_accuracy: float | None = None,
        *,
        min_recall: Mapping[str, float] | None = None,
        min_reach: float | None = None,
    ) -> Gate:
        """Checks the gates of `score`. The result is true if they pass, and shows the cases that failed."""
        return gate(self.score, min_accuracy, min_recall or {}, min_reach)

    def reaches(self, min_accuracy: float) -> bool:
        """Returns whether `score --min-accuracy` would pass. If not, the missed cases are logged."""
        return self.gate(min_accuracy).logged()

    def thresholds(self) -> DataFrame:
        """Returns the difficulty at which each model's accuracy gives out on each probe."""
        return _tables().thresholds_frame([self.score])

    def why(self) -> DataFrame:
        """Returns, for each ladder, a model's thresholds by its three answers, and where ability is lost."""
        return _tables().why_frame([self.score])

    def findings(self) -> DataFrame:
        """Returns what fails, corrected for all the tests that were made."""
        return _tables().findings_frame(self._analysis)

    def report(self, output: PathLike) -> Path:
        """Write the page (NAME.html), every call (NAME.csv) or a paper's table (NAME.tex, NAME.md)."""
        from eyechart.analysis.output import write_report

        write_report([self.score], as_path(output))
        return as_path(output)

    @cached_property
    def _analysis(self) -> Analysis:
        from eyechart.analysis.analyse import analyse

        return analyse([self.score])

    def __repr__(self) -> str:
        figures = verdict(self.score) if self.verified.calls and not self.score.failure else ()
        return "\n".join([*heading(self.name, self.verified, self.caveats), *figures])

    def _repr_html_(self) -> str:
        return as_html(repr(self), self.score if self.verified.calls and not self.score.failure else None)


def as_path(path: PathLike) -> Path:
    if not isinstance(path, (str, os.PathLike)):
        raise InputError(f"a path is needed here, not a {type(path).__name__}")
    return Path(path).expanduser()


def code_copies(code: Any) -> Sequence[Any]:
    """Returns a list of the probes' code, which is given as one file or probe, or as a list of them."""
    copies = code if isinstance(code, (list, tuple)) else [code]
    return [as_path(copy) if isinstance(copy, (str, os.PathLike)) else copy for copy in copies]


def _tables() -> Any:
    require_extra("report", "pandas")
    from eyechart.analysis import frames

    return frames
