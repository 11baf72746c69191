"""The real loading code, on Parquet files with the public datasets' columns and layout."""

from __future__ import annotations

import io
import json
from collections import Counter
from types import SimpleNamespace

import pytest
from PIL import Image

from eyechart.errors import InputError
from eyechart.sources import datasets as loader
from eyechart.sources.spec import DatasetSource

COMMIT = "c" * 40


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(pytest.importorskip("datasets.config"), "HF_DATASETS_CACHE", tmp_path / "cache")


def picture(number):
    file = io.BytesIO()
    Image.new("RGB", (number + 1, 4)).save(file, "JPEG")
    return {"bytes": file.getvalue(), "path": None}


def repository(folder, split, **configs):
    import pyarrow
    import pyarrow.parquet

    card = []
    for config, rows in configs.items():
        (folder / config).mkdir(parents=True)
        for shard in range(2):
            table = pyarrow.Table.from_pylist(rows[shard::2])
            pyarrow.parquet.write_table(table, folder / config / f"{split}-{shard}.parquet", row_group_size=4)
        card.append({"config_name": config, "data_files": [{"split": split, "path": f"{config}/{split}-*"}]})
    (folder / "README.md").write_text(f"---\nconfigs: {json.dumps(card)}\n---\n", encoding="utf-8")
    return folder


@pytest.fixture
def vqav2(tmp_path):
    said = [("Is it?", "yes/no", "yes")] * 20 + [("Is it?", "yes/no", "no"), ("What?", "other", "cat")] * 4
    said += [("How many?", "number", count) for count in ("1", "1", "1", "1", "2", "2", "40")]
    rows = [
        {
            "question_id": number,
            "image_id": number,
            "question": question,
            "image": picture(number),
            "answers": [{"answer": answer, "answer_confidence": "yes", "answer_id": n} for n in range(10)],
            "multiple_choice_answer": answer,
            "answer_type": answer_type,
            "question_type": "none of the above",
        }
        for number, (question, answer_type, answer) in enumerate(said)
    ]
    return repository(tmp_path / "vqav2", "validation", default=rows)


def test_a_sample_is_balanced_seeded_and_has_the_right_images(vqav2, registered):
    source = DatasetSource("vqav2", 8, path=vqav2)
    cases = registered(source).cases
    assert Counter(case.factors["answer_type"] for case in cases.values()) == {
        "yes/no": 4,
        "number": 2,
        "other": 2,
    }
    assert all(
        id_ == f"vqav2-{case.images[0].size[0] - 1}" and len(case.answer) == 10 for id_, case in cases.items()
    )
    assert list(registered(source, limit=5).cases) == list(cases)[:5]
    assert list(registered(source, seed=1).cases) != list(cases)


def test_the_counting_slice_is_balanced_over_counts(vqav2, registered):
    made = registered(DatasetSource("vqav2_counting", 4, path=vqav2))
    assert sorted(case.factors["count"] for case in made.cases.values()) == [1, 1, 2, 2]
    assert str(vqav2) not in (made.folder / "inputs" / "inputs.json").read_text(encoding="utf-8")


def test_a_branch_is_resolved_and_read_at_its_commit(vqav2, registered, monkeypatch):
    asked, real = [], loader.data_files

    def info(self, repository, revision, timeout):
        asked.append(revision)
        return SimpleNamespace(sha=COMMIT)

    def files(where, config, commit):
        asked.append(commit)
        return real(str(vqav2), config, None)

    monkeypatch.setattr("huggingface_hub.HfApi.dataset_info", info)
    monkeypatch.setattr(loader, "data_files", files)
    made = registered(DatasetSource("VQAv2", 1, "main"))
    assert (asked, made.sources["vqav2"].dataset["revision"]) == (["main", COMMIT], COMMIT)


def test_textvqa_and_its_words_for_ocr_read_only_sampled_images(tmp_path, registered):
    said = [(["nokia"] * 10, picture(0)), (["nokia", "sony"] * 5, {"bytes": b"damaged", "path": None})]
    rows = [
        {
            "question_id": n,
            "image_id": f"i{n}",
            "question": "Brand?",
            "image": image,
            "answers": answers,
            "ocr_tokens": ["NOKIA"],
        }
        for n, (answers, image) in enumerate(said)
    ]
    folder = repository(tmp_path / "textvqa", "validation", default=rows)
    [case] = registered(DatasetSource("textvqa_ocr", path=folder)).cases.values()
    assert (case.targets[0].kind, case.answer) == ("text", "nokia")
    with pytest.raises(InputError, match="question 1: image in the table: not a JPEG"):
        registered(DatasetSource("textvqa", path=folder))


