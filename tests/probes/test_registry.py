import pytest

from eyechart.errors import InputError
from eyechart.probes.registry import BUILT_IN, load_probe, make_probe, probe_names

SOURCE = """
from eyechart.probes.base import Probe

class Mine(Probe):
    name = "mine"

class Sized(Mine):
    def __init__(self, size=1):
        self.size = int(size)

class Nameless(Probe):
    pass
"""


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "mes sondés"
    folder.mkdir()
    (folder / "my_probes.py").write_text(SOURCE, encoding="utf-8")
    (folder / "broken.py").write_text("def (", encoding="utf-8")
    return folder


def test_built_in_probes_answer_to_their_names():
    assert [load_probe(name).name for name in BUILT_IN] == list(BUILT_IN)
    assert load_probe("spatial_rel").name == "spatial"


def test_a_file_is_found_beside_the_study_file(folder):
    assert make_probe("my_probes.py:Sized", {"size": 3}, folder).size == 3


def test_a_module_and_an_entry_point_are_found(folder, monkeypatch):
    info = folder / "plugin-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: plugin\nVersion: 1\n", encoding="utf-8")
    (info / "entry_points.txt").write_text("[eyechart.probes]\nmine = my_probes:Mine\n", encoding="utf-8")
    monkeypatch.syspath_prepend(folder)
    assert probe_names()[-1] == "mine"
    assert type(load_probe("mine")) is type(load_probe("my_probes:Mine"))


def test_levels_may_be_typed_as_text():
    assert load_probe("size_compare", levels=["2", "1.5", 2.0]).levels == (2, 1.5)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("countng", {}, "did you mean 'counting'"),
        ("counting", {"level": [1]}, "did you mean 'levels'"),
        ("counting", {"blur_sweep": True}, "unknown option 'blur_sweep'"),
        ("counting", {"levels": [1.5]}, "whole numbers from 0 to 60"),
        ("counting", {"levels": [1000]}, "from 0 to 60"),
        ("counting", {"levels": "12"}, "must be a list"),
        ("counting", {"levels": 12}, "must be a list"),
        ("counting", {"levels": []}, "must be a list"),
        ("size_compare", {"levels": ["nan"]}, "must be a list"),
        ("occlusion", {"blur_sweep": "perhaps"}, "true or false"),
        ("my_probes.py", {}, "my_probes.py:MyProbe"),
        ("absent.py:Mine", {}, "No such file"),
        ("broken.py:Mine", {}, "SyntaxError"),
        ("my_probes.py:Other", {}, "no attribute 'Other'"),
        ("my_probes.py:Nameless", {}, "needs a name"),
        ("my_probes.py:Mine", {"levels": [1]}, "no difficulty"),
        ("my_probes.py:Sized", {"shape": 1}, "'shape'"),
        ("my_probes.py:Sized", {"size": "big"}, "Sized: ValueError"),
        ("json:loads", {}, "not a subclass"),
    ],
)
def test_mistakes_get_one_line(folder, name, options, message):
    with pytest.raises(InputError, match=message) as refusal:
        make_probe(name, options, folder)
    assert "\n" not in str(refusal.value)


def test_a_class_or_an_instance_is_taken_too():
    probe = load_probe("counting")
    assert load_probe(probe) is probe
    assert load_probe(type(probe), levels=[3]).levels == (3,)
    with pytest.raises(InputError, match="set up already"):
        load_probe(probe, levels=[3])
    with pytest.raises(InputError, match="a probe is a name"):
        load_probe(print)
