"""A verified study with its outcomes, its tallies, and all that must be said beside them."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cached_property, lru_cache

from eyechart.core.grades import with_grades
from eyechart.core.kinds import KINDS
from eyechart.core.records import ANSWERS, UNSCORED, Case, Mark, Model, Scored
from eyechart.core.score import Scorer, can_limit_time, score
from eyechart.core.verify import Study
from eyechart.errors import InputError
from eyechart.rules import CURRENT, name_of, released_rules
from eyechart.summary.baselines import blind_accuracy
from eyechart.summary.caveats import custom_rules, study_caveats
from eyechart.summary.classes import Classes, classes_by_source
from eyechart.summary.conventions import convention_caveats
from eyechart.summary.grading import grading_caveats
from eyechart.summary.intervals import clusters
from eyechart.summary.scorers import Code, find_scorer
from eyechart.summary.tally import GroupKey, Tally, group_key
from eyechart.summary.thresholds import Threshold, ladder_caveats, thresholds
from eyechart.text import NOT_GIVEN, TABLE_NAME, printable


class Score:
    """A study is scored by its registered rules, or with `reread` by the current ones. Controls count apart.

    If a probe's Python is absent or fails, its calls are `unscored` and `failure` says why. Their replies can
    still be exported, and every figure raises that error. `gradings` decide what the rules leave undecided.
    """

    def __init__(
        self,
        study: Study,
        name: str | None = None,
        code: Code = (),
        *,
        reread: bool = False,
        gradings: Sequence[Study] = (),
    ) -> None:
        self.study, self.code, self.reread = study, code, reread
        self.name = name or str(study.registration.folder)
        self.rules = released_rules() if reread else study.registration.rules
        self._blind: dict[frozenset[str], float] = {}
        self._constants_tried: dict[Hashable, bool] = {}
        self.failure: InputError | None = None
        self.adaptive = {name for name, source in study.registration.sources.items() if source.adaptive}
        if all(call.case.derived for call in study.calls):
            raise InputError(
                f"{self.name} has no calls to score; record some with: eyechart run --inputs STUDY"
            )
        self.by_rules, self.gradings = self._scored(), gradings
        self.scored = with_grades(study, self.by_rules, gradings) if gradings else self.by_rules

    @cached_property
    def planned(self) -> dict[str, Model]:
        """Returns each model as the plan has it, by the name that it is reported under."""
        return {model.name: model for model in self.study.plan.models}

    @cached_property
    def answer(self) -> str:
        """Returns the answer that the study ranks and tests: what its models say, if any was asked that."""
        return min((model.answer for model in self.planned.values()), key=ANSWERS.index)

    @cached_property
    def everything(self) -> Tally:
        if self.failure:
            raise self.failure
        return Tally(self.scored, self.rules, clusters(self.study.registration.cases.values()))

    @cached_property
    def headline(self) -> Tally:
        """Returns the original cases, without the controls and other copies that were made of them."""
        return self._by_role["original"]

    @cached_property
    def groups(self) -> dict[GroupKey, Tally]:
        """Returns the original cases by model, source and prompt, which also key `controls` and `copies`."""
        return self.headline.by(group_key)

    @cached_property
    def controls(self) -> dict[GroupKey, Tally]:
        return self._by_role["control"].by(group_key) if "control" in self._by_role else {}

    @cached_property
    def copies(self) -> dict[GroupKey, Tally]:
        """Returns the degraded cases, and those with rotated options."""
        return self._by_role["copy"].by(group_key) if "copy" in self._by_role else {}

    @cached_property
    def fixed(self) -> dict[str, Tally]:
        """Returns, by model, the original cases of the sources that have an accuracy, not being adaptive."""
        return self.headline.by(lambda call: None if call.case.source in self.adaptive else call.model)

    @cached_property
    def classes(self) -> dict[str, Classes]:
        """Returns the classes of each source whose answers fall into a few."""
        return classes_by_source(self.study.registration.cases.values())

    @cached_property
    def dominated(self) -> dict[str, Classes]:
        """Returns the classes of each source in which one dominates, so that its accuracy is balanced."""
        return {source: classes for source, classes in self.classes.items() if classes.dominated}

    def blind_accuracy(self, cases: Sequence[Case]) -> float:
        """Caches `blind_accuracy`, since every model and prompt has the same cases."""
        ids = frozenset(case.id for case in cases)
        if ids not in self._blind:
            self._blind[ids] = blind_accuracy(self.rules, cases, self._constants_tried)
        return self._blind[ids]

    @cached_property
    def thresholds(self) -> list[Threshold]:
        return thresholds(self)

    @cached_property
    def models(self) -> dict[str, Tally]:
        """Returns all of each model's calls, controls included, in the order of the plan."""
        tallies = self.everything.by(lambda call: call.model)
        return {model.name: tallies[model.name] for model in self.study.plan.models if model.name in tallies}

    @property
    def table_file(self) -> str | None:
        """Returns the name of the file that its only case table was read from, if that is recorded."""
        table = self.study.registration.sources.get(TABLE_NAME)
        file = table.dataset.get("file") if table else None
        return printable(file, 80) if isinstance(file, str) else None

    @property
    def complete(self) -> bool:
        return self.everything.complete

    @property
    def finished(self) -> bool:
        """Returns whether no reply is awaited, and no grade if it was given any."""
        return self.complete if self.gradings else self.everything.answered

    @property
    def is_judgment(self) -> bool:
        return all(case.targets[0].kind == "labels" for case in self.study.registration.cases.values())

    def refuse_judgment(self) -> None:
        """Raises InputError for a judgment, in which `correct` means only that every label was given."""
        if self.is_judgment:
            raise InputError(f"{self.name} is a judgment, which has no accuracy; use analyse-judgments")

    @cached_property
    def caveats(self) -> list[str]:
        """Returns what must be said wherever one of these figures is shown."""
        notes = study_caveats(self.study) if self.reread or self.failure else self._caveats_with_tally()
        notes += grading_caveats(self)
        if self.reread:
            notes.append("re-read with this release's rules: not the registered reading")
        if not self.failure and (weighted := self.headline.equal_weight_accuracy) is not None:
            reps = sorted({arm.reps for arm in self.study.plan.schedule.arms})
            notes.append(
                f"cells have unequal trials ({reps[0]} to {reps[-1]}): accuracy is "
                f"{self.headline.accuracy:.1%} pooled and {weighted:.1%} with cells weighted equally"
            )
        if not self.failure:
            notes += ladder_caveats(self)
            notes += convention_caveats(self.headline, imported=bool(self.study.registration.imported))
        return notes

    @cached_property
    def _by_role(self) -> dict[str, Tally]:
        def role(case: Case) -> str:
            return case.aside or ("control" if case.control else "copy" if case.derived else "original")

        return self.everything.by(lambda call: role(call.case))

    def _caveats_with_tally(self) -> list[str]:
        if name_of(self.rules):
            return study_caveats(self.study)
        released = Score(self.study, self.name, self.code, reread=True).headline
        tally = f"{released.correct} of {released.planned} answers are correct"
        return [
            *study_caveats(self.study)[:-1],
            f"{custom_rules(self.rules)}; by the released rules {CURRENT}, {tally}",
        ]

    def _scored(self) -> list[Scored]:
        calls, sources = self.study.calls, self.study.registration.sources
        # The marks of an import's source are set aside, wherever there is an answer to check against.
        if self.reread and self.study.registration.imported:
            calls = [
                call._replace(response=call.response._replace(marked=None))
                if call.case.targets[0].answer != NOT_GIVEN
                else call
                for call in calls
            ]
        kinds = {
            (case.source, target.kind)
            for case in self.study.registration.cases.values()
            for target in case.targets
        }
        has_patterns = any(KINDS[kind].takes_checks for _, kind in kinds)
        if not can_limit_time() and (has_patterns or not name_of(self.rules)):
            from eyechart.summary.guard import try_patterns_apart

            try_patterns_apart(self.study)
        failed: set[tuple[str, str]] = set()
        scorers = {name: self._scorer(name, failed) for name in sources if (name, "code") in kinds}
        scored = score(calls, self.rules, scorers)
        return _with_failures_unscored(failed, scored) if failed else scored

    def _scorer(self, source: str, failed: set[tuple[str, str]]) -> Scorer:
        """Returns the probe's scorer. Where it cannot score, the case's id and the reply go into `failed`."""
        load_scorer = lru_cache(lambda: find_scorer(self.study.registration.sources[source], self.code))

        def scorer(case: Case, reply: str) -> bool | None:
            try:
                return load_scorer()(case, reply)
            except InputError as error:
                self.failure = self.failure or error
                failed.add((case.id, reply))
                return None

        return scorer


def _with_failures_unscored(failed: set[tuple[str, str]], scored: Sequence[Scored]) -> list[Scored]:
    return [
        Scored(call, UNSCORED, (Mark(UNSCORED),))
        if (call.case.id, call.reply) in failed
        else Scored(call, outcome, marks)
        for call, outcome, marks in scored
    ]
