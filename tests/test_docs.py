"""The manual is true: its examples run, its commands parse and its links lead somewhere."""

import re
import shlex

import pytest

from eyechart.cli import COMMANDS, parser_for
from tests.conftest import ROOT
from tests.support.shell import run_script

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def text_of(page):
    return page.read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", text_of(page), re.DOTALL)


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.mark.slow
@each([page for page in PAGES if blocks(page, "sh")])
def test_the_examples_run_from_top_to_bottom(page, tmp_path):
    finished = run_script("".join(blocks(page, "sh")), tmp_path)
    assert finished.returncode == 0, finished.stderr


def shown_commands(page):
    """Those after a prompt, and those written inline with a flag."""
    prompted = re.findall(r"^\$ (.*)", "".join(blocks(page, "console")).replace("\\\n", " "), re.MULTILINE)
    inline = re.findall(r"`((?:eyechart|python3) [^`]* -[^`]*)`", text_of(page))
    for line in prompted + inline:
        for command in line.split("&&"):
            if found := re.search(r"(?:^| )(?:eyechart ([a-z-]+)|python3 (\w+)\.py)(.*)", command):
                yield [found[1] or found[2], *shlex.split(found[3], comments=True)]


@each([page for page in PAGES if list(shown_commands(page))])
def test_the_other_commands_exist_with_those_flags(page):
    for command, *words in shown_commands(page):
        assert command in COMMANDS
        known = re.findall(r"(?<![\w-])--?[a-z][\w-]*", parser_for(command).format_help())
        assert {word for word in words if re.fullmatch(r"--?[a-z][\w-]*", word)} <= set(known), words


@each(PAGES)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", text_of(page), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(target), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings}


def test_the_readme_lists_every_page():
    assert [
        page.name for page in PAGES[1:] if f"({page.relative_to(ROOT).as_posix()})" not in text_of(PAGES[0])
    ] == []
