import io
import json
import shutil
import zipfile
from pathlib import Path

import pytest
from PIL import ExifTags, Image

from eyechart.core import records
from eyechart.hub import fetch as archives
from eyechart.hub.pins import PinsFile
from eyechart.store.layouts import verify_folder as verify
from eyechart.store.writing import write_image, write_registration
from tests.support.caption_vqa import make_caption_vqa
from tests.support.hub import TOKEN, Answer, Repo
from tests.support.studies import THREE_CASES, make_registration, make_study, tiny_png

pytestmark = pytest.mark.usefixtures("hub")
TO = ("--repo", "org/data")


def entries():
    return json.loads(Path("manifest.json").read_bytes())["studies"]


def register_photo_with_location(folder):
    registration = make_registration(folder)
    exif, file = Image.Exif(), io.BytesIO()
    exif[ExifTags.IFD.GPSInfo] = {1: "N", 2: (51.0, 30.0, 0.0), 3: "W", 4: (0.0, 7.0, 0.0)}
    Image.new("RGB", (4, 4)).save(file, "JPEG", exif=exif)
    photo = records.Image(write_image(folder, file.getvalue(), "jpg"))
    registration.cases["case-1"] = registration.cases["case-1"]._replace(parts=(photo, "Where?"))
    write_registration(folder, registration)


def test_one_commit_to_a_private_dataset_is_pinned_and_can_be_scored(eyechart, hub):
    study = verify(make_study(Path("étude 1")))
    published = eyechart("publish", "étude 1", *TO)
    repo, entry = hub.repos["org/data"], entries()["étude 1"]
    assert (published.status, repo.private, len(repo.commits)) == (0, True, 2)
    assert entry["source"] == {"dataset": "org/data", "revision": repo.head, "path": "étude 1"}
    assert f"'hf://datasets/org/data@{repo.head}/étude 1' --id {study.id}" in published.out
    shutil.rmtree("étude 1")
    assert eyechart("score").out.endswith("3 of 3 answers matched\n")


def test_public_opens_a_new_dataset_and_never_one_that_exists(eyechart, hub):
    make_study(Path("s"))
    hub.repos["org/old"] = Repo(private=True)
    assert "stays private" in eyechart("publish", "s", "--repo", "org/old", "--public").err
    assert "(public)" in eyechart("publish", "s", *TO, "--public", "--on-request").out
    assert (hub.repos["org/old"].private, hub.repos["org/data"].private) == (True, False)
    assert entries()["s"]["on_request"]


def test_only_the_studys_own_files_go_up(eyechart, hub):
    registration = verify(make_study(Path("s"))).registration
    Path("secret").write_bytes(b"private")
    Path("s/inputs/images/link.png").symlink_to(Path("secret").resolve())
    for stray in ("s/.env", "s/journal.jsonl", "s/README.md"):
        Path(stray).write_bytes(b"private")
    eyechart("publish", "s", *TO)
    files = hub.repos["org/data"].files()
    ours = ["README.md", "archives/images-00.zip", "calls.json", "inputs/inputs.json", "manifest.json"]
    assert sorted(files) == ["README.md", *(f"s/{name}" for name in ours)]
    assert zipfile.ZipFile(io.BytesIO(files[f"s/{ours[1]}"])).namelist() == sorted(
        image.name for image in registration.images()
    )
    assert not any(b"private" in data for data in files.values())


def test_a_study_that_does_not_hold_is_not_sent(eyechart, hub):
    make_study(Path("s"))
    next(Path("s/inputs/images").iterdir()).write_bytes(b"edited")
    assert (eyechart("publish", "s", *TO).status, hub.seen) == (1, [])


def test_a_taken_name_a_bad_repo_and_anothers_evidence_are_refused_before_any_request(eyechart, hub):
    make_study(Path("a"))
    make_study(Path("b"), reply=lambda *_: "no")
    make_caption_vqa(Path("theirs"))
    eyechart("pin", "a")
    for words in (("b", *TO, "--name", "a"), ("b", "--repo", "data"), ("theirs", *TO)):
        assert (eyechart("publish", *words).status, hub.seen) == (2, [])


@pytest.mark.parametrize("exists", [False, True])
def test_a_location_in_a_photo_goes_public_only_when_asked(eyechart, hub, exists):
    register_photo_with_location(Path("s"))
    if exists:
        hub.repos["org/data"] = Repo(private=False)
    words = ("publish", "s", *TO, *["--public"] * (not exists))
    refused = eyechart(*words)
    assert (refused.status, "GPS" in refused.err, "case case-1" in refused.err) == (2, True, True)
    assert {seen.method for seen in hub.seen} == {"GET"}
    assert eyechart(*words, "--with-locations").status == 0


def test_a_location_may_go_to_a_private_dataset(eyechart):
    register_photo_with_location(Path("s"))
    published = eyechart("publish", "s", *TO)
    assert (published.status, "GPS" in published.err) == (0, True)


