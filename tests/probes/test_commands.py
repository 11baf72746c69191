import csv
import json

import pytest
from PIL import Image

from eyechart.probes.registry import BUILT_IN
from eyechart.store.layouts import stored_registration

ODD_PROBE = """
from PIL import Image
from eyechart.probes.base import Probe, Sample

class Odd(Probe):
    name = "../odd"
    kind = "text"

    def generate(self, n, seed):
        yield Sample(Image.new("L", (9, 9)), "=1+1", "é", factors={"source": "mine"})
"""


def table(folder):
    with (folder / "cases.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_list_probes(eyechart):
    assert [line.split()[0] for line in eyechart("list-probes").out.splitlines()[1:]] == list(BUILT_IN)
    listed = {probe["name"]: probe for probe in json.loads(eyechart("list-probes", "--json").out)}
    assert (listed["negation"]["paired"], listed["occlusion"]["levels"]) == (True, [20])


def test_the_case_table_registers_the_same_cases_as_the_probes(eyechart, tmp_path):
    assert eyechart("generate", "--n", 2, "-o", "mes épreuves").status == 0
    assert {path.stem for path in (tmp_path / "mes épreuves").glob("*.png")} == set(BUILT_IN)
    assert eyechart("register", "--cases", "mes épreuves/cases.csv", "-o", "table").status == 0
    assert (
        eyechart("register", *(f"--probe={name}" for name in BUILT_IN), "--n", 2, "-o", "direct").status == 0
    )

    def facts(study):
        registration = stored_registration(tmp_path / study)
        for case in registration.cases.values():
            with Image.open(tmp_path / study / registration.image_file(case.images[0])) as image:
                pixels = hash(image.convert("RGB").tobytes())
            yield pixels, case.pair is None, case.question, case.targets[0]._replace(lures={})

    assert list(facts("table")) == list(facts("direct"))


def test_blur_sweep(eyechart, tmp_path):
    assert eyechart("generate", "--blur-sweep", "--n", 8, "-o", "out").status == 0
    assert len({row["blur_px"] for row in table(tmp_path / "out")}) == 6


def test_a_probes_own_words_stay_text_and_stay_in_the_folder(eyechart, tmp_path):
    (tmp_path / "odd.py").write_text(ODD_PROBE, encoding="utf-8")
    assert eyechart("generate", "--probe", "odd.py:Odd", "-o", "out").status == 0
    (row,) = table(tmp_path / "out")
    assert (row["question"], row["answer"], row["factor_source"]) == (" =1+1", "é", "mine")
    assert row["image"] == "___odd/0000.png"


def test_a_failing_probe_is_told_by_its_line(eyechart, tmp_path):
    (tmp_path / "odd.py").write_text(ODD_PROBE.replace('"é"', "1 / 0"), encoding="utf-8")
    finished = eyechart("generate", "--probe", "odd.py:Odd", "-o", "out")
    assert finished.status == 2
    assert "odd.py line 10: ZeroDivisionError" in finished.err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "flags",
    [["--probe", "countng"], ["--probe", "color", "--blur-sweep"], ["--n", "0"], ["--n", "99999999999"]],
)
def test_bad_flags_write_nothing(eyechart, tmp_path, flags):
    assert eyechart("generate", *flags, "-o", "out").status == 2
    assert not (tmp_path / "out").exists()


def test_a_folder_in_use_is_left_alone(eyechart, tmp_path):
    (tmp_path / "cases.csv").write_text("mine", encoding="utf-8")
    assert eyechart("generate", "--n", 1, "-o", ".").status == 2
    assert (tmp_path / "cases.csv").read_text(encoding="utf-8") == "mine"
