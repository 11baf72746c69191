"""The results of one or more studies, as named lists of plain rows. Every output and every gate reads these.

A row is a dict that names its `study` and `model`, and where it has one its `probe` and `prompt`. Its
`measure` is the figure to show. Several studies are more rows of the same lists.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property

from eyechart.core.files import Json
from eyechart.core.records import ANSWERS, Case, Scored
from eyechart.core.verify import Study
from eyechart.summary.choices import Choice, choices
from eyechart.summary.circular import circular
from eyechart.summary.classes import class_rows
from eyechart.summary.measure import measure
from eyechart.summary.ranking import Entry, Ranking, alike, by_level, entries, rank
from eyechart.summary.score import Score
from eyechart.summary.tally import GroupKey, Tally
from eyechart.summary.thresholds import brought, ladder_identity
from eyechart.summary.views import in_task_order
from eyechart.summary.why import why_rows
from eyechart.summary.wording import notes, task_names
from eyechart.text import short_names, source_text


class Results:
    """`shown` chooses among the groups, by model, source and prompt."""

    def __init__(self, scores: Sequence[Score], shown: Callable[[GroupKey], bool] = lambda key: True) -> None:
        self.scores, self._shown = tuple(scores), shown

    @cached_property
    def studies(self) -> list[Json]:
        """Returns a row for each study, with its tally and all that must be said beside its figures."""
        return [
            {
                **study_row(score),
                "identity": identity(score.study),
                "notes": notes(score),
                "graded": bool(score.gradings),
                "imported": score.study.registration.imported,
                "calls": score.everything.planned,
                "undecided": score.everything.undecided,
                "control_calls": sum(tally.planned for tally in score.controls.values()),
                "copy_calls": sum(tally.planned for tally in score.copies.values()),
            }
            for score in self.scores
        ]

    @cached_property
    def rankings(self) -> list[Ranking]:
        """Returns a ranking for each set of studies that are alike, with a row for each model and prompt."""
        rankings = list(map(rank, alike([list(entries(score, self._shown)) for score in self.scores])))
        for ranking in rankings:
            prompts = Counter((row["study"], row["model"]) for row in ranking.rows)
            for row in ranking.rows:
                row["name"] = row["label"] = self.names[row["study"], row["model"]]
                row["label"] += f", prompt {row['prompt']}" * (prompts[row["study"], row["model"]] > 1)
        return rankings

    @cached_property
    def choices(self) -> list[list[Choice]]:
        """Returns, for each ranking, its rows and each size of their images, with accuracy and cost."""
        return list(map(choices, self.rankings))

    def studies_of(self, ranking: Ranking) -> list[str]:
        """Returns the names of the ranking's studies, in the order in which they were given."""
        ranked = {row["study"] for row in ranking.rows}
        return list(dict.fromkeys(score.name for score in self.scores if score.name in ranked))

    @cached_property
    def models(self) -> list[Json]:
        """Returns a row for each model of each study, in the order of its plan, over all its prompts."""
        rows = [row for ranking in self.rankings for row in ranking.rows]
        several_prompts = any(row["label"] != row["name"] for row in rows)
        if len(self.scores) > 1 or len(rows) != len(self.names) or several_prompts:
            whole = (self._entries_of(score, answer) for score in self.scores for answer in ANSWERS)
            rows = [row for members in whole if members for row in rank(members).rows]
        order = [(score.name, model) for score in self.scores for model in score.models]
        return sorted(rows, key=lambda row: order.index((row["study"], row["model"])))

    def _entries_of(self, score: Score, answer: str) -> list[Entry]:
        def shown(key: GroupKey) -> bool:
            return self._shown(key) and score.planned[key[0]].answer == answer

        return list(entries(score, shown, by_prompt=False))

    @cached_property
    def groups(self) -> list[Json]:
        """Returns a row for each model, source and prompt, of its original cases."""
        return self._tallied(lambda score: score.groups)

    @cached_property
    def controls(self) -> list[Json]:
        """Returns a row for each model, source and prompt, of its blind controls."""
        return self._tallied(lambda score: score.controls)

    @cached_property
    def copies(self) -> list[Json]:
        """Returns a row for each model, source and prompt, of its degraded cases or rotated options."""
        return self._tallied(lambda score: score.copies)

    @property
    def classes(self) -> list[Json]:
        """Returns a row for each class of each group."""
        return [{**group, **row} for group in self.groups for row in group["classes"]]

    @cached_property
    def thresholds(self) -> list[Json]:
        """Returns a row for each group or degradation that has a difficulty. Its `fit` is a Threshold."""
        return [
            {**self._named(score, key), "fit": fit, "factors": dict(score.planned[fit.model].factors)}
            for score in self.scores
            for fit in score.thresholds
            if self._shown(key := (fit.model, fit.source, fit.prompt))
        ]

    @cached_property
    def why(self) -> list[Json]:
        """Returns a row for each ladder of a model with several answers, with `fits` and what is `lost`."""
        return in_task_order(why_rows(self.thresholds))

    def calls(self) -> Iterator[Json]:
        """Returns a row for each planned call, made when it is asked for."""
        return (call_row(scored, score.rules) for score in self.scores for scored in score.scored)

    @cached_property
    def names(self) -> dict[tuple[str, str], str]:
        """Returns short names by study and model, with the study where two asked a model the same source."""
        asked = dict.fromkeys((score.name, *key[:2]) for score, key in self._keys)
        short, runs = short_names(model for _, model, _ in asked), Counter(key[1:] for key in asked)
        repeated = {model for (model, _), studies in runs.items() if studies > 1}
        return {
            (study, model): short[model] + f" ({study})" * (model in repeated) for study, model, _ in asked
        }

    @cached_property
    def table_file(self) -> str | None:
        """Returns the name of a user's table. The studies' tables share their rows, so they need one name."""
        files = {score.table_file for score in self.scores} - {None}
        return files.pop() if len(files) == 1 else None

    @cached_property
    def _keys(self) -> list[tuple[Score, GroupKey]]:
        keys = ((score, key) for score in self.scores for key in {**score.groups, **score.copies})
        return [(score, key) for score, key in keys if self._shown(key)]

    @cached_property
    def _tasks(self) -> dict[tuple[str, str, str], str]:
        """Returns names by study, source and prompt. Unlike ladders of one name go by their studies."""
        names, owners = task_names((key for _, key in self._keys), self.table_file), {}
        by_kind: dict[tuple[str, str], dict[Hashable, str]] = {}
        for score, (_, source, prompt) in self._keys:
            kind = by_level(score, source) and ladder_identity(score.study.registration.sources[source])
            owner = by_kind.setdefault((source, prompt), {}).setdefault(kind, score.name)
            owners[score.name, source, prompt] = owner
        return {
            key: names[key[1:]] + f" of {owner}" * (len(by_kind[key[1:]]) > 1)
            for key, owner in owners.items()
        }

    def _named(self, score: Score, key: GroupKey) -> Json:
        model, source, prompt = key
        case = (score.groups.get(key) or score.copies[key]).scored[0].call.case
        return {
            "study": score.name,
            "model": model,
            "probe": source,
            "prompt": prompt,
            "name": self.names[score.name, model],
            "wire_name": score.planned[model].wire_name,
            "answer": score.planned[model].answer,
            "ranked": score.planned[model].answer == score.answer,
            "source_name": source_text(source, self.table_file),
            "task": self._tasks[score.name, source, prompt],
            "brought": brought(score.study.registration, case),
            "role": role_of(score, case),
            "by_level": by_level(score, source),
        }

    def _tallied(self, tallies_of: Callable[[Score], dict[GroupKey, Tally]]) -> list[Json]:
        return [
            {**self._named(score, key), **_figures(score, key, tally)}
            for score in self.scores
            for key, tally in tallies_of(score).items()
            if self._shown(key) and (key in score.groups or key in score.copies)
        ]


