"""Superlinked's caption-vqa layout as eyechart's records. Its files, as they are, meet the same checks.

The layout stores no reading rule, so the one that its scorer applies is the released set `caption-vqa/1`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from eyechart.core.files import CALLS, IMAGES, INPUTS, MANIFEST, Files, Json, digest, get, require
from eyechart.core.formats import read_case
from eyechart.core.protocols import at, text_at, tokens
from eyechart.core.records import Arm, Conversation, Model, Prompt, Protocol, Registration, Response, Source
from eyechart.core.verify import Contents
from eyechart.rules import released_rules
from eyechart.store.writing import plan_of

NAME = "caption-vqa"


def read_caption_vqa(files: Files, manifest: Json) -> Contents:
    files.expected.append((INPUTS, f"sha256:{get(manifest, 'inputs_sha256', str)}", MANIFEST))
    inputs, model = files.document(INPUTS), f"sie:{get(manifest, 'model', str)}"
    cases, image_files, listed = {}, {}, {}
    for theirs in get(inputs, "cases", list):
        name, image_sha256 = _file_name(get(theirs, "image", str)), get(theirs, "image_sha256", str)
        image = f"{image_sha256}.{'png' if name.lower().endswith('.png') else 'jpg'}"
        own = {key: theirs.get(key) for key in ("id", "question", "checks")}
        case = read_case({**own, "probe": NAME, "image": image, "kind": "regex"}, 1)
        require(case.id not in cases, f"case {case.id}: duplicate id")
        cases[case.id], image_files[image], listed[case.id] = case, f"{IMAGES}/{name}", [(name, image_sha256)]
    prompt = Prompt("{question} " + get(inputs, "answer_instruction", str))
    registration = Registration(
        NAME,
        {NAME: Source(NAME, {prompt.id: prompt})},
        cases,
        released_rules(f"{NAME}/1"),
        folder=files.folder,
        pin=files.digests[INPUTS],
        image_files=image_files,
    )
    order = {case_id: place for place, case_id in enumerate(cases)}
    calls = get(files.document(CALLS), "calls", list)

    def records(files: Files) -> Iterator[Json]:
        # The layout promises no order of calls, so they are put in the plan's.
        for call in sorted(calls, key=lambda call: order.get(get(call, "case", str), -1)):
            yield _record(call, model, listed.get(call["case"]))

    # The layout has no plan, so whatever any request holds beside its question counts as a setting.
    bodies = (get(get(call, "request", dict), "body", dict) for call in calls)
    fields = {key: value for body in bodies for key, value in body.items() if key not in ("prompt", "images")}
    plan = plan_of(registration, [Arm(Model(model, _PROTOCOL, {"fields": fields}), NAME, prompt)])
    # Its manifest holds no digest of its calls, so both files must be pinned.
    return Contents("sealed", registration, plan, records, (MANIFEST, CALLS), {})


def _record(call: Json, model: str, registered: list[tuple[str, str]] | None) -> Json:
    """Its `request` is what the verifier can rebuild, and `as_recorded` is the whole one."""
    request, label = call["request"], f"call {call['case']}"
    sent = [
        (_file_name(get(each, "path", str)), get(each, "sha256", str)) for each in get(call, "images", list)
    ]
    require(call.get("request_sha256") == digest(request), f"{label}: the request changed")
    require(call.get("slug") == call["case"], f"{label}: its slug names another case, {call.get('slug')}")
    require(registered in (None, sent), f"{label}: it does not list exactly the registered image")
    # A sentence stands in for each image. Where it holds a digest, that counts before the listed one.
    sentences = [get(image, "data", str) for image in get(request["body"], "images", list)]
    named = [re.search(r"sha256\W{1,3}([0-9a-f]{64})", sentence) for sentence in sentences]
    asked = {
        "model": f"sie:{request.get('model')}".replace("__", "/"),
        "prompt": request["body"].get("prompt"),
        "images": [found[1] if found else sent and sent[0][1] for found in named],
    }
    kept = {key: call.get(key) for key in ("case", "response", "response_sha256", "timing")}
    return {**kept, "model": model, "prompt": "default", "rep": 0, "request": asked, "as_recorded": request}


def _request(model: Model, asked: Conversation, data: object) -> Json:
    return {"model": model.name, "prompt": asked.text, "images": [image.digest for image in asked.images]}


def _read(response: Json, settings: Json) -> Response:
    body = response.get("body")
    if response.get("status") != 200 or not isinstance(body, dict):
        return Response()
    return Response(
        text_at(body, "text"),
        "length" if body.get("finish_reason") == "length" else "stop",
        input_tokens=tokens(at(body, "usage"), "prompt_tokens"),
        output_tokens=tokens(at(body, "usage"), "completion_tokens"),
    )


_PROTOCOL = Protocol(f"{NAME}/1", _request, _read)


def _file_name(path: str) -> str:
    """The last part of an image's path. A fetch writes to this name, so it must be a plain one everywhere."""
    name = path.rpartition("/")[2]
    plain = re.fullmatch(r'[^\\:*?"<>|]{0,200}[^\\:*?"<>|. ]', name) and name.isprintable()
    require(plain, f"the image {path} has no plain file name, so its path could leave the study")
    return name
