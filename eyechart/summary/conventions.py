"""Whether a model writes its boxes and points in another convention than the registered one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from eyechart.core.kinds import KINDS, PLACE_KINDS
from eyechart.core.records import COORDINATES, Call, Scored
from eyechart.core.score import score
from eyechart.summary.tally import Tally

_MOST_TRIED = 200  # calls of one model, spread evenly over them


def convention_caveats(tally: Tally, imported: bool) -> Iterator[str]:
    """Yields a caveat for each model that misses most places, and would get most in another convention."""
    for model, placed in tally.by(_model_asked_for_a_place).items():
        if 2 * placed.correct >= placed.planned:
            continue
        sample = placed.scored[:: -(-placed.planned // _MOST_TRIED)]
        calls = [scored.call for scored in sample]
        reread = {name: score((_as(name, call) for call in calls), placed.rules) for name in COORDINATES}
        correct = {name: placed.of(scored).correct for name, scored in reread.items()}
        best = max(correct, key=correct.__getitem__)
        if 2 * correct[best] > len(calls):
            again = "import it again" if imported else "run it again with --reuse and"
            yield (
                f"{model} seems to write boxes and points in another convention: as {best}, "
                f"{correct[best]} of {len(calls)} replies would be correct; {again} with --coordinates {best}"
            )
        elif 2 * sum(_fits_as_sizes(scored, answer=False) for scored in sample) > len(sample):
            yield f"{model} seems to give a box's width and height; ask it for two corners, or for named keys"
        elif 2 * sum(_fits_as_sizes(scored, answer=True) for scored in sample) > len(sample):
            yield f"{model}'s boxes fit if the answers hold a width and a height; give --box-format xywh"


def _fits_as_sizes(scored: Scored, answer: bool) -> bool:
    """Returns whether a wrong box is right if the answer, or else the reply, ends in a width and height."""

    def corners(box: Sequence[float]) -> list[float]:
        return [box[0], box[1], box[0] + box[2], box[1] + box[3]]

    target, read = scored.call.case.targets[0], scored.marks[0].read
    if target.kind != "box" or read is None or scored.outcome == "correct":
        return False
    if answer:
        return KINDS["box"].check(target._replace(answer=corners(target.answer)), read, {})
    return KINDS["box"].check(target, corners(read), {})


def _model_asked_for_a_place(call: Call) -> str | None:
    is_read = call.reply is not None and not (call.response.marked or call.case.unscored)
    return call.model if is_read and any(target.kind in PLACE_KINDS for target in call.case.targets) else None


def _as(coordinates: str, call: Call) -> Call:
    return call._replace(arm=call.arm._replace(model=call.arm.model._replace(coordinates=coordinates)))
