import io
import json
import socket
import zipfile
from pathlib import Path

import pytest

from eyechart.hub import client
from eyechart.hub.fetch import pack
from eyechart.store.layouts import verify_folder as verify
from tests.support.hub import TOKEN, Answer
from tests.support.studies import make_study

ARCHIVE = "s/archives/images-00.zip"


class Published:
    """A study on the stand-in, pinned as `s` in the working folder."""

    def __init__(self, hub, folder):
        self.study = verify(make_study(folder))
        pack(self.study, folder)
        self.source = hub.put_folder(folder, "s")
        self.repo = hub.repos["org/loose"]
        self.files = self.repo.files()
        self.images = {
            name.rpartition("/")[2]: self.files.pop(name) for name in list(self.files) if ".png" in name
        }
        self.address = f"hf://datasets/org/loose@{self.source['revision']}/s"
        self.pin()

    def pin(self, **changes):
        entry = {"source": {**self.source, **changes}, "pins": {"manifest.json": f"sha256:{self.study.id}"}}
        Path("manifest.json").write_text(json.dumps({"format": 1, "studies": {"s": entry}}), encoding="utf-8")


@pytest.fixture
def published(eyechart, hub, tmp_path, monkeypatch):
    monkeypatch.setattr(client, "PAUSES", (0, 0))
    return Published(hub, tmp_path / "author")


