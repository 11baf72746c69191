"""The released sets of reading rules. A registration holds its own copy, so a new set moves no stored tally.

`released.json` has the digest of each set's rules for each kind. A set that new studies no longer get is
known by those digests alone.
"""

from __future__ import annotations

import json
from pathlib import Path

from eyechart.core.files import Json, digest
from eyechart.core.reader import steps_of

CURRENT = "english/3"
_HERE = Path(__file__).parent


def released_rules(name: str = CURRENT) -> Json:
    """A set is one file, or a folder of files that each hold some of its kinds and lists of steps."""
    folder = _HERE / name.replace("/", "-")
    rules: Json = {"kinds": {}, "steps": {}}
    for part in map(_read, sorted(folder.glob("*.json")) or [folder.with_suffix(".json")]):
        rules = {**rules, **part, **{key: {**rules[key], **part[key]} for key in ("kinds", "steps")}}
    return rules


def name_of(rules: Json) -> str | None:
    """Names the released set that these checked rules are, or are a part of. Custom rules give None."""
    digests = kind_digests(rules).items()
    released = _read(_HERE / "released.json")
    return next((name for name, kinds in released.items() if digests <= kinds.items()), None)


def kind_digests(rules: Json) -> dict[str, str]:
    """Format 1 kept only the rules of a study's own kinds, so a set is known kind by kind."""
    if rules["interpreter"] != "reader/1":  # a step may use any list, so every list counts
        steps = digest({**rules, "kinds": None})
        return {kind: digest({**entry, "steps": steps}) for kind, entry in rules["kinds"].items()}
    return {
        kind: digest({**entry, "interpreter": rules["interpreter"], "read": steps_of(rules, kind)})
        for kind, entry in rules["kinds"].items()
    }


def _read(path: Path) -> Json:
    document: Json = json.loads(path.read_bytes())
    return document
