"""Small sealed studies with scripted replies, made without a model."""

import io

from PIL import Image

from eyechart.core import records
from eyechart.core.files import IMAGES
from eyechart.core.protocols import PROTOCOLS
from eyechart.rules import released_rules
from eyechart.store.layouts import verify_folder
from eyechart.store.writing import call_record, encode, plan_of, seal, write_image, write_registration
from eyechart.summary.score import Score

THREE_CASES = [
    {"kind": "count", "question": "How many dots?", "answer": 3, "factors": {"count": 3}},
    {"kind": "yes_no", "question": "Is there a star?", "answer": "yes"},
    {"kind": "regex", "question": "What is shown?", "checks": [{"label": "a cat", "pattern": "cat"}]},
]


def tiny_png(number):
    file = io.BytesIO()
    Image.new("RGB", (4, 4), tuple(number.to_bytes(3, "big"))).save(file, "PNG")
    return file.getvalue()


def right_answer(case, arm, rep):
    return "a cat" if case.answer is None else str(case.answer)


def make_case(folder, number, given):
    """`given` holds `kind` and any other field of a Case or Target. `image` is a number, a list or None.

    `probe` is its source, and `of` makes it the blind control of that case.
    """
    pictures = given.get("image", 1_000_000 + number)
    pictures = [] if pictures is None else pictures if isinstance(pictures, list) else [pictures]
    images = [records.Image(write_image(folder, tiny_png(each), "png"), (4, 4)) for each in pictures]
    target = records.Target(**{key: given[key] for key in records.Target._fields if key in given})
    return records.Case(
        **{
            "id": f"case-{number}",
            "source": given.get("probe", "toy"),
            "parts": (*images, given.get("question", "What?")),
            "targets": (target._replace(options=tuple(target.options)),),
            "derived": records.Derived(given["of"], "blind") if "of" in given else None,
            **{key: given[key] for key in records.Case._fields if key in given},
        }
    )


def make_registration(folder, cases=THREE_CASES, *, prompts=("default",), probes=None, **header):
    """`prompts` are ids or Prompts. `probes` holds, by name, further fields of each Source."""
    (folder / IMAGES).mkdir(parents=True)
    made = [make_case(folder, number, given) for number, given in enumerate(cases)]
    wordings = [
        records.Prompt("{question}" + f" ({each})" * (each != "default"), id=each)
        if isinstance(each, str)
        else each
        for each in prompts
    ]
    sources = {
        name: records.Source(name, {each.id: each for each in wordings})._replace(
            **(probes or {}).get(name, {})
        )
        for name in dict.fromkeys(case.source for case in made)
    }
    registration = records.Registration("toy", sources, {case.id: case for case in made}, released_rules())
    return write_registration(folder, registration._replace(**header))


def make_study(folder, cases=THREE_CASES, reply=right_answer, *, models=("python:toy",), **registered):
    """`reply(case, arm, rep)` gives the text, a whole response body, or None for an error.

    A model is a name, for a local one without settings, or a Model.
    """
    registration = make_registration(folder, cases, **registered)
    planned = [
        records.Model(each, PROTOCOLS["local/2"], {}) if isinstance(each, str) else each for each in models
    ]
    arms = [
        records.Arm(model, source.name, prompt, registration.reps)
        for model in planned
        for source in registration.sources.values()
        for prompt in source.prompts.values()
    ]
    plan = plan_of(registration, arms)
    calls = (_record(call, reply(call.case, call.arm, call.rep)) for call in plan.schedule.calls())
    seal(folder, plan, map(encode, calls), {})
    return folder


def make_score(folder, *args, **kwargs):
    return Score(verify_folder(make_study(folder, *args, **kwargs)))


def _record(call, said):
    body = {"text": said, "finish_reason": "stop"} if isinstance(said, str) else said
    timing = {"requested_at": "2027-01-01T00:00:00Z", "duration_ms": 1}
    return call_record(call, body and {"status": 200, "headers": {}, "body": body}, attempts=1, timing=timing)
