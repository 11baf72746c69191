"""A table with 23 cracks in 300 photos, and stand-in models for it."""

from eyechart.core.records import Derived, Ladder
from tests.support.studies import make_score

BLURS = (1, 2, 4, 8, 16)
CRACKS = [
    {
        "kind": "yes_no",
        "answer": "yes" if n < 23 else "no",
        "probe": "cases",
        "image": None,
        "question": f"{n}?",
    }
    for n in range(300)
]
BLURRED = [
    {**case, "probe": "cases+blur", "derived": Derived(f"case-{n}", "blur", blur), "factors": {"blur": blur}}
    for n, case in enumerate(CRACKS)
    for blur in BLURS
]
BLUR_LADDER = Ladder(BLURS, "px", (1, 2), of="cases")
BLUR = {"cases+blur": {"difficulty": "blur", "ladder": BLUR_LADDER}}


def number(case):
    return int(case.question.rstrip("?"))


def sees_up_to(blur, then="no"):
    return lambda case: case.answer if case.factors.get("blur", 0) <= blur else then


MODELS = {
    "no": lambda case: "no",
    "perfect": lambda case: case.answer,
    "finder": lambda case: "yes" if number(case) < 53 else "no",  # all 23 cracks, and 30 false alarms
    "misses": lambda case: "yes" if number(case) < 11 else "no",  # 11 of them, and no false alarm
    "coin": lambda case: "yes" if number(case) % 20 == 0 else "no",
}


def cracks(folder, cases=CRACKS, probes=BLUR, **models):
    """A study of the named models. Each is a key of MODELS, or a function from a case to a reply."""

    def reply(case, arm, rep):
        model = models[arm.model.name.removeprefix("python:")]
        return MODELS.get(model, model)(case)

    return make_score(folder, cases, reply, models=[f"python:{name}" for name in models], probes=probes)
