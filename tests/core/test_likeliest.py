"""From recorded log-probabilities to an option, and what a study of them cannot get away with."""

import json
import math
import shutil
import subprocess
import sys

import pytest

import eyechart
from eyechart.core.likeliest import with_logprobs
from eyechart.core.records import Response
from eyechart.errors import EvidenceError
from tests.conftest import ROOT
from tests.support import tampering
from tests.support.logprobs import biased_observer, chat_body
from tests.support.observers import Told
from tests.support.providers import StandIn


def read(options, *steps, **ending):
    found = with_logprobs(Response("text"), {"body": chat_body(*steps, **ending)}, options)
    return found.reply, [round(math.exp(logprob), 4) for logprob in found.likelihood.logprobs]


def test_the_spellings_of_an_option_are_added_up():
    step = {"right": 0.4, " Left": 0.25, "left": 0.2, "LEFT": 0.05, "lefty": 0.1}
    assert read(("left", "right"), step) == ("left", [0.5, 0.4])


def test_options_with_one_first_token_are_told_apart_by_the_next():
    steps = {"light": 0.7, "dark": 0.3}, {" red": 0.6, " blue": 0.4}
    assert read(("dark", "light blue", "light red"), *steps) == ("light red", [0.3, 0.28, 0.42])
    assert read(("dark", "light blue", "light red"), {"dark": 0.4, "light": 0.6}) == ("dark", [0.4, 0.3, 0.3])


def test_an_option_of_several_tokens_counts_by_its_first_where_that_is_its_own():
    assert read(("diagonal", "vertical"), {"vertical": 0.4, "Di": 0.6}) == ("diagonal", [0.6, 0.4])


def test_an_option_that_begins_another_gets_only_the_replies_that_stop_there():
    assert read(("1", "10"), {"1": 1.0}, {"0": 0.8, ".": 0.2}) == ("10", [0.2, 0.8])


def test_marks_before_the_answer_are_passed_over_and_a_longer_word_is_no_letter():
    assert read(("E", "T"), {"**": 0.5, "The": 0.4, "T": 0.1}, {"E": 0.8, "T": 0.2}) == ("E", [0.4, 0.2])


def test_an_option_that_was_not_returned_has_the_last_token_as_its_bound_and_is_not_chosen():
    assert read(("down", "up"), {"The": 0.9, "up": 0.01}) == ("up", [0.01, 0.01])
    assert read(("down", "up"), {"The": 0.9, "It": 0.01})[0] == ""


@pytest.mark.parametrize("logprobs", [None, {"content": []}, {"content": [{"token": "up"}]}, {"content": 3}])
def test_a_response_without_log_probabilities_has_no_reply(logprobs):
    body = chat_body({"up": 1})
    body["choices"][0]["logprobs"] = logprobs
    assert with_logprobs(Response("up"), {"body": body}, ("down", "up")).reply is None


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    with StandIn(biased_observer(7)) as server:
        settings = {
            "base_url": server.url,
            "answer": "likeliest",
            "output": tmp_path_factory.mktemp("s") / "s",
        }
        return eyechart.exam(probes=[Told(4, "AB")], model="openai:m", n=48, **settings)


@pytest.fixture
def study(recorded, tmp_path):
    return shutil.copytree(recorded.path, tmp_path / "study")


def test_the_threshold_is_derived_with_nothing_installed(recorded):
    command = [sys.executable, "-S", ROOT / "score.py", recorded.path, "--json"]
    printed = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    (found,) = (printed[0] if isinstance(printed, list) else printed)["thresholds"]
    assert (found["answer"], found["verdict"]) == ("likeliest", "threshold")
    assert abs(found["threshold"] - 7) <= 1


def test_the_choice_is_the_highest_log_probability_less_the_mean_of_its_wording(recorded):
    calls = recorded.verified.calls
    for call in (call for call in calls if not call.case.aside):
        own = [
            c.response.likelihood.logprobs
            for c in calls
            if c.case.aside and c.case.wording == call.case.wording
        ]
        scores = [mine - sum(usual) / 12 for mine, usual in zip(call.response.likelihood.logprobs, zip(*own))]
        assert len(own) == 12
        assert call.reply == call.case.choices[scores.index(max(scores))]


def habit_cases(document):
    return [case for case in document["cases"] if case["source"] == "told+habit"]


def unbalance(document):
    for case in habit_cases(document):
        case["targets"][0]["answer"] = "red"


def take_a_scored_case(document):
    habit_cases(document)[0]["parts"] = document["cases"][40]["parts"]


@pytest.mark.parametrize(
    ("change", "problem"),
    [(unbalance, "equally often"), (take_a_scored_case, "scores a case that is set aside")],
)
def test_a_habit_that_could_tell_the_answers_is_refused(study, change, problem):
    tampering.edit_inputs(study, change)
    tampering.mend_manifest(study)
    with pytest.raises(EvidenceError, match=problem):
        eyechart.verify(study)


def test_a_habit_cannot_be_taken_from_chosen_cases(study):
    def narrow(manifest):
        manifest["plan"]["schedule"]["arms"][0]["cases"] = ["told-habit-0000"]

    tampering.mend_manifest(study, narrow)
    with pytest.raises(EvidenceError, match="which its habit needs"):
        eyechart.verify(study)


def test_a_choice_cannot_pass_as_what_the_model_said(study):
    tampering.mend_manifest(study, lambda manifest: manifest["plan"]["models"][0].pop("answer"))
    with pytest.raises(EvidenceError, match="its key is not that of its request"):
        eyechart.verify(study)
