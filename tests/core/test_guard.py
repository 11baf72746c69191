from __future__ import annotations

import itertools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from eyechart.errors import EvidenceError, IncompleteError
from eyechart.evidence import caption_vqa
from eyechart.registration.rules import current_rules
from eyechart.registration.rules.steps import read, replace, when
from eyechart.scoring import guard
from eyechart.scoring.guard import Item, Verdict, judge_replies

THREE = Item({"kind": "count", "answer": 3}, "How many dots are there?", "3", False)


def count_rules(*steps):
    return {"interpreter": "reader/1", "kinds": {"count": {"read": ["all"]}}, "steps": {"all": list(steps)}}


def nested(depth):
    return when("", nested(depth - 1)) if depth else read("(3)")


@pytest.fixture
def workers(monkeypatch):
    started, start = [], subprocess.Popen

    def record(*args, **kwargs):
        started.append(start(*args, **kwargs))
        return started[-1]

    monkeypatch.setattr(guard.subprocess, "Popen", record)
    return started


@pytest.fixture
def sent(monkeypatch):
    requests, send = [], guard._Reader.send

    def record(self, message):
        requests.extend(message[1])
        return send(self, message)

    monkeypatch.setattr(guard._Reader, "send", record)
    return requests


def test_verdicts_come_in_order_across_batches_and_a_full_cache(monkeypatch):
    monkeypatch.setattr(guard, "BATCH_SIZE", 2000)
    monkeypatch.setattr(guard, "CACHE_SIZE", 3000)
    numbers = [number * 7 % 23 for number in range(100)]
    verdicts = judge_replies(current_rules(["count"]), (THREE._replace(reply=str(each)) for each in numbers))
    assert [verdict[:2] for verdict in verdicts] == [(each, each == 3) for each in numbers]


def test_a_repeated_reply_is_sent_once_and_without_its_answer(sent):
    items = [THREE._replace(case={"kind": "count", "answer": 4000 + place}) for place in range(5000)]
    assert len(list(judge_replies(current_rules(["count"]), items))) == 5000
    assert sent == [("count", (), (), "3", False, THREE.prompt)]


def test_the_same_reply_is_read_afresh_under_another_question():
    reply = "I see 2 cats and 3 dogs."
    items = [Item(THREE.case, f"How many {pets} are there?", reply, False) for pets in ("cats", "dogs")]
    assert [verdict.read for verdict in judge_replies(current_rules(["count"]), items)] == [2, 3]


def test_items_are_streamed_and_the_worker_ends_with_the_stream(workers):
    verdicts = judge_replies(current_rules(["count"]), itertools.repeat(THREE))
    assert next(verdicts) == Verdict(3, True, 1.0, None)
    verdicts.close()
    assert [worker.poll() is None for worker in workers] == [False]


def test_an_idle_worker_ends_when_its_parent_goes(workers):
    verdicts = judge_replies(current_rules(["count"]), itertools.repeat(THREE))
    next(verdicts)
    workers[0].stdin.close()
    assert workers[0].wait(60) == 0


def test_a_worker_that_is_lost_is_replaced(workers, monkeypatch):
    monkeypatch.setattr(guard, "BATCH_SIZE", 0)
    verdicts = judge_replies(current_rules(["count"]), [THREE._replace(reply=each) for each in "123"])
    next(verdicts)
    workers[0].kill()
    workers[0].wait()
    assert [verdict.read for verdict in verdicts] == [2, 3]


def test_a_worker_that_cannot_start_does_not_blame_the_evidence(monkeypatch):
    monkeypatch.setattr(guard, "START", "raise SystemExit")
    with pytest.raises(IncompleteError, match="could not run"):
        list(judge_replies(current_rules(["count"]), [THREE]))


def test_a_python_that_is_gone_gets_one_line(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    with pytest.raises(IncompleteError, match="could not run"):
        list(judge_replies(current_rules(["count"]), [THREE]))


@pytest.mark.slow
def test_a_runaway_check_is_named_even_off_the_main_thread(workers):
    case = {"kind": "regex", "checks": [{"pattern": "a"}, {"pattern": "(a+)+b"}]}
    items = [Item(case, "", reply, False) for reply in ("ab", "a" * 60)]
    with ThreadPoolExecutor(1) as pool, pytest.raises(EvidenceError, match=r"'\(a\+\)\+b'.*stopped"):
        pool.submit(list, judge_replies(caption_vqa.RULES, items)).result()
    assert all(worker.poll() is not None for worker in workers)


@pytest.mark.parametrize(
    ("reply", "correct"), [("\n 240 PSI \nbar", True), ("240 bar", False), ("psi\n240", False), (" ", False)]
)
def test_regex_checks_apply_to_the_first_line(reply, correct):
    case = {"kind": "regex", "checks": [{"pattern": r"\b240\b"}, {"pattern": "BAR", "must": False}]}
    [verdict] = judge_replies(caption_vqa.RULES, [Item(case, "", reply, False)])
    assert verdict.correct is correct


@pytest.mark.parametrize(
    ("rules", "problem"),
    [
        ([], "not a JSON object"),
        ({"interpreter": ["reader/1"]}, "no interpreter"),
        ({**count_rules(), "interpreter": "reader/2"}, "unknown interpreter 'reader/2'"),
        ({**count_rules(), "steps": {}}, "steps that are not there"),
        ({**count_rules(), "steps": {"all": 3}}, "not a list"),
        ({**count_rules(), "kinds": {}}, "none for the kind 'count'"),
        ({**count_rules(), "kinds": {"text": {"read": []}}}, "lacks 'ignore_case'"),
        (count_rules({"op": "exec"}), "unknown operation 'exec'"),
        (count_rules("stop"), "names no operation"),
        (count_rules({"op": "stop", "unless": "x"}), "unknown key 'unless'"),
        (count_rules({"op": "replace", "pattern": 3, "with": ""}), "wrong type of 'pattern'"),
        (count_rules({"op": "lookup", "pattern": "3", "table": {"3": 3}}), "needs strings"),
        (count_rules(read("3", "best")), "unknown 'take'"),
        (count_rules(nested(20)), "nests"),
        (count_rules(*[{"op": "fold"}] * 2001), "over 2000 steps"),
        (count_rules(read("(")), r"'\(' cannot be used"),
        (count_rules(read("3", value=r"\5")), "no such group"),
        (count_rules(*[replace(".+", r"\0" * 50)] * 9), "grows the text"),
        (count_rules(read("3", value="3" * 5000)), "longer than the reply"),
    ],
)
def test_malformed_rules_are_refused(rules, problem):
    with pytest.raises(EvidenceError, match=problem):
        list(judge_replies(rules, [THREE]))
