"""Small registrations to record, and ways to look at what was recorded."""

import base64
import re

from eyechart.core.files import sha256
from eyechart.core.records import Example, Image, Prompt
from eyechart.run import record as recording
from eyechart.run.models import load_model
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


def record(registration, models, *, resume=False, **options):
    """Record into the registration's own folder, and return the verified study."""
    options = recording.Options(models, **options)
    return verify_folder(
        recording.record(lambda _: registration, options, registration.folder, resume=resume)
    )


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
