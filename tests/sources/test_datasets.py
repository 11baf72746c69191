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
    asked, real = [], loader.split_files

    def info(self, repository, revision, timeout):
        asked.append(revision)
        return SimpleNamespace(sha=COMMIT)

    def files(where, config, split, commit):
        asked.append(commit)
        return real(str(vqav2), config, split, None)

    monkeypatch.setattr("huggingface_hub.HfApi.dataset_info", info)
    monkeypatch.setattr(loader, "split_files", files)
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
    with pytest.raises(InputError, match="textvqa-1: image i1: not a JPEG"):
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