def test_gqa_joins_its_questions_to_their_images(tmp_path, registered):
    folder = repository(
        tmp_path / "gqa",
        "testdev",
        testdev_balanced_instructions=[
            {"id": str(n), "imageId": f"n{n // 2}", "question": "What?", "answer": "cat"} for n in range(6)
        ],
        testdev_balanced_images=[{"id": f"n{n}", "image": picture(n)} for n in range(5)],
    )
    cases = registered(DatasetSource("gqa", path=folder)).cases
    assert {id_: case.images[0].size[0] for id_, case in cases.items()} == {
        f"gqa-{n}": n // 2 + 1 for n in range(6)
    }


@pytest.mark.parametrize(
    ("name", "message"),
    [("vqa2", "did you mean 'vqav2'"), ("textvqa_ocr", "no column"), ("gqa", "cannot read")],
)
def test_the_wrong_dataset_is_named(vqav2, registered, name, message):
    with pytest.raises(InputError, match=message):
        registered(DatasetSource(name, path=vqav2))


def only(registered, name, folder, **settings):
    [case] = registered(DatasetSource(name, path=folder, **settings)).cases.values()
    return case


def test_mmbench_sends_the_hint_and_leaves_out_its_own_rotations(tmp_path, registered):
    row = {"question": "Which?", "hint": "Look left.", "A": "None", "B": "a cat", "C": "nan", "D": "nan"}
    row |= {"answer": "B", "category": "scene", "L2-category": "coarse", "image": picture(0)}
    folder = repository(tmp_path / "d", "dev", en=[{**row, "index": 7}, {**row, "index": 1_000_007}])
    case = only(registered, "MMBench", folder)
    assert (case.id, case.question, case.answer) == (
        "mmbench-7",
        "Look left.\nWhich?\nA. None\nB. a cat",
        "B",
    )
    assert case.factors == {"ability": "coarse", "category": "scene"}


def test_mmmu_pro_places_each_image_where_it_is_named(tmp_path, registered):
    row = {"question": "<image 2> or?", "options": "['<image 1>', 'No']", "answer": "A", "subject": "Art"}
    row |= {f"image_{n}": picture(n) if n < 3 else None for n in range(1, 8)}
    rows = [{**row, "id": f"test_Art_{n}"} for n in range(2)]
    case = only(registered, "mmmu-pro", repository(tmp_path / "d", "test", four=rows), n=1, config="four")
    assert [part if isinstance(part, str) else part.size[0] for part in case.parts] == [
        3,
        " or?\nA. ",
        2,
        "\nB. No",
    ]


def test_blink_keeps_its_explanation_and_lists_the_options_once(tmp_path, registered):
    prompt = "Two points are circled, A and B.\nWhich is closer?\n(A) A is closer\n(B) B is closer"
    row = {
        "prompt": prompt,
        "choices": ["A is closer", "B is closer"],
        "answer": "(B)",
        "image_1": picture(0),
    }
    folder = repository(tmp_path / "d", "val", Relative_Depth=[{**row, "idx": f"val_{n}"} for n in range(2)])
    case = only(registered, "blink", folder, n=1, config="Relative_Depth")
    assert case.question == prompt.replace("(A)", "A.").replace("(B)", "B.")
    assert (case.answer, case.factors) == ("B", {"task": "Relative_Depth"})


def test_pope_is_balanced_over_yes_and_no(tmp_path, registered):
    rows = [
        {"id": str(n), "question": "A cat?", "answer": answer, "category": "random", "image": picture(n)}
        for n, answer in enumerate(["yes"] * 6 + ["no"] * 2)
    ]
    cases = registered(DatasetSource("pope", 4, path=repository(tmp_path / "d", "test", default=rows))).cases
    assert sorted(case.answer for case in cases.values()) == ["no", "no", "yes", "yes"]


def test_realworldqa_has_lettered_and_open_questions(tmp_path, registered):
    said = {
        "Where to? A. Straight B. Left\nPlease answer directly with only the letter.": "B",
        "How many cars? Please answer directly with a single word or number.": "3",
    }
    rows = [
        {"question": question, "answer": answer, "image": picture(0)} for question, answer in said.items()
    ]
    made = registered(DatasetSource("realworldqa", path=repository(tmp_path / "d", "test", default=rows)))
    assert {(case.question, case.targets[0].kind, case.answer) for case in made.cases.values()} == {
        ("Where to?\nA. Straight\nB. Left", "letter", "B"),
        ("How many cars?", "count", 3),
    }


@pytest.fixture
def downloads(tmp_path, monkeypatch):
    """The files that were asked of the Hub. They are served from `tmp_path / "hub"`."""
    asked = []

    def download(repository, path, repo_type, revision):
        asked.append((repository, path, revision))
        return tmp_path / "hub" / path

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    return asked


