"""Any decoded image as 8-bit sRGB or greyscale without transparency. Each step appends to `changes`."""

from __future__ import annotations

import io
from functools import lru_cache
from itertools import product

from PIL import ExifTags, Image, ImageChops, ImageCms, ImageFile

_MODE_NAMES = {"P": "a palette", "1": "1-bit"}
_SENSOR_BITS = (8, 10, 12, 14, 16)
_SAME_COLOUR = 3  # of 255: the many sRGB profiles differ from each other by their rounding


def is_srgb(image: Image.Image) -> bool:
    """An image without a usable colour profile counts as sRGB."""
    return _transform(image.info.get("icc_profile"), image.mode) is None


def to_srgb(image: Image.Image, profile: bytes | None, changes: list[str]) -> Image.Image:
    """Changes an RGB image in place."""
    transform = _transform(profile, image.mode)
    if image.mode == "CMYK":
        changes.append("converted from CMYK")
        return transform.apply(image) if transform else image.convert("RGB")
    if transform:
        changes.append("colours converted to sRGB")
        transform.apply_in_place(image)
    return image


@lru_cache(maxsize=16)  # all the photographs of one phone have one profile
def _transform(profile: bytes | None, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None if it would change nothing."""
    if not profile or mode not in ("RGB", "CMYK"):
        return None
    try:
        shared = ImageCms.Flags.NOCACHE  # so that threads can share it
        srgb = ImageCms.createProfile("sRGB")
        transform = ImageCms.buildTransform(io.BytesIO(profile), srgb, mode, "RGB", flags=shared)
    except ImageCms.PyCMSError:
        return None
    if mode == "CMYK":
        return transform
    colours = bytes(value for colour in product(range(0, 256, 51), repeat=3) for value in colour)
    after = transform.apply(Image.frombytes("RGB", (len(colours) // 3, 1), colours)).tobytes()
    return transform if any(abs(a - b) > _SAME_COLOUR for a, b in zip(colours, after)) else None


def flattened(image: Image.Image, changes: list[str]) -> Image.Image:
    """In the mode L, RGB, CMYK or, for a JPEG, YCbCr."""
    if image.has_transparency_data:
        changes.append("transparency flattened on white")
        layer, flat = image.convert("RGBA"), Image.new("RGB", image.size, "white")
        flat.paste(layer, mask=layer)
        return flat.convert("L") if image.mode in ("1", "L", "LA") else flat
    if image.mode in ("L", "RGB", "CMYK") or image.format in ("JPEG", "MPO"):
        return image
    changes.append(f"converted from {_MODE_NAMES.get(image.mode, image.mode)}")
    return image.convert("L" if image.mode == "1" else "RGB")


def decoded_to_8_bits(image: Image.Image, data: bytes, changes: list[str]) -> Image.Image:
    """`image` was opened from `data`, and is not loaded yet.

    Cameras and scanners store 10 to 14 bits in a 16-bit file without saying so. Unless the file states
    fewer than 16, white is the top of the least depth that holds the brightest value.
    """
    deep_colour = any(";16" in str(tile.args) for tile in getattr(image, "tile", ()))
    image.load()
    if image.mode == "F" or (image.mode == "I" and not all(0 <= v < 2**16 for v in image.getextrema())):  # type: ignore[operator]
        raise ValueError("its 32-bit values have no set brightness; save it with 8 or 16 bits")
    if image.mode.startswith("I"):
        wide = image.convert("I")
        stated = getattr(image, "tag_v2", {}).get(ExifTags.Base.BitsPerSample, (16,))[0]
        bits = stated if stated < 16 else _depth(wide.getextrema()[1])  # type: ignore[arg-type]
        changes.append(f"converted from {bits}-bit")
        return wide.point(lambda value: value * (255 / (2**bits - 1)) + 0.5).convert("L")
    if not deep_colour or image.format not in ("PNG", "TIFF"):
        return image
    brightest = max(high for _, high in image.getextrema())  # type: ignore[misc]
    if brightest >= 64:
        changes.append("converted from 16-bit")
        return image
    low = _low_bytes(data)
    bits = _depth(brightest << 8 or max(high for _, high in low.getextrema()))  # type: ignore[misc]
    changes.append(f"converted from {bits}-bit")
    return ImageChops.add(image.point(lambda v: v << (16 - bits)), low.point(lambda v: v >> (bits - 8)))


def _depth(brightest: int) -> int:
    return next(bits for bits in _SENSOR_BITS if brightest < 2**bits)


def _low_bytes(data: bytes) -> ImageFile.ImageFile:
    """Pillow keeps only the high byte of a 16-bit colour. Told the other byte order, it keeps the low one."""

    def swapped(layout: str) -> str:
        return layout[:-1] + ("L" if layout.endswith("B") else "B")

    image = Image.open(io.BytesIO(data), formats=("PNG", "TIFF"))
    image.tile = [
        tile._replace(args=swapped(args) if isinstance(args, str) else (swapped(args[0]), *args[1:]))
        for tile in image.tile
        if (args := tile.args)
    ]
    return image
