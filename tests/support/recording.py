"""Small registrations to record, and ways to look at what was recorded."""

import base64
import re

from eyechart.evidence.verify import verify
from eyechart.recording.models import load_model
from tests.support.studies import make_registration


def counting(folder, n=6, *, images=6, **registered):
    """Case N asks "How many? #N", and its answer is N modulo 10."""
    cases = [
        {"kind": "count", "question": f"How many? #{i}", "answer": i % 10, "image": i % images}
        for i in range(n)
    ]
    return make_registration(folder, cases, **registered)


def number_of(call):
    return int(re.search(r"#(\d+)", call.prompt)[1])


def rightly(call):
    return call.reply(str(number_of(call) % 10))


def served_by(server, name="openai:m", **settings):
    return load_model(name, base_url=f"{server.url}/v1", **settings)


def records(folder):
    return [record.stored for record in verify(folder).records()]


def all_text(folder):
    """Every file of a study, and every body in them that is kept as base64."""
    data = b"".join(path.read_bytes() for path in folder.rglob("*.json*"))
    return b"".join([data, *map(base64.b64decode, re.findall(rb'"body_base64":"([^"]*)"', data))]).decode(
        "latin-1"
    )
