"""Small sealed studies with scripted replies, made without a model."""

import io

from PIL import Image

from eyechart.evidence.encoding import encode
from eyechart.evidence.layout import IMAGES
from eyechart.evidence.plan import Plan
from eyechart.evidence.verify import verify
from eyechart.evidence.writing import call_record, seal, write_image, write_registration
from eyechart.registration.rules import current_rules
from eyechart.scoring.tally import score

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
    return str(case.get("answer", "a cat"))


def make_registration(folder, cases=THREE_CASES, *, prompts=("default",), reps=1, probes=None, **header):
    """A case needs `kind` and its check. Cases with the same integer `image` share a picture."""
    (folder / IMAGES).mkdir(parents=True)
    whole = []
    for number, case in enumerate(cases):
        picture = case.get("image", 1_000_000 + number)
        image = None if picture is None else write_image(folder, tiny_png(picture), "png")
        defaults = {
            "id": f"case-{number}",
            "probe": "toy",
            "question": "What?",
            "factors": {},
            "size": [4, 4],
        }
        whole.append({**defaults, **case, "image": image})
    templates = {
        prompt: {"template": "{question}" + f" ({prompt})" * (prompt != "default")} for prompt in prompts
    }
    header = {
        "name": "toy",
        "seed": 0,
        "reps": reps,
        "probes": {
            case["probe"]: {"prompts": templates, **(probes or {}).get(case["probe"], {})} for case in whole
        },
        "rules": current_rules({case["kind"] for case in whole} - {"code"}),
        **header,
    }
    return write_registration(folder, header, whole)


def make_study(folder, cases=THREE_CASES, reply=right_answer, *, models=("python:toy",), **registered):
    """`reply(case, arm, rep)` gives the text, a whole local/1 response body, or None for an error."""
    registration = make_registration(folder, cases, **registered)
    fixed = {"protocol": "local/1", "settings": {}, "cases": "all", "reps": registration.header["reps"]}
    arms = [
        {"model": model, "probe": probe, "prompt": prompt, **fixed}
        for model in models
        for probe in registration.header["probes"]
        for prompt in registration.prompts(probe)
    ]
    plan = Plan(registration, {"registration": registration.pin, "seed": 0, "arms": arms})
    calls = (_call(registration, case, arm, rep, reply(case, arm, rep)) for case, arm, rep in plan.slots())
    seal(folder, plan.data, map(encode, calls), {})
    return folder


def make_score(folder, *args, **kwargs):
    return score(verify(make_study(folder, *args, **kwargs)))


def _call(registration, case, arm, rep, said):
    image = case["image"] and f"sha256:{case['image'][:64]}"
    asked = {"model": arm.model, "prompt": registration.prompt(case, arm.prompt), "image": image}
    request = {"method": "LOCAL", "url": arm.model, "headers": {}, "body": asked}
    body = {"text": said, "finish_reason": "stop"} if isinstance(said, str) else said
    response = body and {"status": 200, "headers": {}, "body": body}
    timing = {"requested_at": "2027-01-01T00:00:00Z", "duration_ms": 1}
    rest = {"status": "replied" if response else "error", "attempts": 1, "timing": timing}
    return call_record(case["id"], arm.model, arm.prompt, rep, request, response, **rest)
