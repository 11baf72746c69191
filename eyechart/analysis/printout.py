"""An analysis and a comparison as they are printed in a terminal."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from eyechart.analysis.compare import Comparison
from eyechart.analysis.overview import FIRST_FINDINGS, VERDICTS, CardLine, Overview, overviews
from eyechart.analysis.results import Analysis, Finding
from eyechart.analysis.sections import sections
from eyechart.summary.score import Score
from eyechart.summary.scorecard import heading
from eyechart.summary.wording import NO_FINDINGS, OBSERVATIONS_NOTE, notes
from eyechart.text import counted, paragraph, printable

FIRST_CARDS = 4


def short_analysis_text(analysis: Analysis) -> str:
    """The ranking, the hypotheses, the first other findings, and the best models' cards."""
    found = list(overviews(analysis))
    first = analysis.findings[: sum(each.confirmatory for each in analysis.findings) + FIRST_FINDINGS]
    parts = [*_rankings(found), _findings(analysis, list(map(_without_long_list, first)))]
    for overview in found:
        study = f" in {overview.score.name}" if len(found) > 1 else ""
        parts += (_card(overview, each.model, study) for each in overview.models[:FIRST_CARDS])
    more = len(analysis.findings) - len(first)
    rest = f"{counted(more, 'more finding')} and " if more else ""
    return "\n\n".join([*parts, f"For {rest}the tables, add --probe NAME, --model NAME or --all."])


def analysis_text(analysis: Analysis, *, tables: bool) -> str:
    """The ranking, and every finding and observation."""
    parts = [*_rankings(list(overviews(analysis))), _findings(analysis, analysis.findings)]
    if analysis.observations:
        listed = (paragraph(text, "  - ") for text in analysis.observations)
        parts.append("\n".join([f"Observations ({OBSERVATIONS_NOTE})", *listed]))
    if tables:
        parts += map(str, sections(analysis))
    return "\n\n".join(parts)


def comparison_text(result: Comparison) -> str:
    sides = "\n".join(map(paragraph, result.sides, ("A: ", "B: ")))
    parts = (paragraph(each) if isinstance(each, str) else str(each) for each in result.sections())
    return "\n\n".join([headings(result.scores), sides, paragraph(result.verdict), *parts])


def headings(scores: Sequence[Score]) -> str:
    """Each study's name, id and caveats. A failure to score is left for the command to report."""
    said = ((score, score.caveats if score.failure else notes(score)) for score in scores)
    return "\n".join(line for score, caveats in said for line in heading(score.name, score.study, caveats))


def _rankings(found: Sequence[Overview]) -> Iterator[str]:
    for overview in found:
        yield paragraph(f"{overview.score.name}: {overview.answer}" if len(found) > 1 else overview.answer)
        yield str(overview.table)
        yield headings([overview.score])


def _findings(analysis: Analysis, findings: Sequence[Finding]) -> str:
    listed = [paragraph(f"{each.text} [{each.standing}]", f"{at:3}. ") for at, each in enumerate(findings, 1)]
    return "\n".join([f"Findings ({analysis.findings_note})", *(listed or [paragraph(NO_FINDINGS, "  ")])])


def _without_long_list(finding: Finding) -> Finding:
    """The other groups in which it holds are counted, and not named."""
    if finding.confirmatory or len(finding.also) <= 2:
        return finding
    study = finding.text[: finding.text.index(finding.lead)]
    return replace(finding, text=f"{study}{finding.lead} Also in {len(finding.also)} other groups.")


def _card(overview: Overview, model: str, study: str) -> str:
    verdicts = (
        paragraph(f"{VERDICTS[verdict]}: {', '.join(map(_card_entry, lines))}", "  ")
        for verdict, lines in overview.card(model).items()
    )
    return "\n".join([printable(overview.names[model] + study), *verdicts])


def _card_entry(line: CardLine) -> str:
    if line.verdict in ("reliable", "partial", "threshold"):
        return f"{line.task} {line.figure.partition(' (')[0]}"
    return f"{line.task} (probably)" if line.figure.startswith("probably") else line.task
