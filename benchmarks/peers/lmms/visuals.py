"""How lmms-eval's own tasks hand over an image."""

from PIL import Image


def image_of(doc: dict) -> list[Image.Image]:
    return [Image.open(doc["image"]).convert("RGB")]
