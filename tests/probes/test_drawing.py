import io
from functools import partial
from itertools import count, islice

import pytest
from PIL import Image

from eyechart.errors import InputError
from eyechart.probes.base import Sample
from eyechart.probes.drawing import draw, encode_png


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "P", "1", "CMYK"])
@pytest.mark.parametrize("size", [(1, 1), (37, 5)])
def test_encoding_is_lossless(mode, size):
    image = Image.merge("RGB", [Image.effect_noise(size, 90) for _ in range(3)]).convert(mode)
    png = encode_png(image)
    Image.open(io.BytesIO(png)).verify()
    assert Image.open(io.BytesIO(png)).convert("RGBA").tobytes() == image.convert("RGBA").tobytes()


def test_drawing_keeps_order_and_takes_images_or_closures():
    def picture(width):
        return Image.new("RGB", (width, 2))

    samples = [Sample(picture(n) if n % 2 else lambda n=n: picture(n), "?", n) for n in range(1, 300)]
    assert [(sample.answer, Image.open(io.BytesIO(png)).size) for sample, (png,) in draw(samples)] == [
        (n, (n, 2)) for n in range(1, 300)
    ]


def test_drawing_does_not_run_far_ahead():
    made = count()
    endless = (Sample(Image.new("L", (1, 1)), "?", n) for n in made)
    assert len(list(islice(draw(endless), 3))) == 3
    assert next(made) < 300


def test_a_probe_may_redraw_one_image_object():
    def samples():
        canvas = Image.new("L", (1, 1))
        for shade in range(20):
            canvas.putpixel((0, 0), shade)
            yield Sample(canvas, "?", shade)

    assert [Image.open(io.BytesIO(png)).getpixel((0, 0)) for _, (png,) in draw(samples())] == list(range(20))


@pytest.mark.parametrize(
    "sample",
    [
        {"question": "?"},
        Sample("cat.png", "?", 1),
        Sample(lambda: None, "?", 1),
        Sample(partial(print, end=""), "?", 1),
        Sample([Image.new("L", (1, 1)), None], "?", 1),
        Sample(Image.new("L", (0, 0)), "?", 1),
    ],
)
def test_what_is_not_a_picture_is_refused(sample):
    with pytest.raises(InputError):
        list(draw([sample]))


def test_a_lambda_draws_what_its_variables_held_when_it_was_given():
    def samples():
        for shade in range(20):
            yield Sample(lambda: Image.new("L", (1, 1), shade), "?", shade)  # noqa: B023

    assert [Image.open(io.BytesIO(png)).getpixel((0, 0)) for _, (png,) in draw(samples())] == list(range(20))


def test_a_sample_has_any_number_of_pictures():
    def picture(width):
        return Image.new("L", (width, 1))

    given = [None, [], [picture(1), partial(picture, 2), lambda: picture(3)], partial(list, [picture(4)])]
    drawn = draw(Sample(image, "?", 1) for image in given)
    widths = [[Image.open(io.BytesIO(png)).width for png in pngs] for _, pngs in drawn]
    assert widths == [[], [], [1, 2, 3], [4]]