def role_of(score: Score, case: Case) -> str:
    """Returns the case's role. Calls of different roles are never counted together."""
    if case.derived:
        return case.aside or ("control" if case.control else "copy")
    return "adaptive" if case.source in score.adaptive else "original"


def identity(study: Study) -> str:
    return f"id {study.id}" if study.id else f"registration {study.registration.pin}"


def study_row(score: Score) -> Json:
    """Returns what is known of a study even if its replies cannot be scored."""
    return {
        "study": score.name,
        "id": score.study.id,
        "pinned": score.study.pinned,
        "complete": not score.failure and score.complete,
        "caveats": score.caveats,
    }


def call_row(scored: Scored, rules: Json | None = None) -> Json:
    """Returns a call's row. Given `rules` other than those of `reader/1`, it says why nothing was read."""
    call, reason = scored.call, next(filter(None, (mark.reason for mark in scored.marks)), None)
    row = {
        "case": call.case.id,
        "model": call.model,
        "prompt": call.prompt,
        "rep": call.rep,
        "reply": call.reply,
        "read": scored.read,
        "expected": call.case.answer,
        "outcome": scored.outcome,
        "factors": dict(call.case.factors),
        "probe": call.case.source,
        "control": call.case.control,
    }
    if call.case.practice:
        row["practice"] = True
    if call.case.aside:
        row["aside"] = call.case.aside
    elif call.case.derived and not call.case.control:
        row["derived"] = call.case.derived._asdict()
    if likelihood := call.response.likelihood:
        row["probability"] = probability_of(scored)
        row["probabilities"] = dict(zip(call.case.choices, likelihood.probabilities))
    if reason and rules and rules["interpreter"] != "reader/1":
        row["reason"] = reason
    if call.case.targets[0].field:
        row["fields"] = call.case.by_field([mark.outcome for mark in scored.marks])
    return row


