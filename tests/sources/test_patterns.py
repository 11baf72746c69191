from __future__ import annotations

import pytest

from eyechart.sources import patterns
from eyechart.sources.patterns import pattern_problem


@pytest.mark.parametrize(
    "pattern",
    [r"\b240\b", r"(?i)[+*]+\++", r"^\s*240\s*(psi)?\s*$", r"(?=.*red)(?=.*car)", r"\d+(,\d{3})*", r"(a)\1"],
)
def test_ordinary_patterns_are_taken(pattern):
    assert pattern_problem(pattern) is None


@pytest.mark.parametrize(
    ("pattern", "problem"),
    [
        ("", "1 to 10,000 characters"),
        ("(", "not a valid pattern"),
        (r"\p{L}", "not a valid pattern"),
        ("a{99999999999}", "not a valid pattern"),
        ("(" * 2000 + ")" * 2000, "not a valid pattern"),
        ("a++", "possessive"),
        ("a{1,2}+", "possessive"),
        ("(?>a)", "atomic"),
        ("a(?i)b", "must come first"),
        ("[[:alpha:]]", "Python is changing"),
        (r"\N{MELTING FACE}", "every Python"),
        (r"a\z", "every Python"),
        ("(a)(?(+1)b)", "every Python"),
    ],
    ids=lambda text: text[:20],
)
def test_a_pattern_that_some_python_refuses_or_reads_differently(pattern, problem):
    assert problem in pattern_problem(pattern)


@pytest.mark.parametrize("pattern", ["(a|aa)+b", r"^(\d|\d\d)*$"], ids=["letters", "digits"])
def test_a_pattern_that_runs_away(pattern, monkeypatch):
    monkeypatch.setattr(patterns, "TRIAL_SECONDS", 0.1)
    assert pattern_problem(pattern) == patterns.RUNS_AWAY
