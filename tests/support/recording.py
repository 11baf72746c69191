"""Small registrations to record, and ways to look at what was recorded."""

import base64
import re
from dataclasses import replace

from eyechart.core.files import sha256
from eyechart.core.records import Example, Image, Prompt
from eyechart.errors import IncompleteError
from eyechart.run import record as recording
from eyechart.run.folder import holds_a_run
from eyechart.run.intent import read_intent
from eyechart.run.models import load_model
from eyechart.run.plan import make_plan
from eyechart.store.layouts import stored_calls, verify_folder
from eyechart.store.writing import write_image
from eyechart.summary.score import Score
from tests.support.studies import make_registration, tiny_png

SCHEMA = {
    "type": "object",
    "properties": {"count": {"type": "integer"}},
    "required": ["count"],
    "additionalProperties": False,
}


class StoppedError(IncompleteError):
    def __init__(self, ending):
        super().__init__(ending.message, ending.problems)
        self.ending = ending


def intent_of(registration, models, preregistration=None, **flags):
    """Of `run --inputs`, where `limit`, `prompts` and `reps` choose a part of the registration."""
    intent = read_intent({"models": models, **flags})
    return replace(
        intent, asked={**intent.asked, "inputs": registration.pin}, preregistration=preregistration
    )


def record(registration, models, *, resume=False, **flags):
    """Record into the registration's own folder, and return the verified study."""
    folder = registration.folder
    place = None if resume and holds_a_run(folder) else lambda _: registration
    intent = intent_of(registration, models, **flags)
    [ending] = recording.record([recording.Job(folder, intent, place)])
    if ending.message:
        raise StoppedError(ending)
    return verify_folder(folder)


def planned(registration, models, **flags):
    return make_plan(registration, intent_of(registration, models, **flags), resolve=False)


def correct(folder):
    return Score(verify_folder(folder)).headline.correct


def counting(folder, n=6, *, images=6, **registered):
    """Case N asks "How many? #N", and its answer is N modulo 10."""
    cases = [
        {"kind": "count", "question": f"How many? #{i}", "answer": i % 10, "image": i % images}
        for i in range(n)
    ]
    return make_registration(folder, cases, **registered)


def conversation(folder, *, system="Be brief.", examples=True, schema=SCHEMA, images=(1, 2), reasoning=False):
    """One case, "Which? #3", after the worked example "Example?" with the image 9 and the answer "7"."""
    shown = [Example((Image(f"{sha256(tiny_png(9))}.png", (4, 4)), "Example?"), "7")] if examples else []
    prompt = Prompt("{question}", reasoning, system, shown, schema)
    case = {"kind": "count", "question": "Which? #3", "answer": 3, "image": list(images)}
    registration = make_registration(folder, [case], prompts=[prompt])
    write_image(folder, tiny_png(9), "png")
    return registration


def number_of(call):
    return int(re.search(r"#(\d+)", call.prompt)[1])


def rightly(call):
    return call.reply(str(number_of(call) % 10))


def served_by(server, name="openai:m", **settings):
    return load_model(name, base_url=f"{server.url}/v1", **settings)


def records(folder):
    """The stored calls that were sent."""
    return [stored for _, stored in stored_calls(verify_folder(folder)) if stored["request"]]


def all_text(folder):
    """Every file of a study, and every body in them that is kept as base64."""
    data = b"".join(path.read_bytes() for path in folder.rglob("*.json*"))
    return b"".join([data, *map(base64.b64decode, re.findall(rb'"body_base64":"([^"]*)"', data))]).decode(
        "latin-1"
    )
