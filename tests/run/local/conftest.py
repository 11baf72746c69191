from __future__ import annotations

import hashlib
import io
from importlib.util import find_spec

import pytest
from PIL import Image, ImageDraw

from eyechart.core import records
from eyechart.run.local import Job

collect_ignore_glob = [] if find_spec("torch") and find_spec("transformers") else ["test_*.py"]

PROMPTS = ["how many dots", "is there a red square left of the blue square", "is there one", "how many dots"]


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of a tiny model, by architecture."""
    from tests.run.local.tiny import save

    root = tmp_path_factory.mktemp("modèles à moi")

    def folder(architecture):
        path = root / architecture
        return str(path) if path.exists() else save(architecture, path)

    return folder


@pytest.fixture(scope="session")
def image_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("images")


@pytest.fixture(scope="session")
def images(image_folder):
    """Three pictures, each with a mark in one corner of a white ground. The last is wider than the others."""
    made = []
    for colour, size in (("red", (32, 32)), ("navy", (32, 32)), ("black", (32, 16))):
        image, file = Image.new("RGB", size, "white"), io.BytesIO()
        ImageDraw.Draw(image).rectangle((1, 1, 10, 10), colour)
        image.save(file, "PNG")
        made.append(records.Image(f"{hashlib.sha256(file.getvalue()).hexdigest()}.png", size))
        (image_folder / made[-1].name).write_bytes(file.getvalue())
    return made


@pytest.fixture
def ask(image_folder):
    """Makes a job from the parts of its question, and any earlier messages and fields of a Conversation."""

    def job(key, *parts, earlier=(), **fields):
        return Job(key, records.Conversation((*earlier, parts), **fields), image_folder)

    return job


@pytest.fixture
def jobs(images, ask):
    """Prompts of several lengths on each image, one of them twice."""
    asked = [(image, prompt) for image in images for prompt in PROMPTS]
    return [ask(key, *parts) for key, parts in enumerate(asked)]


@pytest.fixture
def taught(images, ask):
    """Two prompts on each of two images, all after one system prompt and one worked example."""
    opening = {"system": "there is one square", "earlier": ((images[2], "how many"), ("one",))}
    asked = [(image, prompt) for image in images[:2] for prompt in PROMPTS[:2]]
    return [ask(key, *parts, **opening) for key, parts in enumerate(asked)]