def probability_of(scored: Scored) -> float | None:
    """Returns, under `likeliest`, the expected answer's probability among the options, less the habit."""
    case, likelihood = scored.call.case, scored.call.response.likelihood
    right = (case.answer, *case.targets[0].accepted)
    return likelihood and sum(p for name, p in zip(case.choices, likelihood.probabilities) if name in right)


def _figures(score: Score, key: GroupKey, tally: Tally) -> Json:
    adaptive, original = key[1] in score.adaptive, tally is score.groups.get(key)
    constant = tally.best_constant
    classes, rotated = score.classes.get(key[1]), circular(score, key) if original else None
    control, lures = score.controls.get(key), tally.cases[0].targets[0].lures
    with_fields = tally.only(lambda call: call.case.targets[0].field) if tally.fields else None
    of_a_fixed_design = {
        "accuracy": tally.accuracy,
        "interval": tally.interval,
        "pair_consistency": tally.pair_consistency,
        "accuracy_range": tally.accuracy_range,
        "soft_score": tally.soft_score,
        "character_error_rate": tally.character_error_rate,
    }
    return {
        "planned": tally.planned,
        "outcomes": tally.outcomes,
        **(dict.fromkeys(of_a_fixed_design) if adaptive else of_a_fixed_design),
        "pair_unchanged": tally.pair_unchanged,
        "equal_weight_accuracy": tally.equal_weight_accuracy,
        "chance": tally.chance,
        "best_constant": constant and {"answer": constant[0], "accuracy": constant[1]},
        "lure_rates": tally.lure_rates,
        "fields": tally.fields,
        "items": tally.items,
        "from_prose": tally.from_prose,
        "unreadable_reasons": tally.reasons,
        "adaptive": adaptive,
        "complete": tally.complete,
        "circular": rotated and rotated._asdict(),
        "classes": class_rows(classes, tally) if classes and original and not adaptive else [],
        "measure": measure(score, tally),
        "blind": measure(score, control) if control and original else None,
        "all_fields": with_fields and with_fields.accuracy,
        "soft_scores": tally.soft_scores,
        "familiar": tally.lure_rates.get("familiar answer") if "familiar answer" in lures else None,
    }
