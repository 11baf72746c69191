"""The released sets of reading rules. A registration holds its own copy, so a new set moves no stored tally.

`released.json` has the digest of each set's rules for each kind. A set that new studies no longer get is
known by those digests alone.
"""

from __future__ import annotations

import json
from pathlib import Path

from eyechart.core.files import Json, digest
from eyechart.core.reader import steps_of

CURRENT = "english/1"


def released_rules(name: str = CURRENT) -> Json:
    return _read(name.replace("/", "-"))


def name_of(rules: Json) -> str | None:
    """The released set that these checked rules are, or are a part of. None for custom rules."""
    own = kind_digests(rules).items()
    return next((name for name, kinds in _read("released").items() if own <= kinds.items()), None)


def kind_digests(rules: Json) -> dict[str, str]:
    """Format 1 kept only the rules of a study's own kinds, so a set is known kind by kind."""
    return {
        kind: digest({**entry, "interpreter": rules["interpreter"], "read": steps_of(rules, kind)})
        for kind, entry in rules["kinds"].items()
    }


def _read(stem: str) -> Json:
    found: Json = json.loads(Path(__file__).with_name(f"{stem}.json").read_bytes())
    return found
