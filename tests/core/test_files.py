import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from eyechart.core.files import decode, digest
from eyechart.core.verify import verify
from eyechart.store.writing import encode
from tests.support.studies import make_study
from tests.support.tampering import sha256


def test_the_digest_is_of_sorted_compact_utf8():
    assert digest({"b": [1, 2.5, None], "a": "é"}) == sha256('{"a":"é","b":[1,2.5,null]}'.encode())


def test_a_lone_surrogate_is_written_as_its_escape():
    assert encode("\\\ud83d") == b'"\\\\\\ud83d"'


@given(st.recursive(st.none() | st.integers() | st.text(), lambda inner: st.dictionaries(st.text(), inner)))
def test_what_is_encoded_is_one_line_and_decodes_to_itself(value):
    assert b"\n" not in encode(value)
    assert decode(encode(value)) == value


@pytest.mark.parametrize("data", [b"NaN", b"1e999", b'{"a":1,"a":1}', b'"\xff"', b"[" * 100_000, b"{} {}"])
def test_only_strict_json_is_decoded(data):
    with pytest.raises(ValueError, match=r"."):
        decode(data)


def test_odd_line_breaks_in_a_reply_survive_streaming_and_whole_parsing(tmp_path):
    reply = "a\u2028b\x85c\rd\n]}\n\ud800"
    folder = make_study(tmp_path, reply=lambda *_: reply)
    assert {call.reply for call in verify(folder).calls} == {reply}
    assert json.loads((folder / "calls.json").read_bytes())["calls"][2]["response"]["body"]["text"] == reply
