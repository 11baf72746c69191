"""A registration: the cases, prompts, expected answers and reading rules, fixed before the first call."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from sys import intern
from typing import NamedTuple

from eyechart.evidence.encoding import FLAG, INTEGER, LIST, NULL, OBJECT, TEXT, Shape, sha256
from eyechart.evidence.files import Files, UnreadableError
from eyechart.evidence.layout import IMAGES, INPUTS
from eyechart.evidence.listing import read_listing
from eyechart.protocols.base import Json

IMAGE_NAME = re.compile(r"[0-9a-f]{64}\.(?:png|jpg)")

_HEADER = Shape(
    {"format": INTEGER, "name": TEXT, "reps": INTEGER, "probes": OBJECT, "rules": OBJECT},
    {"hypotheses": LIST, "imported": OBJECT, "parent": TEXT},
)
_PROBE = Shape({"prompts": OBJECT}, {"difficulty": TEXT, "harder": TEXT, "design": OBJECT, "code": OBJECT})
_PROMPT = Shape({"template": TEXT}, {"reasoning": FLAG})
_CASE = Shape(
    {"id": TEXT, "probe": TEXT, "image": TEXT + NULL, "question": TEXT, "kind": TEXT, "factors": OBJECT},
    {"checks": LIST, "pair": TEXT, "control": TEXT, "of": TEXT, "lures": OBJECT, "credit": OBJECT},
)


class Registration(NamedTuple):
    folder: Path
    pin: str  # `sha256:…` of inputs.json
    header: Json
    cases: dict[str, Json]  # by id, in registered order
    foreign_images: Mapping[str, str] | None = None  # for another project's layout: where each image is kept

    @property
    def name(self) -> str:
        return str(self.header["name"])

    def prompts(self, probe: str) -> dict[str, Json]:
        prompts: dict[str, Json] = self.header["probes"][probe]["prompts"]
        return prompts

    def prompt(self, case: Json, prompt_id: str) -> str:
        """The whole text that the model is sent."""
        template: str = self.prompts(case["probe"])[prompt_id]["template"]
        return template.replace("{question}", case["question"])

    def image_file(self, image: str) -> str:
        """Where in the study a case's `image` is kept."""
        return self.foreign_images[image] if self.foreign_images else f"{IMAGES}/{image}"

    def image_path(self, image: str) -> Path:
        return self.folder / self.image_file(image)

    def images(self) -> list[str]:
        return list(dict.fromkeys(case["image"] for case in self.cases.values() if case["image"]))


def image_digest(case: Json) -> str | None:
    image: str | None = case["image"]
    return image and image[:64]


def read_registration(files: Files) -> Registration:
    header, records = read_listing(files, INPUTS, "cases", _HEADER, _CASE)
    try:
        for probe in header["probes"].values():
            for prompt in _PROBE.check(probe)["prompts"].values():
                _PROMPT.check(prompt)
    except ValueError as error:
        raise UnreadableError(f"{INPUTS} line 1: a probe or prompt: {error}") from None
    cases = check_cases(files, header, (case for case, _ in records))
    return Registration(files.folder, files.digests[INPUTS], header, cases)


def check_cases(files: Files, header: Json, cases: Iterable[Json]) -> dict[str, Json]:
    sound: dict[str, Json] = {}
    for case in cases:
        problem = "duplicate id" if case["id"] in sound else _case_problem(case, header)
        if problem:
            files.problems.append(f"case {case['id']}: {problem}")
        elif "answer" not in case and not case.get("checks") and case["kind"] != "labels":
            files.problems.append(f"case {case['id']}: has no check")
        if not problem:
            # Each line is parsed alone, so without this every case would keep its own copy of every key.
            sound[case["id"]] = dict(zip(map(intern, case), case.values()))
    return sound


def _case_problem(case: Json, header: Json) -> str | None:
    if case["probe"] not in header["probes"]:
        return f"its probe {case['probe']} is not registered"
    if case["image"] is not None and not IMAGE_NAME.fullmatch(case["image"]):
        return f"its image {case['image']} is not named by a digest, so its path could leave the study"
    if not all(isinstance(level, (str, int, float)) for level in case["factors"].values()):
        return "a factor is not text, a number or a flag"
    return None


def check_images(files: Files, registration: Registration) -> None:
    seen = {None}
    for case in registration.cases.values():
        if case["image"] in seen:
            continue
        seen.add(case["image"])
        name = registration.image_file(case["image"])
        try:
            actual = sha256(files.whole(name))
        except UnreadableError as error:
            files.problems.append(f"case {case['id']}: image {error}")
            continue
        if actual != image_digest(case):
            files.problems.append(f"case {case['id']}: image {name}: changed: it hashes to {actual}")
