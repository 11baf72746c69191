"""The blind control: each case again with nothing to see, to show what the question alone gives away."""

from __future__ import annotations

from collections.abc import Sequence

from PIL import Image

from eyechart.probes.encoding import encode_png
from eyechart.protocols.base import Json
from eyechart.registration.store import ImageStore
from eyechart.threads import on_all_cores

GREY = (128, 128, 128)
_OF_THE_IMAGE = ("credit", "image_changes")


def blind_controls(cases: Sequence[Json], store: ImageStore) -> list[Json]:
    def keep_grey(size: tuple[int, int]) -> str:
        return store.keep(encode_png(Image.new("RGB", size, GREY)), "png")

    sizes = list({tuple(case["size"]) for case in cases})
    greys = dict(zip(sizes, on_all_cores(keep_grey, sizes)))
    return [
        {
            **{key: value for key, value in case.items() if key not in _OF_THE_IMAGE},
            "id": f"{case['id']}-blind",
            "image": greys[tuple(case["size"])],
            "control": "blind",
            "of": case["id"],
        }
        for case in cases
    ]
