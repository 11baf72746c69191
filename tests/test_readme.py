"""The README's figures are those of the evidence that ships."""

import re

import pytest

from tests.conftest import ROOT

README = (ROOT / "README.md").read_text(encoding="utf-8")
PINS = ("--manifest", ROOT / "manifest.json")


def test_the_output_shown_is_real(eyechart):
    printed = iter(eyechart("score", *PINS).out.splitlines())
    shown = re.search(r"```text\n(.*?)```", README, re.DOTALL)[1].splitlines()
    assert [line for line in shown if line != "..." and line not in printed] == []


@pytest.mark.slow
def test_the_findings_quoted_are_found(eyechart):
    found = " ".join(eyechart("analyse", "three-small-models", "--brief", *PINS).out.split())
    quoted = [" ".join(text.split()) for text in re.findall(r"^> - (.*(?:\n>   .*)*)", README, re.MULTILINE)]
    assert len(quoted) >= 2
    assert [text for text in quoted if text.replace(" > ", " ") not in found] == []
