"""A thin reader of Superlinked's caption-vqa layout. Its files, as they are, meet the same two layers.

The layout stores no reading rule, so the one that its scorer applies is fixed here and never changes.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from eyechart.evidence.encoding import LIST, OBJECT, TEXT, Shape
from eyechart.evidence.files import Files, UnreadableError
from eyechart.evidence.layout import CALLS, FORMAT, IMAGES, INPUTS, MANIFEST
from eyechart.evidence.registration import Registration, check_cases
from eyechart.protocols.base import Json
from eyechart.protocols.caption_vqa import PROTOCOL, ListedRequest

_NAME = "caption-vqa"
_PROMPT = "default"

# What `str.strip` trims, and what `str.splitlines` splits on.
_SPACE = r"\t-\r\x1c- \x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000"
_LINE_END = r"\n-\r\x1c-\x1e\x85\u2028\u2029"
_FIRST_LINE = rf"([^{_SPACE}](?:[^{_LINE_END}]*[^{_SPACE}])?)"
RULES = {
    "interpreter": "reader/1",
    "kinds": {"regex": {"read": ["first line"]}},
    "steps": {"first line": [{"op": "read", "pattern": _FIRST_LINE, "value": r"\1", "take": "first"}]},
}

_MANIFEST = Shape({"inputs_sha256": TEXT, "model": TEXT})
_INPUTS = Shape({"answer_instruction": TEXT, "cases": LIST})
_CASE = Shape({"id": TEXT, "question": TEXT, "image": TEXT, "image_sha256": TEXT}, {"checks": LIST})
_CALL = Shape(
    {
        "slug": TEXT,
        "case": TEXT,
        "request": OBJECT,
        "request_sha256": TEXT,
        "response": OBJECT,
        "response_sha256": TEXT,
        "images": LIST,
    }
)
_IMAGE = Shape({"path": TEXT, "sha256": TEXT})


class CaptionVqa:
    """The study's registration and plan, and its calls as eyechart's records."""

    def __init__(self, files: Files, manifest: Json) -> None:
        _checked(MANIFEST, _MANIFEST, manifest)
        files.expect(INPUTS, f"sha256:{manifest['inputs_sha256']}", MANIFEST)
        inputs = files.document(INPUTS, _INPUTS)
        theirs = [_checked(f"{INPUTS}: a case", _CASE, case) for case in inputs["cases"]]
        self._images = {case["id"]: (_file_name(case["image"]), case["image_sha256"]) for case in theirs}
        self._model = f"sie:{manifest['model']}"
        prompts = {_PROMPT: {"template": "{question} " + inputs["answer_instruction"]}}
        header = {"format": FORMAT, "name": _NAME, "seed": 0, "reps": 1, "rules": RULES}
        header["probes"] = {_NAME: {"prompts": prompts}}
        cases = check_cases(files, header, map(_case, theirs))
        places = {case["image"]: f"{IMAGES}/{self._images[case['id']][0]}" for case in cases.values()}
        self.registration = Registration(files.folder, files.digests[INPUTS], header, cases, places)
        arm = {"model": self._model, "probe": _NAME, "prompt": _PROMPT, "protocol": PROTOCOL.name}
        arms = [{**arm, "settings": {}, "cases": "all", "reps": 1}]
        self.plan: Json = {"registration": self.registration.pin, "seed": 0, "arms": arms}

    def records(self, files: Files) -> Iterator[tuple[Json, bytes]]:
        listed = files.document(CALLS, Shape({"calls": LIST}))["calls"]
        calls = [_checked(f"{CALLS}: a call", _CALL, call) for call in listed]
        order = {case_id: place for place, case_id in enumerate(self._images)}
        # The layout promises no order of calls, so they are put in the plan's.
        for call in sorted(calls, key=lambda call: order.get(call["case"], -1)):
            images = [_checked(f"{CALLS}: an image", _IMAGE, image) for image in call["images"]]
            sent = [(_file_name(image["path"]), image["sha256"]) for image in images]
            if call["slug"] != call["case"]:
                files.problems.append(f"call {call['case']}: its slug names another case, {call['slug']}")
            if call["case"] in order and sent != [self._images[call["case"]]]:
                files.problems.append(f"call {call['case']}: it does not list exactly the registered image")
            request = ListedRequest(call["request"], sent[0][1] if sent else "")
            yield {**call, "model": self._model, "prompt": _PROMPT, "rep": 0, "request": request}, b""


def _case(theirs: Json) -> Json:
    extension = "png" if theirs["image"].lower().endswith(".png") else "jpg"
    return {
        "id": theirs["id"],
        "probe": _NAME,
        "image": f"{theirs['image_sha256']}.{extension}",
        "question": theirs["question"],
        "kind": "regex",
        "checks": theirs.get("checks", []),
        "factors": {},
    }


def _file_name(path: str) -> str:
    """The last part of an image's path. A fetch writes to this name, so it must be a plain one everywhere."""
    name = path.rpartition("/")[2]
    if not re.fullmatch(r'[^\\:*?"<>|]{0,200}[^\\:*?"<>|. ]', name) or not name.isprintable():
        raise UnreadableError(f"the image {path} has no plain file name, so its path could leave the study")
    return name


def _checked(where: str, shape: Shape, value: object) -> Json:
    try:
        return shape.check(value)
    except ValueError as error:
        raise UnreadableError(f"{where}: {error}") from None
