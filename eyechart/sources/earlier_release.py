"""Recognising a registration that an earlier release made from the same request.

What the user chose is compared. What a release decides is not: its rules, how it encodes images, and how its
probes draw.
"""

from __future__ import annotations

from collections.abc import Collection

import PIL.Image

from eyechart.core.files import sha256
from eyechart.core.records import Case, Image, Part, Registration
from eyechart.rules import name_of
from eyechart.sources.cases import IMAGE_MARK
from eyechart.sources.tables.columns import image_number


def same_from_earlier_release(stored: Registration, made: Registration, built_in: Collection[str]) -> bool:
    """`built_in` names the sources that are built-in probes."""
    # Format 1 held only a part of the rules, so its registrations count as an earlier release's here.
    if stored.rules == made.rules or name_of(stored.rules) is None:
        return False

    def same_part(old: Part, new: Part) -> bool:
        if isinstance(old, str) or isinstance(new, str):
            return old == new
        # An image that the stored registration has too was not written again.
        holder = made if (made.folder / made.image_file(new)).exists() else stored
        return old.name == new.name or _pixels(stored, old) == _pixels(holder, new)

    def same_case(old: Case, new: Case) -> bool:
        if old.targets != new.targets:
            return False
        # Format 1 sent `<image 1>` as text, and took the columns `system` and `image_2` for factors.
        roles_as_factors = any(name == "system" or image_number(name) for name in old.factors)
        if roles_as_factors or IMAGE_MARK.search(old.question):
            same_images = all(any(same_part(image, each) for each in new.images) for image in old.images)
            return same_images and IMAGE_MARK.sub("", old.question) == new.question
        alike = old.system == new.system and len(old.parts) == len(new.parts)
        return alike and all(map(same_part, old.parts, new.parts))

    return _outline(stored, built_in) == _outline(made, built_in) and all(
        same_case(old, new)
        for old, new in zip(stored.cases.values(), made.cases.values())
        if new.source not in built_in and not new.derived
    )


def _outline(registration: Registration, built_in: Collection[str]) -> object:
    sources, cases = registration.sources, registration.cases.values()
    settings = registration.name, registration.seed, registration.reps, registration.hypotheses
    asked = {name: (source.prompts, source.code, source.dataset) for name, source in sources.items()}
    levels = {
        (case.source, case.factors.get(sources[case.source].difficulty or ""))
        for case in cases
        if case.source in built_in
    }
    return settings, asked, [case.source for case in cases], levels


def _pixels(registration: Registration, image: Image) -> tuple[tuple[int, int], str]:
    path = registration.folder / registration.image_file(image)
    with PIL.Image.open(path, formats=("JPEG", "PNG")) as file:
        return file.size, sha256(file.convert("RGB").tobytes())