def zipped(members, compression=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


def first_times(count, matching, spoil):
    left = [None] * count

    def meddle(seen, answer):
        if matching in seen.origin + seen.path and left:
            left.pop()
            return spoil(answer)
        return answer

    return meddle


def test_a_fetched_study_is_whole_and_ignored_by_git(eyechart, published):
    assert eyechart("fetch").status == 0
    assert verify(Path("evidence/s")).id == published.study.id
    assert [path.name for path in Path("evidence").iterdir()] == ["s"]
    assert Path("evidence/s/.gitignore").read_bytes() == b"*\n"
    assert not Path("evidence/s/archives").exists()


def test_a_second_fetch_asks_for_nothing(eyechart, hub, published):
    eyechart("fetch")
    hub.seen.clear()
    assert (eyechart("fetch", "s").status, hub.seen) == (0, [])


def test_score_fetches_what_is_not_on_disk_unless_offline(eyechart, hub, published):
    offline = eyechart("score", "s", "--offline")
    assert (offline.status, "fetch s" in offline.err, hub.seen) == (3, True, [])
    assert json.loads(eyechart("score", "s", "--json").out)["pinned"]


def test_an_address_and_an_id_need_no_pins_file(eyechart, hub, published):
    Path("manifest.json").unlink()
    assert eyechart("score", published.address, "--id", "0" * 64).status == 1
    assert not any("zip" in seen.path for seen in hub.seen)
    assert json.loads(eyechart("score", published.address, "--id", published.study.id, "--json").out)[
        "pinned"
    ]
    assert "unpinned" in eyechart("score", published.address, "--offline").out
    assert eyechart("score", published.address, "--id", "0" * 64).status == 1
    assert not Path("evidence").exists()


def test_pinning_an_address_records_its_source(eyechart, published):
    Path("manifest.json").unlink()
    assert eyechart("pin", published.address).status == 0
    assert json.loads(Path("manifest.json").read_bytes())["studies"]["s"]["source"] == published.source


def test_pages_are_followed(eyechart, hub, published):
    hub.page_size = 2
    assert eyechart("fetch").status == 0
    assert sum("/tree/" in seen.path for seen in hub.seen) == 3


def test_the_token_goes_to_the_hub_and_to_no_other_origin(eyechart, hub, published):
    published.repo.private = True
    assert eyechart("fetch").status == 0
    sent = {(seen.origin, seen.headers.get("Authorization")) for seen in hub.seen}
    assert sent == {("hub", f"Bearer {TOKEN}"), ("cdn", None)}


def test_a_private_dataset_asks_for_a_token_and_takes_the_saved_one(eyechart, published, monkeypatch):
    published.repo.private = True
    monkeypatch.delenv("HF_TOKEN")
    refused = eyechart("fetch")
    assert (refused.status, "HF_TOKEN" in refused.err) == (2, True)
    Path("hf-home").mkdir()
    Path("hf-home/token").write_text(TOKEN + "\n", encoding="ascii")
    assert eyechart("fetch").status == 0


def test_a_malformed_token_is_not_shown(eyechart, published, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_top\nsecret")
    refused = eyechart("fetch")
    assert (refused.status, "secret" in refused.err) == (2, False)


@pytest.mark.parametrize(
    "changes", [{"revision": "main"}, {"revision": "abc1234"}, {"dataset": "../x"}, {"path": "../s"}]
)
def test_a_source_must_name_a_full_commit_and_plain_names(eyechart, hub, published, changes):
    published.pin(**changes)
    assert (eyechart("fetch").status, hub.seen) == (2, [])


@pytest.mark.parametrize("address", ["hf://datasets/org/loose/s", "hf://datasets/org/loose@main/s", "hf://x"])
def test_an_address_must_name_a_full_commit(eyechart, hub, address):
    assert (eyechart("score", address).status, hub.seen) == (2, [])


def test_no_network_is_one_line(eyechart, published, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        failed = eyechart("fetch")
    assert (failed.status, failed.err.count("\n"), "network" in failed.err) == (3, 1, True)
    assert not Path("evidence").exists()


@pytest.mark.parametrize(
    "answer",
    [
        Answer(429, headers={"RateLimit": '"api";r=0;t=0'}),
        Answer(429, headers={"Retry-After": 0}),
        Answer(503),
    ],
)
def test_rate_limits_and_passing_faults_are_waited_out(eyechart, hub, published, answer):
    hub.meddle = first_times(2, "calls.json", lambda _: answer)
    assert eyechart("fetch").status == 0


@pytest.mark.parametrize(
    "answer",
    [
        Answer(429, headers={"Retry-After": 0}),
        Answer(429, headers={"Retry-After": 86400}),
        Answer(429, headers={"X-Error-Code": "EgressLimitReached"}),
        Answer(500),
        Answer(302, headers={"Location": "again"}),
        Answer(302, headers={"Location": "data:,text"}),
        Answer(body=b"<html>Sign in to this network</html>"),
    ],
)
def test_a_hub_that_will_not_serve_leaves_the_fetch_incomplete(eyechart, hub, published, answer):
    hub.meddle = lambda *_: answer
    failed = eyechart("fetch")
    assert (failed.status, Path("evidence/s").exists()) == (3, False)


def test_a_dropped_connection_is_picked_up_where_it_broke(eyechart, hub, published):
    hub.meddle = first_times(1, "cdn", lambda answer: answer._replace(cut_at=100))
    assert eyechart("fetch").status == 0
    assert [seen.headers.get("Range") for seen in hub.seen if seen.origin == "cdn"] == [None, "bytes=100-"]


def test_a_later_fetch_asks_only_for_what_is_left(eyechart, hub, published):
    def cut(seen, answer):
        return (
            answer._replace(cut_at=0 if "Range" in seen.headers else 100) if seen.origin == "cdn" else answer
        )

    hub.meddle = cut
    failed = eyechart("fetch")
    assert (failed.status, Path("evidence/s").exists(), "s3cret" in failed.err) == (3, False, False)
    hub.meddle = lambda seen, answer: answer
    hub.seen.clear()
    assert eyechart("fetch").status == 0
    assert [seen.headers.get("Range") for seen in hub.seen] == [None, "bytes=100-", "bytes=100-"]


@pytest.mark.parametrize("name", ["s/manifest.json", "s/calls.json", "s/inputs/inputs.json", ARCHIVE])
@pytest.mark.parametrize("damage", ["changed", "missing"])
def test_nothing_is_kept_of_a_study_that_does_not_hold(eyechart, published, name, damage):
    data = published.files.pop(name)
    if damage == "changed":
        published.files[name] = data[:120] + bytes([data[120] ^ 1]) + data[121:]
    assert eyechart("fetch").status == 1
    assert list(Path("evidence").iterdir()) == []


def test_bytes_spoiled_on_the_way_are_refused(eyechart, hub, published):
    hub.meddle = first_times(1, "cdn", lambda answer: answer._replace(body=answer.body[::-1]))
    assert eyechart("fetch").status == 1
    assert eyechart("fetch").status == 0


def test_files_that_the_listing_gives_no_digest_for_are_still_checked(eyechart, hub, published):
    def as_xet(seen, answer):
        if "/tree/" not in seen.path:
            return answer
        return Answer(
            body=[{**entry, "lfs": None, "oid": "f" * 40, "xetHash": "e" * 64} for entry in answer.body]
        )

    hub.meddle = as_xet
    sound = published.files["s/calls.json"]
    published.files["s/calls.json"] = sound.replace(b"a cat", b"a dog")
    assert eyechart("fetch").status == 1
    published.files["s/calls.json"] = sound
    assert eyechart("fetch").status == 0


def test_neither_a_listing_nor_an_archive_chooses_what_is_written(eyechart, published, tmp_path):
    published.files.update({"s/../../stray": b"x", "s/archives/../../stray.zip": b"x", "s/stray.py": b"x"})
    published.files[ARCHIVE] = zipped({**published.images, "../../../stray": b"x", "0" * 64 + ".stray": b"x"})
    assert eyechart("fetch").status == 0
    assert list(tmp_path.rglob("*stray*")) == []


def test_a_study_too_large_for_the_disk_is_refused_before_it_is_downloaded(eyechart, hub, published):
    hub.meddle = lambda seen, answer: Answer(body=[{**entry, "size": 10**18} for entry in answer.body])
    refused = eyechart("fetch")
    assert (refused.status, "will not fit" in refused.err, len(hub.seen)) == (3, True, 1)


def test_a_compressed_member_is_not_inflated(eyechart, published):
    published.files[ARCHIVE] = zipped(dict.fromkeys(published.images, bytes(1 << 20)), zipfile.ZIP_DEFLATED)
    refused = eyechart("fetch")
    assert (refused.status, "too large" in refused.err) == (1, True)


def test_score_reports_a_damaged_copy_and_fetch_replaces_it_without_loss(eyechart, published):
    eyechart("fetch")
    Path("evidence/s/calls.json").unlink()
    Path("evidence/s/notes.txt").write_bytes(b"mine")
    assert eyechart("score").status == 1
    assert eyechart("fetch", "--offline").status == 1
    assert eyechart("fetch").status == 0
    assert eyechart("score").status == 0
    assert [path.read_bytes() for path in Path("evidence").rglob("notes.txt")] == [b"mine"]


def test_the_token_is_found_where_the_hub_s_own_client_keeps_it(eyechart, published, monkeypatch):
    published.repo.private = True
    monkeypatch.delenv("HF_TOKEN")
    refused = eyechart("fetch")
    assert (refused.status, "HF_TOKEN" in refused.err) == (2, True)
    monkeypatch.setenv("HF_TOKEN_PATH", "elsewhere")
    Path("elsewhere").write_text(TOKEN + "\n", encoding="ascii")
    assert eyechart("fetch").status == 0
