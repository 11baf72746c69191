"""The dataset card: a study's tally, its id, how to check it, and who made its images."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import quote

from eyechart.evidence.hub.source import Source
from eyechart.evidence.registration import Registration
from eyechart.publishing.pin import Pinnable
from eyechart.scoring.marks import OUTCOMES
from eyechart.scoring.tally import Score
from eyechart.text import counted, percent, printable, span

CARD = "README.md"
MARK = "<!-- Written by eyechart publish. Remove this line, and it will leave the card as you edit it. -->"
MOST_ROWS = 500

_METADATA = "---\ntags:\n- eyechart\ntask_categories:\n- visual-question-answering\nviewer: false\n---"
_CREDIT = ("title", "author", "licence", "source")


def card(item: Pinnable, dataset: str, name: str, others: Sequence[str] = ()) -> bytes:
    """`others` are the folders of the dataset's other studies."""
    study = item.study
    address = Source(dataset, "COMMIT", name).address
    parts = [_METADATA, MARK, f"# {_plain(name)}"]
    if item.score:
        parts += _results(item.score)
        parts += [
            "## Check it",
            f"The study id, which is the sha256 of its `manifest.json`, is `{study.id}`. eyechart downloads "
            "every call, verifies it and derives the tally again, with no key and no model:",
            f'```sh\neyechart score "{address}" --id {study.id}\n```',
        ]
    else:
        parts += [
            f"An eyechart registration of {counted(len(study.registration.cases), 'case')}: questions, "
            "expected answers and reading rules, published with no calls.",
            "## Check it",
            f"Its `inputs/inputs.json` hashes to `{study.registration.pin}`.",
            f'```sh\neyechart verify "{address}"\n```',
        ]
    parts.append("For `COMMIT`, give the full id of the commit that added the study, or of a later one.")
    parts += _credits(study.registration)
    if others:
        links = (f"- [{_plain(other)}]({quote(other)}/{CARD})" for other in others)
        parts += ["## Other studies in this dataset", "\n".join(links)]
    return ("\n\n".join(parts) + "\n").encode("utf-8")


def _results(score: Score) -> Iterator[str]:
    headline, errors = score.headline, score.everything.outcomes["error"]
    yield "An eyechart study: the questions put to vision-language models, and a record of every call."
    if score.complete:
        yield f"**{headline.correct} of {headline.planned} answers matched**"
    else:
        possible = span(headline.accuracy_range)
        yield f"**Incomplete: {counted(errors, 'call')} had no reply, so accuracy could be from {possible}**"
    yield from (f"Note: {_plain(caveat)}." for caveat in score.caveats())
    if source := score.study.manifest.get("preregistration"):
        address = Source(*(str(source.get(key, "")) for key in Source._fields)).address
        yield f"Its registration was published before the run: {_plain(address)}"
    rows = [
        (
            *key,
            percent(tally.accuracy),
            " to ".join(map(percent, tally.interval or ())),
            *tally.outcomes.values(),
        )
        for key, tally in score.groups.items()
    ]
    header = ["Model", "Probe", "Prompt", "Accuracy", "95% interval", *map(str.capitalize, OUTCOMES)]
    yield _table(header, rows, "`eyechart score` prints")


def _credits(registration: Registration) -> Iterator[str]:
    if not registration.images():
        return
    yield "## Images"
    yield f"The ZIP files in its `archives` folder hold {counted(len(registration.images()), 'image')}."
    credited = (case["credit"] for case in registration.cases.values() if case.get("credit"))
    if rows := dict.fromkeys(tuple(str(credit.get(key, "")) for key in _CREDIT) for credit in credited):
        yield _table(map(str.capitalize, _CREDIT), list(rows), "`inputs/inputs.json` holds")


def _table(header: Iterable[str], rows: Sequence[Sequence[object]], whole: str) -> str:
    names = list(header)
    cells = [names, ["---"] * len(names), *([_plain(str(cell)) for cell in row] for row in rows[:MOST_ROWS])]
    rest = f"\n\nThese are the first {MOST_ROWS}; {whole} all {len(rows):,}." * (len(rows) > MOST_ROWS)
    return "\n".join(f"| {' | '.join(row)} |" for row in cells) + rest


def _plain(text: str) -> str:
    """Text that Markdown shows as it is: no tag, link, picture or new cell."""
    escaped = re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text, 1000))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