def test_mmvp_is_sampled_in_pairs_and_only_their_photographs_are_fetched(tmp_path, registered, downloads):
    (tmp_path / "hub" / "MMVP Images").mkdir(parents=True)
    lines = ["Index,Question,Options,Correct Answer"]
    for n in range(1, 9):
        (tmp_path / "hub" / "MMVP Images" / f"{n}.jpg").write_bytes(picture(n - 1)["bytes"])
        lines.append(f"{n},Wings?,(a) Open (b) Closed,({'ba'[n % 2]})")
    (tmp_path / "hub" / "Questions.csv").write_text("\n".join(lines), encoding="utf-8")
    odd, even = registered(DatasetSource("mmvp", 1, COMMIT)).cases.values()
    assert (odd.question, odd.answer, even.answer) == ("Wings?\nA. Open\nB. Closed", "A", "B")
    assert (odd.pair, odd.images[0].size[0] + 1) == (even.pair, even.images[0].size[0])
    assert [(name, revision) for name, _, revision in downloads] == [("MMVP/MMVP", COMMIT)] * 3


def test_any_dataset_is_read_by_its_columns_with_its_labels_named(tmp_path, registered):
    import datasets

    rows = {"img": [picture(n) for n in range(3)], "ask": ["Animal?"] * 3, "label": [1, 0, 1]}
    kinds = {"img": datasets.Image(), "ask": datasets.Value("string")}
    features = datasets.Features({**kinds, "label": datasets.ClassLabel(names=["cat", "dog"])})
    datasets.Dataset.from_dict(rows, features).to_parquet(tmp_path / "d" / "data" / "test-0.parquet")
    given = {"path": tmp_path / "d", "columns": {"question": "ask"}}
    made = registered(DatasetSource("org/Pets", **given))
    assert {id_: (case.images[0].size[0], case.answer) for id_, case in made.cases.items()} == {
        "pets-0": (1, "dog"),
        "pets-1": (2, "cat"),
        "pets-2": (3, "dog"),
    }
    assert (made.sources["pets"].dataset["repository"], made.sources["pets"].dataset["split"]) == (
        "org/Pets",
        "test",
    )
    with pytest.raises(InputError, match="unknown split 'dev'; choose from test"):
        registered(DatasetSource("org/Pets", split="dev", **given))


def test_an_image_folder_on_the_hub_is_read_at_its_commit_and_kept_inside(
    tmp_path, registered, downloads, monkeypatch
):
    folder = tmp_path / "hub" / "val"
    folder.mkdir(parents=True)
    (folder / "a.jpg").write_bytes(picture(0)["bytes"])
    files = [f"hf://datasets/org/x@{COMMIT}/val/{name}" for name in ("a.jpg", "metadata.csv")]
    monkeypatch.setattr(loader, "data_files", lambda *_: ("default", {"validation": files}))
    (folder / "metadata.csv").write_text("file_name,question,answer\na.jpg,Red?,no", encoding="utf-8")
    [case] = registered(DatasetSource("org/x", revision=COMMIT)).cases.values()
    assert (case.images[0].file, downloads[-1]) == ("a.jpg", ("org/x", "val/a.jpg", COMMIT))
    for outside in (folder / "a.jpg", "../val/a.jpg"):
        (folder / "metadata.csv").write_text(
            f"file_name,question,answer\n{outside},Red?,no", encoding="utf-8"
        )
        with pytest.raises(InputError, match="not a path inside the dataset"):
            registered(DatasetSource("org/x", revision=COMMIT))


def test_an_odd_row_of_a_dataset_is_mended_or_skipped_and_named(tmp_path, registered, caplog):
    listed = ["['x', 'y']", "[['x', 'y', 'z']]", "['x']", "['x', 'y']"]
    images = {f"image_{number}": None for number in range(2, 8)}
    rows = [
        {
            "id": f"q{n}",
            "question": "Which?",
            "options": options,
            "answer": "B",
            "image_1": picture(n),
            **images,
        }
        for n, options in enumerate(listed)
    ]
    source = DatasetSource("mmmu_pro", path=repository(tmp_path / "m", "test", own=rows), config="own")
    cases = registered(source).cases
    assert sorted(cases) == ["mmmu_pro-q0", "mmmu_pro-q1", "mmmu_pro-q3"]
    assert cases["mmmu_pro-q1"].targets[0].options == ("x", "y", "z")
    assert "question q1: its options were a list" in caplog.text
    assert "question q2: it has only one option" in caplog.text


def test_the_answers_of_mmvp_that_were_swapped_are_corrected():
    row = {"question": "Which?", "options": "(a) x (b) y"}
    rows = [{**row, "number": str(at), "correct_answer": f"({'ab'[at % 2]})"} for at in range(300)]
    made = [loader.PRESETS["mmvp"].cells(each) for each in rows]
    changed = [new["id"] for old, new in zip(rows, made) if new["answer"] != old["correct_answer"]]
    assert changed == [each["id"] for each in made if loader.MENDED in each] == ["99", "100", "279", "280"]
