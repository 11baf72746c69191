"""The answer `likeliest`: the option with the highest log-probability, less its wording's habit.

A response holds the log-probabilities of some ways for the reply to begin. All else is derived here.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from .files import Json
from .protocols import at, body_of, objects, text_at
from .records import HABIT, Call, Case, Likelihood, Response
from .schedules import Fixed

LEAST = -100.0  # of a log-probability; some servers write -9999 for one that is too small to know
_OPENING = " \t\r\n*_`\"'([{"  # marks that a reply may put in front of its answer


class Opening(NamedTuple):
    """A text that the reply may begin with. The texts of one response exclude each other."""

    text: str
    logprob: float
    whole: bool = False  # whether the answer ends there
    bound: bool = False  # whether it stands for the tokens after `text` that were not returned


def openings(response: Json) -> list[Opening]:
    """A local model gives whole spellings. A Chat server gives the likeliest tokens along its own reply."""
    body = body_of(response)
    if isinstance(spellings := at(body, "logprobs"), dict):
        return [Opening(text, _number(logprob), True) for text, logprob in spellings.items()]
    branches, text, so_far = [], "", 0.0
    for step in objects(at(body, "choices", 0, "logprobs", "content")):
        taken = text_at(step, "token")
        tops = [
            (text_at(top, "token"), _number(top.get("logprob"))) for top in objects(at(step, "top_logprobs"))
        ]
        if not tops:
            break
        branches += [Opening(text + token, so_far + logprob) for token, logprob in tops if token != taken]
        branches.append(Opening(text, so_far + min(logprob for _, logprob in tops), bound=True))
        text, so_far = text + taken, so_far + _number(step.get("logprob"))
    ended = at(body, "choices", 0, "finish_reason") == "stop"
    return [*branches, Opening(text, so_far, ended)] if branches else []


def _number(value: object) -> float:
    return float(min(max(value, LEAST), 0)) if isinstance(value, (int, float)) and value == value else LEAST


def with_logprobs(response: Response, recorded: Json, options: Sequence[str]) -> Response:
    """Returns the response with the likeliest option as its reply, before any habit is taken off."""
    if response.ending == "refused" or response.reply is None:
        return response
    if not (listed := openings(recorded)):
        return response._replace(reply=None)
    shares, bounds = dict.fromkeys(options, 0.0), dict.fromkeys(options, LEAST)
    for opening in listed:
        text = opening.text.lstrip(_OPENING)
        if opening.bound:
            bounds.update({o: max(bounds[o], opening.logprob) for o in options if _begins(o, text)})
        else:
            owners = list(_owners(text, opening.whole, options))
            shares.update({o: shares[o] + math.exp(opening.logprob) / len(owners) for o in owners})
    # Rounded, so that the last bit of a machine's logarithm decides nothing.
    logprobs = tuple(round(math.log(shares[o]) if shares[o] else bounds[o], 6) for o in options)
    likelihood = Likelihood(logprobs, tuple(shares[option] > 0 for option in options))
    return _chosen(response._replace(ending="stop", likelihood=likelihood), options, [0.0] * len(options))


def _begins(option: str, text: str) -> bool:
    return option.lstrip(_OPENING).lower().startswith(text.lower())


def _owners(text: str, whole: bool, options: Sequence[str]) -> Iterator[str]:
    """Yields the longest option that the text spells out, and any that it could still become."""

    def spelled(option: str) -> bool:
        bare, written = option.lstrip(_OPENING).lower(), text.lower()
        return written.startswith(bare) and not re.match(r"[^\W_]|[.,'-][^\W_]", written[len(bare) :])

    # Of two options that differ only in their letter case, the text belongs to the one that it equals.
    named = max(filter(spelled, options), key=lambda o: (len(o), text.startswith(o)), default=None)
    if named is not None:
        yield named
    if text and not whole:
        yield from (o for o in options if _begins(o, text) and not spelled(o))


def _chosen(response: Response, options: Sequence[str], habit: Sequence[float]) -> Response:
    """An option that was not returned is never chosen: only its bound is known. Ties go to the first."""
    assert response.likelihood
    logprobs, returned, _ = response.likelihood
    scores = [round(logprob - usual, 6) for logprob, usual in zip(logprobs, habit)]
    weights = [math.exp(score - max(scores)) for score in scores]
    probabilities = tuple(round(weight / math.fsum(weights), 6) for weight in weights)
    best = max(
        (place for place in range(len(options)) if returned[place]), key=scores.__getitem__, default=None
    )
    reply = "" if best is None else options[best]
    return response._replace(reply=reply, likelihood=Likelihood(logprobs, returned, probabilities))


def habit_key(case: Case) -> Hashable:
    """Cases for which this is equal have one habit."""
    return case.wording, case.choices


def answers_by_habit(cases: Iterable[Case]) -> dict[Hashable, set[str]]:
    """Returns the answers that each habit's cases need equally often: those that occur, if several do."""
    answers: dict[Hashable, set[str]] = {}
    choices = {}
    for case in cases:
        answers.setdefault(habit_key(case), set()).add(case.answer)
        choices[habit_key(case)] = case.choices
    return {key: found if len(found) > 1 else set(choices[key]) for key, found in answers.items()}


class Habits:
    """Takes the habit off each call of a plan. `call_in` gives the call in a slot once it has a reply."""

    def __init__(self, schedule: Fixed, call_in: Callable[[int], Call | None]) -> None:
        self._schedule, self._call_in = schedule, call_in
        self._known: dict[tuple[str, str, str], dict[Hashable, list[float]]] = {}

    def decided(self, call: Call) -> Call | None:
        """Returns None while one of the habit's calls has no reply. No expected answer is looked at."""
        if not call.response.likelihood or call.case.aside:
            return call
        if (key := (call.model, call.case.source, call.prompt)) not in self._known:
            cases = self._schedule.aside(call.case.source, HABIT)
            slots = (self._schedule.find(case.id, call.model, call.prompt, 0)[0] for case in cases)
            rows: dict[Hashable, list[Sequence[float]]] = {}
            for practised in map(self._call_in, slots):
                if practised is None:
                    return None
                if practised.response.likelihood:  # a refusal has none
                    rows.setdefault(habit_key(practised.case), []).append(practised.response.likelihood[0])
            self._known[key] = {group: list(map(fmean, zip(*logs))) for group, logs in rows.items()}
        habit = self._known[key].get(habit_key(call.case))
        return call._replace(response=_chosen(call.response, call.case.choices, habit)) if habit else call
