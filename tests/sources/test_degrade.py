from __future__ import annotations

import io
from contextlib import nullcontext
from functools import partial

import pytest
from PIL import Image, ImageChops, ImageDraw, ImageStat

from eyechart.core.records import DEGRADATIONS, Case, Derived, Ladder, Prompt, Source, Target
from eyechart.errors import InputError
from eyechart.sources.degrade import LADDERS, degraded
from eyechart.sources.images.store import ImageStore
from tests.support.pictures import saved, textured

SOURCE = Source("cases", {"default": Prompt("{question}")}, "size", code={"class": "Mine"})
SEVEN = Target("count", 7)


def drawing(size=(120, 80)):
    image = Image.new("RGB", size, "white")
    ImageDraw.Draw(image).text((size[0] / 10, size[1] / 10), "12.50", "navy", font_size=size[1] / 3)
    return image


PHOTO, DRAWING = saved(textured((120, 80)), "JPEG", quality=90), saved(drawing(), "PNG")


@pytest.fixture
def store(tmp_path):
    return ImageStore(tmp_path / "study")


def case(store, *files, id_="a", question="How many?", target=SEVEN):
    kept, _ = store.keep_files("t", enumerate(partial(bytes, data) for data in files), len(files))
    images = [image._replace(file=f"{number}.img") for number, image in kept.items()]
    return Case(id_, "cases", (*images, question), (target,), {"site": "north"}, "shop", pair="p")


def pixels(store, image):
    return Image.open(io.BytesIO(store.read(image)))


def difference(one, other):
    return ImageStat.Stat(ImageChops.difference(one, other).convert("L")).mean[0]


@pytest.mark.parametrize("name", DEGRADATIONS)
def test_each_case_with_images_is_copied_at_each_level(name, store):
    clean = case(store, PHOTO, DRAWING, saved(drawing().convert("L"), "JPEG"))
    source, copies = degraded(SOURCE, [clean, case(store, id_="text only")], name, store, 0)
    levels = source.ladder.levels
    harder = "lower" if name in ("jpeg", "resolution", "contrast", "size") else "higher"
    ladder = Ladder(sorted(levels, reverse=harder == "lower"), LADDERS[name].unit, of="cases")
    assert source._replace(ladder=source.ladder._replace(levels=list(levels))) == Source(
        f"cases+{name}", SOURCE.prompts, name, harder, code=SOURCE.code, ladder=ladder
    )
    assert [copy.id for copy in copies] == [f"a+{name}-{level}" for level in levels]
    for level, copy in zip(levels, copies):
        assert (copy.source, copy.derived, copy.pair) == (source.name, Derived("a", name, level), None)
        assert (copy.factors, copy.cluster) == ({"site": "north", name: level}, "shop")
        assert (copy.question, copy.targets) == (clean.question, clean.targets)
        assert [pixels(store, image).format for image in copy.images] == ["JPEG", "PNG", "JPEG"]
        for image, before in zip(copy.images, clean.images):
            assert (image.file, image.original) == (before.file, before.digest)
            if name == "size":
                assert max(image.size) == min(level, 120)
                continue
            assert image.name != before.name
            assert image.size == pixels(store, image).size
            assert max(image.size) <= 120 if name == "rotation" else image.size == before.size


@pytest.mark.parametrize("name", [name for name in DEGRADATIONS if name not in ("rotation", "size")])
def test_each_level_is_further_from_the_clean_image(name, store):
    clean = case(store, saved(textured((400, 60)), "PNG"))
    _, copies = degraded(SOURCE, [clean], name, store, 0)
    distances = [difference(pixels(store, clean.images[0]), pixels(store, c.images[0])) for c in copies]
    assert distances == sorted(set(distances))


@pytest.mark.parametrize("name", ["blur", "noise", "resolution", "occlusion"])
def test_a_level_looks_the_same_at_any_resolution(name):
    apply, levels, _ = LADDERS[name]
    large = drawing((1024, 768))
    small = large.reduce(2)
    copy = apply(small, levels[-3], "seed")
    assert difference(apply(large, levels[-3], "seed").reduce(2), copy) < difference(small, copy) / 5


def test_rotation_is_clockwise_and_cuts_nothing_off():
    image, turn = textured((120, 80)), LADDERS["rotation"].apply
    assert turn(image, 90, "").tobytes() == image.transpose(Image.Transpose.ROTATE_270).tobytes()
    turned = turn(Image.new("L", (120, 80), 255), 45, "")
    scale = 120 / (200 * 0.5**0.5)
    assert turned.histogram()[255] == pytest.approx(120 * 80 * scale**2, rel=0.02)