def test_the_card_has_the_tally_the_id_and_credits_as_plain_text(eyechart, hub, tmp_path):
    credit = {"title": "<img src=x> | [a](b)\n# c", "author": "A. Maker", "licence": "CC BY 4.0"}
    study = verify(make_study(tmp_path / "s", [{**case, "credit": credit} for case in THREE_CASES]))
    eyechart("publish", tmp_path / "s", *TO)
    card = hub.repos["org/data"].files()["README.md"].decode()
    assert "3 of 3 answers matched" in card
    assert f"--id {study.id}" in card
    assert card.count(r"| &lt;img src=x&gt; \| \[a\](b)\\n# c | A. Maker | CC BY 4.0 |") == 1
    assert "unpinned" not in card
    assert str(tmp_path) not in card


def test_a_persons_card_is_kept_and_ours_lists_the_other_studies(eyechart, hub):
    make_study(Path("a"))
    make_study(Path("b"), reply=lambda *_: "no")
    eyechart("publish", "a", *TO)
    eyechart("publish", "b", *TO)
    repo = hub.repos["org/data"]
    assert b"[a](a/README.md)" in repo.files()["README.md"]
    repo.commit({**repo.files(), "README.md": b"Ours."})
    assert eyechart("publish", "a", *TO).status == 0
    assert repo.files()["README.md"] == b"Ours."


def test_publishing_twice_makes_no_second_commit(eyechart, hub):
    make_study(Path("s"))
    eyechart("publish", "s", *TO)
    before = entries()
    assert eyechart("publish", "s", *TO).status == 0
    assert (entries(), len(hub.repos["org/data"].commits)) == (before, 2)


def test_the_registrations_commit_stays_pinned_when_its_run_takes_the_name(eyechart):
    make_registration(Path("plan"))
    make_study(Path("run"))
    eyechart("publish", "plan", *TO, "--name", "s")
    registered = entries()["s"]
    eyechart("fetch")
    assert eyechart("publish", "run", *TO, "--name", "s").status == 0
    assert entries()["s-registration"] == registered
    assert eyechart("score").status == 0
    shutil.rmtree("evidence")
    assert eyechart("verify").status == 0


def test_what_an_earlier_study_left_in_the_folder_is_removed(eyechart, hub):
    make_study(Path("run"))
    make_registration(Path("plan"))
    eyechart("publish", "run", *TO, "--name", "s", "--manifest", "other/pins.json")
    eyechart("publish", "plan", *TO, "--name", "s")
    assert "s/manifest.json" not in hub.repos["org/data"].files()
    assert eyechart("score", "--manifest", "other/pins.json").status == 0


@pytest.mark.parametrize(("fault", "status"), [("token", 2), ("server", 3), ("gitignore", 3)])
def test_a_failed_upload_pins_nothing(eyechart, hub, monkeypatch, fault, status):
    make_study(Path("s"))
    if fault == "token":
        monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    elif fault == "server":
        hub.meddle = lambda seen, answer: (
            Answer(500, {"error": "down"}) if "/commit/" in seen.path else answer
        )
    else:
        hub.ignored = (".zip",)
    failed = eyechart("publish", "s", *TO)
    assert (failed.status, Path("manifest.json").exists(), TOKEN in failed.err) == (status, False, False)


def test_images_of_any_number_and_size_are_fetched_in_under_50_requests(eyechart, hub, monkeypatch):
    monkeypatch.setattr(archives, "ARCHIVE_BYTES", 1)
    make_study(Path("s"), THREE_CASES * 40)
    eyechart("publish", "s", *TO)
    hub.seen.clear()
    assert eyechart("fetch").status == 0
    assert len(list(Path("evidence/s/inputs/images").iterdir())) == 120
    assert archives.MOST_ARCHIVES < len(hub.seen) < 50


@pytest.mark.parametrize("exists", [False, True])
def test_a_users_table_goes_public_only_with_their_consent(eyechart, hub, exists):
    Path("patient-7.png").write_bytes(tiny_png(1))
    Path("t.csv").write_text("image,question,answer,ward\npatient-7.png,Rash?,yes,B2\n")
    eyechart("register", "--cases", "t.csv", "-o", "s")
    assert eyechart("publish", "s", "--repo", "org/closed", "--manifest", "other.json").status == 0
    if exists:
        make_study(Path("probe"))
        assert eyechart("publish", "probe", *TO, "--public").status == 0
    words = ("publish", "s", *TO, *["--public"] * (not exists))
    status, _, err = eyechart(*words)
    assert (status, "ward" in err, "patient-7.png" in err) == (2, True, True)
    assert eyechart("verify", "s", "--offline").status == 0 and "s" not in PinsFile().entries
    assert eyechart(*words, "--with-table").status == 0
