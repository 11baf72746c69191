from __future__ import annotations

import hashlib
import io
from importlib.util import find_spec

import pytest
from PIL import Image, ImageDraw

from eyechart.recording.local import Job

collect_ignore_glob = [] if find_spec("torch") and find_spec("transformers") else ["test_*.py"]

PROMPTS = ["how many dots", "is there a red square left of the blue square", "is there one", "how many dots"]


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of a tiny model, by architecture."""
    from tests.recording.local.tiny import save

    root = tmp_path_factory.mktemp("modèles à moi")

    def folder(architecture):
        path = root / architecture
        return str(path) if path.exists() else save(architecture, path)

    return folder


@pytest.fixture(scope="session")
def images(tmp_path_factory):
    """Three pictures, each with a mark in one corner of a white ground. The last is wider than the others."""
    folder, paths = tmp_path_factory.mktemp("images"), []
    for colour, size in (("red", (32, 32)), ("navy", (32, 32)), ("black", (32, 16))):
        image, file = Image.new("RGB", size, "white"), io.BytesIO()
        ImageDraw.Draw(image).rectangle((1, 1, 10, 10), colour)
        image.save(file, "PNG")
        paths.append(folder / f"{hashlib.sha256(file.getvalue()).hexdigest()}.png")
        paths[-1].write_bytes(file.getvalue())
    return paths


@pytest.fixture
def jobs(images):
    """Prompts of several lengths on each image, one of them twice."""
    asked = [(prompt, image) for image in images for prompt in PROMPTS]
    return [Job(key, prompt, image, False) for key, (prompt, image) in enumerate(asked)]
