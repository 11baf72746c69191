"""Words an analysis and a comparison for a terminal."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from eyechart.analysis.compare import Comparison
from eyechart.analysis.overview import FIRST_FINDINGS, VERDICTS, CardLine, Overview, joint_card, overviews
from eyechart.analysis.results import Analysis, Finding
from eyechart.analysis.sections import sections
from eyechart.summary.views import headings, why_text
from eyechart.summary.wording import NO_FINDINGS, OBSERVATIONS_NOTE
from eyechart.text import counted, paragraph, printable

FIRST_CARDS = 4


def short_analysis_text(analysis: Analysis) -> str:
    """Returns the ranking, the hypotheses, the first other findings, and the best models' cards."""
    rankings = list(overviews(analysis))
    first = analysis.findings[: sum(finding.confirmatory for finding in analysis.findings) + FIRST_FINDINGS]
    parts = [*_ranking_texts(rankings), _findings(analysis, list(map(_without_long_list, first)))]
    for overview in rankings:
        study = f" in {overview.studies[0]['study']}" if len(rankings) > 1 == len(overview.studies) else ""
        parts += (_card(overview, name, study) for name in overview.names[:FIRST_CARDS])
    more = len(analysis.findings) - len(first)
    rest = f"{counted(more, 'more finding')} and " if more else ""
    return "\n\n".join([*parts, f"For {rest}the tables, add --probe NAME, --model NAME or --all."])


def analysis_text(analysis: Analysis, *, tables: bool) -> str:
    """Returns the ranking, and every finding and observation."""
    parts = [*_ranking_texts(list(overviews(analysis))), _findings(analysis, analysis.findings)]
    if analysis.observations:
        listed = (paragraph(text, "  - ") for text in analysis.observations)
        parts.append("\n".join([f"Observations ({OBSERVATIONS_NOTE})", *listed]))
    if tables:
        parts += map(str, sections(analysis))
    return "\n\n".join(parts)


def comparison_text(result: Comparison) -> str:
    sides = "\n".join(map(paragraph, result.sides, ("A: ", "B: ")))
    parts = (paragraph(part) if isinstance(part, str) else str(part) for part in result.sections())
    return "\n\n".join([headings(result.studies), sides, paragraph(result.verdict), *parts])


def _ranking_texts(rankings: Sequence[Overview]) -> Iterator[str]:
    for overview in rankings:
        studies = ", ".join(study["study"] for study in overview.studies)
        yield paragraph(f"{studies}: {overview.answer}" if len(rankings) > 1 else overview.answer)
        yield str(overview.table)
        if overview.cheapest:
            yield paragraph(overview.cheapest)
        yield headings(overview.studies)
        if overview.why:
            yield why_text(overview.why)


def _findings(analysis: Analysis, findings: Sequence[Finding]) -> str:
    texts = (f"{finding.text} [{finding.standing}]" for finding in findings)
    listed = [paragraph(text, f"{number:3}. ") for number, text in enumerate(texts, 1)]
    return "\n".join([f"Findings ({analysis.findings_note})", *(listed or [paragraph(NO_FINDINGS, "  ")])])


def _without_long_list(finding: Finding) -> Finding:
    """The other groups in which it holds are counted, and not named."""
    if finding.confirmatory or len(finding.also) <= 2:
        return finding
    study = finding.text[: finding.text.index(finding.lead)]
    return replace(finding, text=f"{study}{finding.lead} Also in {len(finding.also)} other groups.")


def _card(overview: Overview, name: str, study: str) -> str:
    verdicts = (
        paragraph(f"{VERDICTS[verdict]}: {', '.join(map(_card_entry, lines))}", "  ")
        for verdict, lines in joint_card([overview]).by_verdict(name).items()
    )
    return "\n".join([printable(name + study), *verdicts])


def _card_entry(line: CardLine) -> str:
    task = line.group["task"]
    if line.verdict in ("reliable", "partial", "threshold"):
        return f"{task} {line.brief}"
    return f"{task} (probably)" if line.figure.startswith("probably") else task