@pytest.mark.parametrize("name", ["noise", "occlusion"])
def test_the_seed_and_the_image_alone_decide_the_bytes(name, store):
    one, other = case(store, PHOTO), case(store, DRAWING, id_="b")

    def names(cases, seed):
        return [
            c.images[0].name for c in degraded(SOURCE, cases, name, store, seed)[1] if c.derived.of == "a"
        ]

    assert names([one], 1) == names([other, one], 1)
    assert not set(names([one], 1)) & set(names([one], 2))


def test_each_level_gets_a_sample_of_its_own(store):
    cases = [case(store, DRAWING, id_=f"c{number}") for number in range(30)]
    source, copies = degraded(SOURCE, cases, "darkness", store, 0, per_level=3)
    samples = [tuple(c.derived.of for c in copies if c.derived.level == at) for at in source.ladder.levels]
    assert ({len(set(sample)) for sample in samples}, len(set(samples))) == ({3}, 8)
    assert degraded(SOURCE, cases[::-1], "darkness", store, 0, per_level=3)[1] == copies
    assert degraded(SOURCE, cases, "darkness", store, 1, per_level=3)[1] != copies


def test_a_photograph_saved_as_png_gets_jpeg_copies(store):
    clean = case(store, saved(textured((400, 300)), "PNG"))
    assert {c.images[0].media_type for c in degraded(SOURCE, [clean], "blur", store, 0)[1]} == {"image/jpeg"}


@pytest.mark.parametrize(
    ("question", "target", "cause"),
    [
        ("Where is the total?", Target("box", [0, 0, 0.5, 0.5]), "a box"),
        ("Point at the total.", Target("point", [0, 0, 0.5, 0.5]), "a point"),
        ("Is the cup to the left of the jug?", Target("yes_no", "yes"), "the left"),
        ("What time does the clock show?", Target("time", "3:45"), "a dial"),
        ("Which way does it point?", Target("text", "up"), "'up'"),
    ],
)
def test_rotation_is_refused_where_the_answer_would_be_untrue(question, target, cause, store):
    cases = [case(store, PHOTO, question=question, target=target)]
    with pytest.raises(InputError, match=f"a: .*{cause}"):
        degraded(SOURCE, cases, "rotation", store, 0)
    assert degraded(SOURCE, cases, "resolution", store, 0)[1][0].targets == (target,)


@pytest.mark.parametrize(
    ("question", "target", "refused"),
    [
        ("Point to it, in pixels of this 120 x 80 image.", Target("point", [0.1, 0.1, 0.2, 0.2]), True),
        ("How many pixels wide is it?", SEVEN, True),
        ("Give its box in pixels.", Target("box", [0.1, 0.1, 0.2, 0.2]), False),
        ("Is it 120 or 80?", SEVEN, False),
    ],
)
def test_size_is_refused_where_the_question_depends_on_it(question, target, refused, store):
    cases = [case(store, PHOTO, question=question, target=target)]
    with pytest.raises(InputError, match="untrue") if refused else nullcontext():
        assert degraded(SOURCE, cases, "size", store, 0)[1][0].targets == (target,)


def test_rotation_is_not_refused_for_other_senses_of_those_words(store):
    question = "How many are left? Pick the right answer from the options below."
    assert len(degraded(SOURCE, [case(store, PHOTO, question=question)], "rotation", store, 0)[1]) == 8


def test_an_image_that_an_earlier_registration_holds_is_read_from_there(store, tmp_path):
    clean = case(store, PHOTO)
    name = clean.images[0].name
    again = ImageStore(tmp_path / "again", {name: tmp_path / "study/inputs/images" / name})
    copies = degraded(SOURCE, [case(again, PHOTO)], "blur", again, 0)[1]
    assert copies == degraded(SOURCE, [clean], "blur", store, 0)[1]
    assert not (tmp_path / "again/inputs/images" / name).exists()


def test_a_sample_of_a_table_with_a_rare_answer_has_it_in_every_other_case(store):
    shown = case(store, DRAWING)
    cases = [shown._replace(id=str(n), targets=(Target("count", int(n < 6)),)) for n in range(80)]
    _, copies = degraded(SOURCE, cases, "blur", store, 0, per_level=8)
    assert [copy.answer for copy in copies] == [1, 0] * 4 * len(LADDERS["blur"].levels)
